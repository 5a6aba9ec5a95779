import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import scene

from spilift import Acquisition, Profile, SpiliftError, inspect_capture, read_capture
from spilift.captures import open_captures
from spilift.captures.formats import lines, text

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
    monkeypatch.setattr(text, "_LONG_LINE", 300)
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
        ("{i},{v}", "", "index goes from 49 to 51"),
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
    assert any(problem.kind == "nan" and problem.fatal for problem in capture.problems)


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


def result_or_named_error(path):
    """Any other exception fails the test. So does one that the readers' safety net renamed."""
    try:
        return inspect_capture(path).summary()["measurements"]
    except SpiliftError as error:
        return str(path) in str(error) and "cannot be read as text" not in str(error)


@settings(max_examples=300)
@given(st.text("0123456789012345.,;-e \t\n\n\"'#na[(", max_size=300))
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
