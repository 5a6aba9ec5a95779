import gzip
import io
import struct
import wave
import zipfile
from datetime import datetime

import h5py
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter
from scipy import sparse
from scipy.io import loadmat, savemat
from support import scene

from spilift import Acquisition, Profile, SpiliftError, read_capture, save_capture
from spilift.captures import open_captures
from spilift.captures.formats import contents, matching_names, read_contents

ACQUISITION = Acquisition.named("radial", 128, 128)
MANY = ACQUISITION.measure(np.stack([scene(seed) for seed in range(20)]))
VALUES = MANY[0]


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update({f"run/{name}": values for name, values in arrays.items()})


def store73(group, name, value):
    """As MATLAB does: reversed axes, a class on each node, and the items of cells under #refs#."""

    def references(items):
        refs = group.file.require_group("#refs#")
        stored = np.empty(items.shape, h5py.ref_dtype)
        for at in np.ndindex(items.shape):
            stored[at] = store73(refs, f"{id(stored)}-{len(refs)}", items[at]).ref
        return np.atleast_2d(stored).T

    kind = "double"
    if isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
        for field, inner in value.items():
            store73(node, field, inner)
    elif isinstance(value, str):
        codes = np.frombuffer(value.encode("utf-16-le"), np.uint16)
        node, kind = group.create_dataset(name, data=codes[:, None]), "char"
    elif (value := np.asarray(value)).dtype.names:
        node, kind = group.create_group(name), "struct"
        for field in value.dtype.names:
            node[field] = references(value[field])
    elif value.dtype.hasobject:
        node, kind = group.create_dataset(name, data=references(value)), "cell"
    elif not value.size:
        node = group.create_dataset(name, data=np.zeros(2, np.uint64))
        node.attrs["MATLAB_empty"] = np.uint8(1)
    else:
        if value.dtype.kind == "c":
            value = value.view([("real", float), ("imag", float)])
        node = group.create_dataset(name, data=np.atleast_2d(value).T)
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def mat73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in (arrays | {"note": "a long enough note"}).items():
            store73(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def mat5(path, **arrays):
    savemat(path, arrays)


def xlsx(path, **sheets):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "Bench 2, lamp at 5 V"])
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


def tdms(path, **arrays):
    with TdmsWriter(path) as writer:
        writer.write_segment([ChannelObject("run", name, v) for name, v in arrays.items()])


WRITERS = {
    "c.npz": lambda path, **arrays: np.savez(path, **arrays),
    "v5.mat": lambda path, **arrays: savemat(path, arrays | {"n": np.uint8(128), "who": "lab"}),
    "struct.mat": lambda path, **arrays: savemat(path, {"run": arrays}),
    "v4.mat": lambda path, **arrays: savemat(path, arrays, format="4"),
    "v73.mat": mat73,
    "c.h5": hdf5,
    "c.tdms": tdms,
}


@pytest.mark.parametrize("name", WRITERS)
def test_variables_are_found_listed_and_chosen(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, time=np.arange(128.0), volts=VALUES)
    np.testing.assert_array_equal(read_capture(path).values, VALUES)
    WRITERS[name](path, first=MANY[1], second=VALUES)
    with pytest.raises(SpiliftError, match=r"first \(128\), .*second \(128\).*--variable"):
        read_capture(path)
    np.testing.assert_array_equal(read_capture(path, Profile(variable="second")).values, VALUES)
    WRITERS[name](path, B=np.tile(MANY[1], 2), d_B=VALUES)
    np.testing.assert_array_equal(read_capture(path).values, VALUES)


@pytest.mark.parametrize(
    "table", [MANY, MANY.T, MANY[:2], MANY[0, :, None]], ids=lambda t: str(t.shape)
)
def test_many_captures_lie_in_rows_or_in_columns(tmp_path, table):
    np.save(tmp_path / "c.npy", table)
    values = [capture.values for capture in open_captures(tmp_path / "c.npy")]
    np.testing.assert_array_equal(values, MANY[: min(table.shape)])


def test_a_square_table_of_captures_is_no_grid(tmp_path):
    np.save(tmp_path / "c.npy", np.resize(MANY, (128, 128)))
    assert len(open_captures(tmp_path / "c.npy")) == 128


@pytest.mark.parametrize("dtype", ["float64", ">f4", "<i4"])
def test_raw_binary_needs_its_type(tmp_path, dtype):
    stored = (VALUES * 100).astype(dtype)
    stored.tofile(tmp_path / "c.bin")
    np.testing.assert_array_equal(
        read_capture(tmp_path / "c.bin", Profile(dtype=dtype)).values, stored
    )
    with pytest.raises(SpiliftError, match="--dtype"):
        read_capture(tmp_path / "c.bin")


