import gzip
import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import scene

from spilift import Acquisition, Profile, SpiliftError, inspect_capture, read_capture, save_capture
from spilift.captures import open_captures
from spilift.captures.formats import lines, read_contents, table

VALUES = Acquisition.named("radial", 128, 128).measure(scene()).round(4)
COUNTS = (VALUES * 100).round().astype(int)


def rows(template, values=VALUES, end="\n"):
    return "".join(template.format(i=i, t=i * 1e-5 - 2e-4, v=v) + end for i, v in enumerate(values))


def commas(content):
    return content.replace(".", ",")


TEKTRONIX = [
    "Record Length,1.28e+02,",
    "Sample Interval,1.0e-05,",
    "Source,CH1,",
    "Vertical Units,V,",
]
LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDecimal_Separator\t,\n"
    "Date\t2025/11/18\nTime\t10:15:01,25\n***End_of_Header***\t\n\t\n"
)
LVM_SEGMENT = "Channels\t1\t\nSamples\t64\t\nX0\t0,0E+0\t\n"
LVM_SEGMENT += "***End_of_Header***\t\t\nX_Value\tVoltage\tComment\n"

FORMS = {
    "column": rows("{v}"),
    "old Mac line ends": rows("{v}", end="\r"),
    "blank lines": rows("  {v} ", end="\r\n\r\n"),
    "row of commas": ",".join(map(str, VALUES)),
    "row of spaces": rows("{v:16.7e}", end=""),
    "row of tabs, decimal commas": commas(rows("{v}", end="\t")) + "\r\n",
    "row of spaces, decimal commas": commas(rows("{v}", end=" ")),
    "labelled row": "Samples,128\nvolts," + ",".join(map(str, VALUES)),
    "row under names": rows("p{i}", end=";") + "\n" + rows("{v}", end=";"),
    "row under its index": rows("{i}", end=",") + "\n" + rows("{v}", end=","),
    "column, decimal commas": commas(rows("{v:.4f}")),
    "semicolons": commas("Zeit;Spannung\ns;V\n" + rows("{t:.6f};{v}")),
    "quoted decimal commas": commas(rows('"{i}"|"{v}"')).replace("|", ","),
    "title, header and units": "Run 7, 12 May\n\nindex,signal\n,(µV)\n" + rows("{i},{v}"),
    "a count in the title": "128 readings\n" + rows("{v}"),
    "comments and a footer": "# gain 20\n% dark 0.1\n" + rows("{v}") + "End of data\n",
    "timestamps": rows("2025-11-18 10:00:00.{i:03},{v}"),
    "pandas": ",0\n" + rows("{i},{v}"),
    "pandas without index": "0\n" + rows("{v}"),
    "numpy scalars": rows("np.float64({v})"),
    "python list": str(VALUES.tolist()),
    "typographic minus": rows("{v}").replace("-", "\u2212"),
    "thousands": rows("{i}\t{v:,.4f}"),
    "German thousands": rows("{i};{v:_.4f}").replace(".", ",").replace("_", "."),
    "Rigol": "X,CH1,Start,Increment,\nSequence,Volt,-6.0e-03,1.0e-05,\n" + rows("{i},{v:.7e},"),
    "Tektronix": "".join(
        f"{meta},{line}"
        for meta, line in zip(
            TEKTRONIX + [",,"] * 124, rows("{t:.9f},  {v},").splitlines(True), strict=True
        )
    ),
    "Keysight": "x-axis,1\nsecond,Volt\n" + rows("{t:+.6E},{v:+.7E}"),
    "Keysight segments": "".join(
        "x-axis,1\nsecond,Volt\n" + rows("{t:+.6E},{v:+.7E}", part) for part in np.split(VALUES, 2)
    ),
    "LabVIEW": LVM + "".join(LVM_SEGMENT + commas(rows("\t{v}", p)) for p in np.split(VALUES, 2)),
    "LabVIEW with a remark": LVM + LVM_SEGMENT + commas(rows("\t{v}")).replace("\n", "\tgo\n", 1),
    "a line after each pair": "\n".join(rows("{v}", pair) for pair in np.split(VALUES, 64)),
    "sections": rows("{v}", VALUES[:50]) + "\n# refocused\n" + rows("{v}", VALUES[50:]),
    "an empty line that the time spans": rows("{t:.6f},{v}").replace("\n", "\n\n", 1),
    "an assignment": f"d_B = {VALUES.tolist()};",
    "a tight assignment": f"d_B={VALUES.tolist()}",
    "full-width marks": rows("{v}").replace(".", "．").replace("-", "－"),
    "a title that starts as a MAT file does": "MATLAB export\n" + rows("{v}"),
    "a setting right above the rows": "CH1 gain,1.5\n" + rows("{t:.6f},{v}"),
    "an empty row under the title": 'Report\n""\nvolts\n' + rows("{v}"),
    "numbered labels": rows("Pattern {i}: {v}"),
    "a channel before each number": "CH1,volts\n" + rows("CH1,{v}"),
    "a total": rows("{t:.6f},{v}") + ",12.5\n",
    "a printed array": np.array2string(VALUES, suppress_small=True, max_line_width=90),
    "a C array": "{" + ", ".join(map(str, VALUES)) + "}",
    "pandas row": "," + rows("{i}", end=",")[:-1] + "\n0," + ",".join(map(str, VALUES)),
    "stamped greeting": "10:00:00.000 -> Ready\n" + rows("10:00:01.{i:03} -> {v}"),
    "labels": "Ready\ngain: 20\n" + rows("pd:{v}", end="\r\n") + "done",
    "labels and units": rows("Sensor value = {v} mV"),
    "labels, decimal commas": commas(rows("pd:{v:.4f}")),
    "labels, stamped": rows("10:00:01.{i:03} -> n:{i},pd:{v}"),
    "labels that take turns": rows(">t:{t}\n>pd:{v}"),
    "labels in one line": rows("pd={v}", end=" "),
    "a label before a row": rows("pd:{v:.4f},{i}"),
    "JSON": json.dumps({"rate": 1000, "who": "lab", "readings": VALUES.tolist()}, indent=1),
    "JSON strings": json.dumps({"run": {"volts": list(map(str, VALUES))}}),
    "JSON records": "[" + rows('{{"t": {t}, "pd": {v}}}', end=",")[:-1] + "]",
    "a remark beside the first row": rows("{t:.6f},{v}").replace("\n", ",start\n", 1),
    "settings above the rows": "128,128,radial\n" + rows("{t:.6f},{v}"),
    "JSON lines": '{"rate": 1000}\n' + rows('{{"at": "10:00", "pd": {v}}}'),
    "LabVIEW with time": LVM + LVM_SEGMENT + commas(rows("{t:.6f}\t{v}")),
}


