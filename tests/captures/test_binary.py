import io
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nptdms import ChannelObject, TdmsWriter
from scipy.io import loadmat, savemat
from support import scene

from spilift import Acquisition, Profile, SpiliftError, read_capture, save_capture
from spilift.captures import open_captures

ACQUISITION = Acquisition.named("radial", 128, 128)
MANY = ACQUISITION.measure(np.stack([scene(seed) for seed in range(20)]))
VALUES = MANY[0]


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update({f"run/{name}": values for name, values in arrays.items()})


def mat73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
        file["note"] = np.frombuffer("a long enough note".encode("utf-16-le"), np.uint16)
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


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
    path.write_text(content.replace('"format_version": 2', '"format_version": 3'))
    with pytest.raises(SpiliftError, match="newer spilift"):
        read_capture(path)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the capture was unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "c.npy", np.array([Trap()]))
    np.savez(tmp_path / "c.npz", trap=np.array([Trap()]), volts=VALUES)
    with pytest.raises(SpiliftError, match="NumPy"):
        read_capture(tmp_path / "c.npy")
    np.testing.assert_array_equal(read_capture(tmp_path / "c.npz").values, VALUES)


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
    capture = read_capture(path)
    np.save(path, -first)
    np.testing.assert_array_equal(capture.readings, first)