PLAIN_READERS = {
    "npy": np.load,
    "npz": lambda path: np.load(path)["readings"],
    "mat": lambda path: loadmat(path)["readings"].squeeze(),
    "txt": np.loadtxt,
    "csv": lambda path: np.loadtxt(path, delimiter=","),
}


@pytest.mark.parametrize("suffix", PLAIN_READERS)
@pytest.mark.parametrize("readings", [VALUES, MANY[:3]], ids=["one", "three"])
def test_our_captures_carry_their_patterns_and_stay_plain_arrays(tmp_path, suffix, readings):
    path = tmp_path / f"c.{suffix}"
    save_capture(path, readings, ACQUISITION)
    captures = list(open_captures(path))
    assert {capture.acquisition for capture in captures} == {ACQUISITION}
    np.testing.assert_allclose(np.squeeze([capture.values for capture in captures]), readings)
    np.testing.assert_allclose(PLAIN_READERS[suffix](path), readings)


def test_a_cut_or_newer_capture_is_refused(tmp_path):
    save_capture(path := tmp_path / "c.txt", VALUES, ACQUISITION)
    content = path.read_text()
    path.write_text("\n".join(content.splitlines()[:-5]))
    with pytest.raises(SpiliftError, match="cut or edited"):
        read_capture(path)
    path.write_text(content.replace('"format_version": ', '"format_version": 9'))
    with pytest.raises(SpiliftError, match="newer spilift"):
        read_capture(path)


def cell(*items):
    return np.fromiter(items, object)


def structs(**fields):
    array = np.empty(len(next(iter(fields.values()))), [(name, object) for name in fields])
    for name, items in fields.items():
        array[name] = cell(*items)
    return array


EMPTY, LOST = np.empty((0, 0)), np.full(128, np.nan)
NESTED = {
    "a cell of captures": (cell(*MANY[:3]), {"x": MANY[:3]}),
    "a cell of one": (cell(VALUES), {"x": VALUES}),
    "a cell of numbers": (cell(1.5, EMPTY, "lost", 4.0), {"x": [1.5, np.nan, np.nan, 4]}),
    "an unfilled cell": (cell(VALUES, EMPTY, MANY[1]), {"x": [VALUES, LOST, MANY[1]]}),
    "unequal lengths": (cell(VALUES, VALUES[:64]), {"x.1": VALUES, "x.2": VALUES[:64]}),
    "a label": (cell("run 7", VALUES), {"x": [VALUES]}),
    "a sheet": (cell("t", "v", 0.0, 1.5, 1.0, 2.5).reshape(3, 2), {"x": [[0, 1.5], [1, 2.5]]}),
    "a cell of pictures": (cell(MANY[:2], MANY[2:4]), {"x": [MANY[:2], MANY[2:4]]}),
    "structs": (
        structs(signal=MANY[:3], gain=[1.0, 2.0, 3.0], who="abc"),
        {"x.signal": MANY[:3], "x.gain": [1, 2, 3]},
    ),
    "a cell of structs": (cell({"v": MANY[0]}, {"v": MANY[1]}), {"x.v": MANY[:2]}),
    "a cell in a struct": ({"runs": cell(*MANY[:2])}, {"x.runs": MANY[:2]}),
}


@pytest.mark.parametrize("write", [mat5, mat73])
@pytest.mark.parametrize("kind", NESTED)
def test_cells_and_structs_are_read(tmp_path, write, kind):
    stored, expected = NESTED[kind]
    write(tmp_path / "c.mat", x=stored)
    found = read_contents(tmp_path / "c.mat").arrays
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], np.array(values, float), strict=True)


@pytest.mark.parametrize("write", [mat5, mat73])
def test_a_vector_beside_structs_is_not_taken_for_them(tmp_path, write):
    write(path := tmp_path / "c.mat", runs=structs(signal=MANY), dark=MANY[1] / 100)
    with pytest.raises(SpiliftError, match=r"runs\.signal.*--variable"):
        read_capture(path)
    found = [capture.values for capture in open_captures(path, Profile(variable="signal"))]
    np.testing.assert_array_equal(found, MANY)


