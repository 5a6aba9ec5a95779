"""Every stored format, damaged at random, gives a result or an error that names its cause.

SPILIFT_FUZZ=5000 tries so many files of each, in place of a few dozen.
"""

import gzip
import io
import json
import os
import random
import re
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pytest
from PIL import Image
from scipy.io import wavfile
from support import RELEASED, STORED, disc

import spilift
from spilift import Profile, SpiliftError
from spilift.captures import resolve_patterns
from spilift.captures.formats import read_contents
from spilift.datasets import load_dataset
from spilift.runtime.card import SEAL_LENGTH, seal
from spilift.studies.folder import scale_of_folder
from spilift.studies.scales import SCALES
from spilift.training import make_recipe
from spilift.training.folder import RunFolder

ROUNDS = int(os.environ.get("SPILIFT_FUZZ", "40"))
SECOND = STORED / "0.2.0"
RECORDS = STORED.parents[1] / "results" / "mnist" / "failures" / "records.csv"
VALUE = re.compile(rb'"[^"\n]{0,30}"|-?\d[\d.e-]*|true|false|null|\[[^][]{0,30}\]')
ODD = b'0 -1 1e999 0.5 99999999999999999999 nan null true "" "x" [] {} [[1]] [0,0] \xff , "'.split()


def damage(content, rng):
    """Mostly near either end, where headers and records lie."""
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        near = rng.randrange(min(len(content), 1500) + 1)
        at = rng.choice([near, len(content) - near, rng.randrange(len(content) + 1)])
        kind, value = rng.random(), VALUE.search(content, at)
        if kind < 0.6 and value:
            # Of the same length where it can be, so that binary containers still hold.
            odd = rng.choice(ODD).ljust(len(value[0]))
            content = content[: value.start()] + odd + content[value.end() :]
        elif kind < 0.9:
            content = content[:at] + rng.randbytes(rng.randrange(3)) + content[at + 1 :]
        else:
            content = content[:at]
    return content


def segment(path):
    spilift.inspect_capture(path).summary()
    spilift.segment_file(spilift.load(SECOND / "model.onnx"), path)


def resealed_model(path):
    content = path.read_bytes()
    path.write_bytes(content[:-SEAL_LENGTH] + seal(content))
    spilift.load(path).card.summary()


READERS = {
    SECOND / "capture.npy": segment,
    SECOND / "capture.npz": segment,
    SECOND / "capture.mat": segment,
    SECOND / "capture.csv": segment,
    SECOND / "recording.csv": segment,
    RELEASED / "capture.csv": segment,
    SECOND / "manifest.json": lambda path: resolve_patterns(str(path), 32).matrix(),
    RELEASED / "manifest.json": lambda path: resolve_patterns(str(path), 32).matrix(),
    RELEASED / "profile.toml": lambda path: spilift.inspect_capture(
        RELEASED / "capture.csv", Profile.load(path)
    ),
    SECOND / "model.onnx": resealed_model,
    SECOND / "killed" / "recipe.json": lambda path: make_recipe("scenes", path),
    SECOND / "killed" / "checkpoint.safetensors": lambda path: RunFolder(
        path.parent
    ).load_checkpoint(),
    SECOND / "study" / "study.json": lambda path: scale_of_folder(
        path.parent, "amplification", SCALES["cpu"], "scenes"
    ),
    RECORDS: lambda path: spilift.recommend(path, snr=20),
}


def refusals(content, path, read):
    """How many damaged copies are refused. Any other error fails the test."""
    refused = ROUNDS
    for seed in range(ROUNDS):
        path.write_bytes(damage(content, random.Random(seed)))
        with suppress(SpiliftError):
            read(path)
            refused -= 1
    return refused


@pytest.mark.parametrize("source", READERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_damaged_file_is_read_or_refused(source, tmp_path):
    assert refusals(source.read_bytes(), tmp_path / source.name, READERS[source]) > 0


def workbook(file, values):
    book = openpyxl.Workbook()
    for row in [("n", "volts"), *enumerate(values)]:
        book.active.append(row)
    book.save(packed := io.BytesIO())
    # Without compression, so that the damage reaches the parts.
    with zipfile.ZipFile(packed) as parts, zipfile.ZipFile(file, "w") as plain:
        for name in parts.namelist():
            plain.writestr(name, parts.read(name))


WRITERS = {
    "c.xlsx": workbook,
    "c.wav": lambda file, values: wavfile.write(file, 48000, values),
    "c.json": lambda file, values: file.write(json.dumps([{"pd": v} for v in values]).encode()),
    "c.txt": lambda file, values: np.savetxt(file, values, "pd:%.3f"),
    "c.txt.gz": lambda file, values: file.write(
        gzip.compress(str(values.tolist()).encode(), mtime=0)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_of_a_lab_is_read_or_refused(name, tmp_path):
    WRITERS[name](content := io.BytesIO(), np.random.default_rng(0).normal(size=64))
    assert refusals(content.getvalue(), tmp_path / name, read_contents) > 0


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("kind", ["png", "tiff", "gif", "bmp", "jpeg"])
def test_a_damaged_mask_is_read_or_refused(kind, tmp_path):
    for seed in range(3):
        for part, pixels in zip(("images", "masks"), disc(seed), strict=True):
            (tmp_path / part).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / part / f"{seed}.png")
    Image.fromarray(np.uint8(255) * disc(0)[1]).save(content := io.BytesIO(), kind)
    mask = tmp_path / "masks" / "0.png"
    assert refusals(content.getvalue(), mask, lambda _: load_dataset(str(tmp_path), 32)) > 0
