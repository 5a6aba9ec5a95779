"""A crash or a full disk at any write loses nothing finished, and the same command goes on."""

import errno
import itertools
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from support import disc

import spilift
from spilift import SpiliftError
from spilift.cli import main
from spilift.training import loop

TINY = {"size": 32, "measurements": 16, "width": 0.1, "batch": 2, "patterns": "radial"}


class Crash(BaseException):
    """No handler of ours may catch it, as none can a kill."""


@contextmanager
def failing_write(number, error):
    replace, writes = Path.replace, itertools.count()

    def fail(path, target):
        if next(writes) == number:
            raise error
        return replace(path, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", fail)
        yield


@pytest.mark.parametrize("write", range(8))
def test_training_survives_a_full_disk_at_each_write(folder, tmp_path, monkeypatch, write):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", float("inf"))
    full = OSError(errno.ENOSPC, "No space left on device")
    with failing_write(write, full), pytest.raises(SpiliftError, match=r"Cannot write .*No space"):
        spilift.train(folder, tmp_path, steps=3, **TINY)
    assert spilift.train(folder, tmp_path, steps=3, **TINY).card.training["steps"] == 3
    assert not list(tmp_path.rglob(".partial*"))


@pytest.mark.parametrize("write", [0, 1, 2])
def test_a_study_survives_a_crash_as_it_begins(folder, tmp_path, write):
    options = {"data": folder, "scale": "smoke"}
    with failing_write(write, Crash()), pytest.raises(Crash):
        spilift.run_study("order", tmp_path, **options)
    with failing_write(2, Crash()), pytest.raises(Crash):
        spilift.run_study("order", tmp_path, **options)
    assert (tmp_path / "study.json").is_file()


@pytest.mark.parametrize("write", range(4))
def test_predict_goes_on_after_a_crash_at_each_write(shapes, tmp_path, write):
    readings = shapes.acquisition.measure(np.stack([disc(seed, 128)[0] for seed in range(3)]))
    spilift.save_capture(capture := tmp_path / "c.npy", readings, shapes.acquisition)
    line = ["predict", "shapes", str(capture), "--objects", "--out", str(tmp_path / "masks")]
    with failing_write(write, Crash()), pytest.raises(Crash):
        main(line)
    with pytest.raises(SystemExit, match="0"):
        main(line)
    written = sorted(path.name for path in (tmp_path / "masks").iterdir())
    assert written == [".objects.csv.seal", "c_0.png", "c_1.png", "c_2.png", "objects.csv"]


@pytest.mark.parametrize("write", range(2))
def test_a_new_folder_of_frames_is_whole_or_absent(tmp_path, write):
    with failing_write(write, Crash()), pytest.raises(Crash):
        spilift.export_frames(spilift.Acquisition.named("radial", 32, 4), tmp_path / "f", "32x32")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_log_that_cannot_grow_ends_training_with_one_message(folder, tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))"
    options = ["--size", "32", "--measurements", "16", "--steps", "10", "--out", tmp_path]
    program = [sys.executable, "-B", "-c", f"{limit}; import spilift.__main__"]
    ended = subprocess.run([*program, "train", folder, *options], capture_output=True, text=True)
    assert ended.returncode == 2
    assert "Traceback" not in ended.stderr
    assert f"Cannot write {tmp_path / 'tensorboard'}" in ended.stderr