@pytest.mark.parametrize("write", [mat5, mat73, hdf5, WRITERS["c.npz"]])
def test_complex_numbers_do_not_vanish(tmp_path, write):
    write(path := tmp_path / "c.npz", z=VALUES * 1j, dark=VALUES)
    assert list(read_contents(path).unread.values()) == ["complex"]
    with pytest.raises(SpiliftError, match=r"--variable.*z \(complex\)"):
        read_capture(path)
    write(path, z=VALUES * 1j)
    with pytest.raises(SpiliftError, match=r"z \(complex\)"):
        read_capture(path)


def object5(name, class_name):
    """An opaque element of MAT v5: flags, three names, and a matrix that points to the object."""

    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    savemat(pointer := io.BytesIO(), {"p": np.zeros(6, np.uint32)})
    names = b"".join(element(1, text.encode()) for text in (name, "MCOS", class_name))
    return element(14, element(6, struct.pack("<II", 17, 0)) + names + pointer.getvalue()[128:])


def test_matlab_tables_are_named_and_other_objects_ignored(tmp_path):
    mat5(path := tmp_path / "c.mat", dark=VALUES, s=sparse.eye(9))
    path.write_bytes(path.read_bytes() + object5("T", "table") + object5("when", "datetime"))
    assert read_contents(path).unread == {"s": "sparse", "T": "a MATLAB table"}
    mat73(path, dark=VALUES, T=np.zeros(6), when=np.zeros(6))
    with h5py.File(path, "r+") as file:
        for name, kind in (("T", "table"), ("when", "datetime")):
            file[name].attrs.update(MATLAB_class=np.bytes_(kind), MATLAB_object_decode=3)
    found = read_contents(path)
    assert (list(found.arrays), found.unread) == (["dark"], {"T": "a MATLAB table"})


def test_the_fields_of_records_are_variables(tmp_path):
    records = np.rec.fromarrays([np.arange(128.0), VALUES], names="time,volts")
    np.save(tmp_path / "c.npy", records)
    hdf5(tmp_path / "c.h5", log=records)
    for name in ("c.npy", "c.h5"):
        np.testing.assert_array_equal(read_capture(tmp_path / name).values, VALUES)


@pytest.mark.parametrize("wanted", ["Dev1/ai0", "run/Dev1/ai0", "dev1/AI0", "ai0"])
def test_a_tdms_channel_goes_by_its_own_name(tmp_path, wanted):
    tdms(path := tmp_path / "c.tdms", **{"Dev1/ai0": VALUES, "Dev1/ai1": MANY[1]})
    assert matching_names(read_contents(path).arrays, wanted) == ["run/Dev1/ai0"]
    np.testing.assert_array_equal(read_capture(path, Profile(variable=wanted)).values, VALUES)


def wav(path, samples, width=2):
    if width == 1:
        samples = samples + 128
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], width, 48000, 0, "NONE", ""))
        file.writeframes(samples.astype("<i4").reshape(-1, 1).view(np.uint8)[:, :width].tobytes())


@pytest.mark.parametrize(("width", "scale"), [(1, 1), (2, 1), (3, 256), (4, 1)])
@pytest.mark.parametrize("channels", [1, 2])
def test_wav_samples_are_centred_on_silence(tmp_path, width, scale, channels):
    samples = np.random.default_rng(0).integers(-128, 128, (300, channels))
    wav(path := tmp_path / "c.wav", samples, width)
    found = read_contents(path).arrays["readings"]
    np.testing.assert_array_equal(found, scale * samples.squeeze())
    path.write_bytes(path.read_bytes()[: -12 * width])
    with pytest.raises(SpiliftError, match="shorter than its header"):
        read_contents(path)


def test_a_stereo_wav_is_cut_at_its_synch(tmp_path):
    levels = (VALUES / np.abs(VALUES).max() * 30000).round()
    synch = np.tile([20000] * 2 + [0] * 8, 128)
    trace = np.pad(np.stack([np.repeat(levels, 10), synch], axis=1), ((20, 0), (0, 0)))
    wav(tmp_path / "c.wav", trace)
    found = read_capture(tmp_path / "c.wav", Profile(layout="differences"))
    np.testing.assert_allclose(found.values, levels)