@pytest.fixture
def read(tmp_path):
    def run(content, encoding="utf-8", **options):
        (tmp_path / "c.txt").write_bytes(content.encode(encoding))
        return read_capture(tmp_path / "c.txt", Profile(**options)).values

    return run


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_readings(read, form):
    np.testing.assert_allclose(read(FORMS[form]), VALUES)


@pytest.mark.parametrize("form", FORMS)
def test_chunk_borders_change_nothing(read, form, monkeypatch):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", 61)
    monkeypatch.setattr(table, "_LONG_LINE", 300)
    np.testing.assert_allclose(read(FORMS[form]), VALUES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    np.testing.assert_allclose(read(FORMS["title, header and units"], encoding), VALUES)
    np.testing.assert_allclose(read(FORMS["column"], encoding), VALUES)


def test_whole_numbers_beside_an_index(read):
    np.testing.assert_array_equal(read(rows("{i},{v}", COUNTS)), COUNTS)


def test_an_index_alone_is_no_capture(read):
    with pytest.raises(SpiliftError, match="only rise"):
        read(rows("{i},"))


def test_an_ambiguous_comma_is_asked_about(read):
    content = rows("{v},5", COUNTS)
    with pytest.raises(SpiliftError, match="--decimal"):
        read(content)
    np.testing.assert_allclose(read(content, decimal="comma"), COUNTS + np.copysign(0.5, COUNTS))
    grouped = rows("{v:,}", COUNTS, end="\t")
    with pytest.raises(SpiliftError, match="decimals or thousands"):
        read(grouped)
    np.testing.assert_array_equal(read(grouped, decimal="point"), COUNTS)


def test_several_columns_are_listed_and_can_be_chosen(read, tmp_path):
    content = "t,CH1,CH2\n" + "".join(
        f"{i},{v},{w}\n" for i, (v, w) in enumerate(zip(VALUES, VALUES[::-1], strict=True))
    )
    with pytest.raises(SpiliftError, match=r"CH1 \(128\), CH2 \(128\).*--column"):
        read(content)
    for column in ("ch1", "2", 2):
        np.testing.assert_allclose(read(content, column=column), VALUES)
    assert len(open_captures(tmp_path / "c.txt", Profile(column="all"))) == 2


@pytest.mark.parametrize(
    ("template", "line", "message"),
    [
        ("{v}", "OVER", "Line 51 holds 'OVER'"),
        ("{v}", "#N/A", "Line 51 holds '#N/A'"),
        ("{v}", "1.5 2.5", "Line 51 has 2 values"),
        ("{i},{v}", "50,∞", "Line 51 holds '∞'"),
        ("{i},{v}", "", "Line 51 is empty"),
        ("{t:.6f},{v}", ",", "Line 51 is empty"),
        ("{v}", "", "Line 51 is empty"),
        ("{v};{v}", ";", "Line 51 is empty"),
        ("{i},{v}", "49,1.5", "index goes from 49 to 49"),
        ("pd:{v}", "d:4.5", "Line 51 holds 'd:4.5'"),
        ("pd:{v}", "pd:ovf", "Line 51 holds 'ovf'"),
        ("pd:{v}", "pd:4.pd:4.5", "Line 51 holds '4.pd:4.5'"),
        ("pd: {v} V", "pd: 900 mV", "Line 51 holds '900 mV'.*unit 'V'"),
    ],
)
def test_a_bad_line_is_named(read, template, line, message):
    content = rows(template).splitlines()
    content[50] = line
    with pytest.raises(SpiliftError, match=message):
        read("\n".join(content))


@pytest.mark.parametrize("position", [0, 50, 127])
def test_an_empty_cell_is_a_lost_reading_and_shifts_nothing(tmp_path, position):
    content = rows("{i},{v}").splitlines()
    content[position] = f"{position},"
    (tmp_path / "c.csv").write_text("\n".join(content))
    capture = read_capture(tmp_path / "c.csv")
    assert np.flatnonzero(~capture.present).tolist() == [position]
    assert any(problem.kind == "nan" for problem in capture.problems)


@given(
    st.integers(0, 10**6),
    st.sampled_from([",", ";", "\t", " ", ", "]),
    st.sampled_from(["{:.6f}", "{:.8e}", "{!r}", "{:+.7E}"]),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["", "signal\n", "Bench 2\n\n"]),
)
def test_written_numbers_come_back(read, seed, delimiter, form, comma, as_row, title):
    values = np.random.default_rng(seed).normal(size=64) * np.r_[30, np.ones(63)]
    values[0] = abs(values[0])
    fields = [form.format(value) for value in values.tolist()]
    if comma and "," not in delimiter:
        fields = list(map(commas, fields))
    indexed = "\n".join(f"{i}{delimiter}{field}" for i, field in enumerate(fields))
    content = title + (delimiter.join(fields) if as_row else indexed)
    np.testing.assert_allclose(read(content, layout="differences"), values, atol=1e-6)


@pytest.fixture
def contents(tmp_path):
    def run(content):
        (tmp_path / "c.csv").write_text(content)
        return read_contents(tmp_path / "c.csv")

    return run


@given(st.integers(1, 126), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from([61, 2**20]))
def test_an_emptied_line_is_named_wherever_it_is(contents, monkeypatch, position, end, chunk):
    monkeypatch.setattr(lines, "_CHUNK_BYTES", chunk)
    monkeypatch.setattr(table, "_SAMPLE_LINES", 10)
    content = ["volts", *rows("{v}").splitlines(), "", ""]
    content[position + 1] = ""
    with pytest.raises(SpiliftError, match=f"Line {position + 2} is empty"):
        contents(end.join(content))


def test_an_emptied_line_shows_in_double_spacing(contents):
    content = rows("{v}").splitlines()
    content[50] = ""
    with pytest.raises(SpiliftError, match="Line 100 is empty"):
        contents("\n\n".join(content))


@pytest.mark.parametrize("position", [1, 50, 127])
@pytest.mark.parametrize(
    ("template", "lost", "column"),
    [
        ("{v}", '""', 0),
        ("{v},{i}", ",{i}", 0),
        ("10:00:00.{i:03},{v}", "10:00:00.{i:03},", 0),
        ("pd:{v}", "pd:", 0),
        ("n:{i}\npd:{v}", "n:{i}", 1),
    ],
)
def test_a_lost_reading_keeps_its_place(contents, template, lost, column, position):
    content = [template.format(i=i, v=v) for i, v in enumerate(VALUES)]
    content[position] = lost.format(i=position)
    expected = np.where(np.arange(128) == position, np.nan, VALUES)
    found = contents("\n".join(content)).arrays["readings"]
    np.testing.assert_array_equal(found[:, column], expected)