SHEETS = {
    "a column": [[v] for v in VALUES],
    "a row": [["volts", *VALUES]],
    "titled, and away from the corner": [
        ["Run 7"],
        [],
        [None, "n", "volts"],
        *([None, i, v] for i, v in enumerate(VALUES)),
        [],
        [None, "mean", 1.5],
    ],
    "dates": [
        [datetime(2025, 11, 18, 10, 0, i // 4, i % 4 * 250000), v] for i, v in enumerate(VALUES)
    ],
    "numbers left as text": [[i, f"{v}".replace(".", ",")] for i, v in enumerate(VALUES)],
    "pasted as text": [[f"{i};{v}".replace(".", ",")] for i, v in enumerate(VALUES)],
}


@pytest.mark.parametrize("kind", SHEETS)
def test_a_sheet_is_read_as_a_table(tmp_path, kind):
    xlsx(tmp_path / "c.xlsx", data=SHEETS[kind])
    np.testing.assert_allclose(read_capture(tmp_path / "c.xlsx").values, VALUES)


def test_sheets_are_variables_with_their_own_headers(tmp_path):
    sheets = {name: [["n", name], *enumerate(v)] for name, v in zip("ab", MANY[1::-1], strict=True)}
    xlsx(path := tmp_path / "c.xlsx", **sheets)
    with pytest.raises(SpiliftError, match="--variable"):
        read_capture(path)
    np.testing.assert_allclose(read_capture(path, Profile(variable="b", column="b")).values, VALUES)
    assert read_contents(path).names_of("b") == ("n", "b")


@pytest.mark.parametrize(
    ("position", "bad", "finding"),
    [(50, None, "is empty"), (0, "#DIV/0!", "holds '#DIV/0!'"), (127, "#N/A", "holds '#N/A'")],
)
def test_a_bad_cell_is_named(tmp_path, position, bad, finding):
    rows = [[bad if i == position else v] for i, v in enumerate(VALUES)]
    xlsx(tmp_path / "c.xlsx", data=rows)
    with pytest.raises(SpiliftError, match=f"Sheet 'data': Row {position + 1} {finding}"):
        read_capture(tmp_path / "c.xlsx")


def test_a_packed_file_keeps_the_limit_on_size(tmp_path, monkeypatch):
    np.save(plain := io.BytesIO(), np.zeros(2**15))
    (path := tmp_path / "c.npy.gz").write_bytes(gzip.compress(plain.getvalue()))
    assert read_contents(path).arrays["readings"].shape == (2**15,)
    monkeypatch.setattr(contents, "MAX_FILE_BYTES", 2**16)
    with pytest.raises(SpiliftError, match="limit"):
        read_contents(path)


@pytest.mark.parametrize("option", [{"decimal": "comma"}, {"dtype": "float64"}])
def test_an_option_without_effect_is_refused(tmp_path, option):
    np.save(tmp_path / "c.npy", VALUES)
    with pytest.raises(SpiliftError, match=f"NumPy, where --{next(iter(option))} has no effect"):
        read_contents(tmp_path / "c.npy", **option)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the capture was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "c.npy", np.array([Trap()]))
    np.savez(tmp_path / "c.npz", trap=np.array([Trap()]), volts=VALUES)
    with pytest.raises(SpiliftError, match="NumPy"):
        read_capture(tmp_path / "c.npy")
    found = read_capture(tmp_path / "c.npz", Profile(variable="volts"))
    np.testing.assert_array_equal(found.values, VALUES)
    assert read_contents(tmp_path / "c.npz").unread == {"trap": "pickled"}


def test_sizes_past_the_limits_are_refused_from_the_header(tmp_path):
    header = io.BytesIO()
    declared = {"descr": "<f8", "fortran_order": False, "shape": (10**10,)}
    np.lib.format.write_array_header_1_0(header, declared)
    with zipfile.ZipFile(tmp_path / "c.npz", "w") as archive:
        archive.writestr("volts.npy", header.getvalue())
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file.create_dataset("volts", (10**10,), float, chunks=True)
    for name in ("c.npz", "c.h5"):
        with pytest.raises(SpiliftError, match="limit"):
            read_capture(tmp_path / name)


@given(st.sampled_from(["c.npz", "v73.mat", "c.h5", "c.tdms", "v5.mat"]), st.floats(0, 0.9))
def test_a_truncated_file_gets_a_named_error(tmp_path, name, share):
    WRITERS[name](path := tmp_path / name, volts=np.tile(VALUES, 8))
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(SpiliftError, match=name):
        read_capture(path)


def test_a_capture_outlives_its_file_being_written_again(tmp_path):
    path, first = tmp_path / "c.npy", np.random.default_rng(0).normal(size=64)
    np.save(path, first)
    capture = read_capture(path, Profile(layout="differences"))
    np.save(path, -first)
    np.testing.assert_array_equal(capture.readings, first)