@pytest.mark.parametrize("position", [0, 127])
@pytest.mark.parametrize("bad", ["OVER", "#N/A", "Over range", "-∞"])
@pytest.mark.parametrize(
    "template",
    ["{v}", "{t:.5f},{v}", "{t:.5f} {v}", "{v},{t:.5f}", "2025-11-18 10:00:00.{i:03};{v}"],
)
def test_a_bad_reading_at_either_end_is_no_header_or_footer(contents, template, bad, position):
    values = [*VALUES]
    values[position] = bad
    with pytest.raises(SpiliftError, match=f"Line {position + 2} h"):
        contents("time,volts\n" + rows(template, values))


@pytest.mark.parametrize(
    ("template", "first"), [("{v}", '""'), ("{v},{i}", ",-1"), ("10:00:{i};{v}", "09:59:59;")]
)
def test_a_first_row_that_may_be_a_title_is_asked_about(contents, template, first):
    with pytest.raises(SpiliftError, match="Line 1 has an empty cell"):
        contents(f"{first}\n" + rows(template))


@pytest.mark.parametrize(
    ("template", "first"),
    [
        ("{t:.5f},{v}", ",1.5"),
        ("{t:.5f},{v}", "t=-0.00021,1.5"),
        ("{v}", "(1.5)"),
        ("{v}", "1.5V"),
        ("{v};{v}", "1.5\ufffd;2.5"),
    ],
)
def test_a_spoilt_first_row_is_no_header(contents, template, first):
    with pytest.raises(SpiliftError, match="Line 2 h"):
        contents(f"volts\n{first}\n" + rows(template))


def test_a_word_before_the_first_reading_is_asked_about(contents):
    with pytest.raises(SpiliftError, match="Line 2 may be the first reading"):
        contents("volts\nabout 113.157\n" + rows("{v}"))
    for title in ("# about 113.157", "Bench 2", "gain: 113.157"):
        assert len(contents(f"{title}\n" + rows("{v}")).arrays["readings"]) == len(VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gain=20," + FORMS["row of commas"], "a label or the first reading"),
        (str({"readings": VALUES.tolist()}), "not valid JSON"),
        ("# Created by Octave 9\n" + ("# name: x\n" + rows("{v}") + "\n\n") * 2, "save -v7"),
    ],
    ids=["a note or a name", "a Python dict", "Octave"],
)
def test_what_would_be_misread_is_refused(contents, content, message):
    with pytest.raises(SpiliftError, match=message):
        contents(content)


@pytest.mark.parametrize("captures", [1, 3])
def test_a_bad_first_reading_of_a_row_is_no_label(contents, captures):
    row = ",".join(map(str, VALUES)) + "\n"
    with pytest.raises(SpiliftError, match="Line 1 holds 'ERR'"):
        contents("ERR," + row.partition(",")[2] + row * (captures - 1))


TWO = rows("{t:.6f},{v},{i}")
NAMED = {
    "Tektronix": (
        "Model,MDO3024\nFirmware Version,1.26\n\nProbe Attenuation,1,1\nVertical Units,V,V\n"
        "Vertical Scale,0.5,0.5\nVertical Position,0,0\nLabel,,\nTIME,CH1,CH2\n" + TWO,
        ("TIME", "CH1", "CH2"),
    ),
    "Rigol": (
        "Model,DS1054Z,\nScale,0.5,0.5\nX,CH1,CH2,Start,Increment,\n"
        "Sequence,Volt,Volt,-6e-03,1e-05\n" + TWO,
        ("X", "CH1", "CH2"),
    ),
    "PicoScope": (
        "Time,Channel A,Channel B\n(us),(V),(mV)\n\n" + TWO,
        ("Time", "Channel A", "Channel B"),
    ),
    "Keysight": ("x-axis,1,2\nsecond,Volt,Volt\n" + TWO, ("x-axis", "1", "2")),
    "a comment": ("# run 7, bench 2, May\n# t,pd,n\n" + TWO, ("t", "pd", "n")),
    "LabVIEW": (
        LVM
        + "Channels\t2\t\t\t\n***End_of_Header***\t\t\t\t\nX_Value\tpd\tX_Value\tn\tComment\n"
        + commas(rows("{t:.6f}\t{v}\t{t:.6f}\t{i}")),
        ("X_Value", "pd", "X_Value_2", "n"),
    ),
    "labels": (rows("t (s):{t}\tpd:{v}\tn:{i}"), ("t (s)", "pd", "n")),
}


@pytest.mark.parametrize("kind", NAMED)
def test_columns_keep_their_names(contents, read, kind):
    content, names = NAMED[kind]
    assert contents(content).column_names == names
    np.testing.assert_allclose(read(content, column=names[1]), VALUES)


def test_a_wide_table_sheds_its_header_and_footer(contents):
    row = FORMS["row of commas"]
    header = "nm," + rows("{v}", range(900, 772, -1), end=",")
    found = contents("\n".join([header, *(f"{i},{row}" for i in range(20)), f"mean,{row}"]))
    np.testing.assert_array_equal(found.arrays["readings"][:, 1:], [VALUES] * 20)


def test_a_wide_table_has_names_too(contents):
    names = ("time", *(f"run{number}" for number in range(20)))
    assert (
        contents(",".join(names) + "\n" + rows("{t}" + ",{v}" * 20)).names_of("readings") == names
    )


@pytest.mark.parametrize("form", ["semicolons", "labels", "JSON", "LabVIEW"])
def test_gzipped_text(tmp_path, form):
    packed = gzip.compress(FORMS[form].encode())
    (path := tmp_path / "c.csv.gz").write_bytes(packed)
    np.testing.assert_allclose(read_capture(path).values, VALUES)
    path.write_bytes(packed[:-20])
    with pytest.raises(SpiliftError, match="gzip file is damaged or cut short"):
        read_capture(path)


def test_json_keeps_the_place_of_null_and_names_a_fault(contents):
    found = contents('{"readings": [1, null, 3], "runs": [[1, 2], [3, 4]]}').arrays
    np.testing.assert_equal(found, {"readings": [1, np.nan, 3], "runs": [[1, 2], [3, 4]]})
    with pytest.raises(SpiliftError, match="not valid JSON at line 2"):
        contents('{"readings": [1, 2,\n3')
    with pytest.raises(SpiliftError, match="item 1 is not a number"):
        contents(json.dumps({"readings": ["volts", *VALUES]}))
    assert contents('{"t": -1}' + rows('{{"t": {t}, "pd": {v}}}')).unread == {
        "readings.pd": "item 1 lacks it"
    }
    with pytest.raises(SpiliftError, match="'readings' twice"):
        contents('{"readings": [1, 2], "readings": [3, 4]}')


@pytest.mark.parametrize("suffix", ["txt", "csv", "npy", "npz", "mat"])
def test_joined_captures_are_never_read_under_the_wrong_patterns(tmp_path, suffix):
    path, parts = tmp_path / f"c.{suffix}", []
    for order in ("radial", "zigzag"):
        save_capture(
            one := tmp_path / f"{order}.{suffix}", VALUES, Acquisition.named(order, 128, 128)
        )
        parts.append(one.read_bytes())
    path.write_bytes(b"".join(parts))
    with pytest.raises(SpiliftError, match="cannot be read" if suffix == "mat" else "joined"):
        read_capture(path)


def test_joined_text_is_read_only_under_one_record(tmp_path, read):
    parts = []
    for number, values in enumerate([VALUES, 2 * VALUES]):
        path = tmp_path / f"{number}.txt"
        save_capture(path, values, Acquisition.named("radial", 128, 128))
        parts.append(path.read_text())
    read("\n\ufeff".join(parts))
    found = [capture.values for capture in open_captures(tmp_path / "c.txt")]
    np.testing.assert_allclose(found, [VALUES, 2 * VALUES])
    with pytest.raises(SpiliftError, match="Line 129 starts another capture file"):
        read(FORMS["column"] + parts[0])


def result_or_named_error(path):
    """Any other exception fails the test. So does one that the readers' safety net renamed."""
    try:
        return inspect_capture(path).summary()["measurements"]
    except SpiliftError as error:
        return str(path) in str(error) and not re.search("read as (labelled )?text", str(error))


@settings(max_examples=300)
@given(st.text("0123456789012345.,;-e \t\n\n\"'#na[(:{", max_size=300))
def test_any_text_gives_a_result_or_a_named_error(tmp_path, content):
    (tmp_path / "c.txt").write_text(content)
    assert result_or_named_error(tmp_path / "c.txt") > 0


@settings(max_examples=150)
@given(
    st.sampled_from(sorted(FORMS)), st.integers(0, 3000), st.integers(0, 400), st.binary(max_size=6)
)
def test_damaged_text_gives_a_result_or_a_named_error(tmp_path, form, start, length, junk):
    content = FORMS[form].encode()
    (tmp_path / "c.txt").write_bytes(content[:start] + junk + content[start + length :])
    assert result_or_named_error(tmp_path / "c.txt") > 0
