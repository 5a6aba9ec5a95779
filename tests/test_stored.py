"""What each release stored must still open."""

import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import RELEASED, STORED, digit, disc, iou, write_folder

import spilift
from spilift import Acquisition, Profile, SpiliftError
from spilift.captures import resolve_patterns
from spilift.studies import runner
from spilift.studies.folder import scale_of_folder
from spilift.studies.scales import SCALES
from spilift.training import make_recipe, train_recipe

SECOND, THIRD, FOURTH = STORED / "0.2.0", STORED / "0.3.0", STORED / "0.4.0"


def test_a_model_without_a_calibration_predicts_and_claims_no_confidence(radial_digits):
    prediction = radial_digits.assess(radial_digits.acquisition.measure(digit()))
    assert iou(prediction.mask, digit() > 0.1) > 0.75
    assert prediction.expected_iou is prediction.probabilities is None


def test_a_capture_a_manifest_and_a_profile_open():
    patterns, capture = (
        Acquisition.named("radial", 32, 32),
        spilift.read_capture(RELEASED / "capture.csv"),
    )
    assert capture.acquisition == resolve_patterns(str(RELEASED / "manifest.json"), 32) == patterns
    assert capture.values == pytest.approx(patterns.measure(disc(100)[0] / 255))
    assert Profile.load(RELEASED / "profile.toml") == Profile(patterns="zigzag", size=64, dark=0.02)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_an_unfinished_default_run_keeps_its_checkpoint_and_trains_again(
    release, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.getLogger("spilift"), "propagate", True)
    caplog.set_level(logging.INFO, "spilift")
    write_folder(Path("scenes"), 24)
    run, steps = shutil.copytree(STORED / release / "killed", Path("run")), []
    checkpoint = (run / "checkpoint.safetensors").read_bytes()
    with pytest.raises(SpiliftError, match="Resume it with --recipe"):
        spilift.train("scenes", run, size=32, measurements=32, width=0.1, steps=61)
    recipe = make_recipe("scenes", run / "recipe.json")
    model = train_recipe(recipe, run, precision="float32", report=lambda at: steps.append(at.step))
    assert (steps[0], recipe.subsets) == (1, release != "0.1.0")
    assert "trains again from its recipe" in caplog.text
    assert (run / "checkpoint-earlier.safetensors").read_bytes() == checkpoint
    assert spilift.load(model).card.scores["foreground_miou"] > 0.7


def test_an_unfinished_run_of_a_system_of_the_paper_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(Path("scenes"), 24)
    run, steps = shutil.copytree(THIRD / "killed-paper", Path("run")), []
    settings = {"system": "ta-hsi", "measurements": 64, "width": 1 / 64, "patterns": "radial"}
    recipe = make_recipe("scenes", size=32, steps=60, **settings)
    train_recipe(recipe, run, precision="float32", report=lambda at: steps.append(at.step))
    assert steps == list(range(31, 61))


def test_an_unfinished_default_run_of_the_fourth_release_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(Path("scenes"), 24)
    run, steps = shutil.copytree(FOURTH / "killed", Path("run")), []
    recipe = make_recipe("scenes", size=32, measurements=32, width=0.1, steps=60)
    train_recipe(recipe, run, precision="float32", report=lambda at: steps.append(at.step))
    assert steps == list(range(31, 61))


@pytest.mark.parametrize("suffix", ["npz", "csv", "mat"])
def test_the_fourth_releases_model_gives_the_masks_that_it_gave(suffix):
    results = spilift.segment_file(spilift.load(FOURTH / "run"), FOURTH / f"capture.{suffix}")
    stored = np.load(FOURTH / "masks.npz")["masks"]
    np.testing.assert_array_equal([result.mask for result in results], stored)
    assert iou(stored, np.stack([disc(seed)[1] for seed in (100, 101)])) > 0.9


def test_the_fourth_releases_other_files_open():
    model = spilift.load(FOURTH / "run")
    assert resolve_patterns(str(FOURTH / "manifest.json"), 32) == model.acquisition
    assert [
        r.expected_iou > 0.5 for r in spilift.segment_file(model, FOURTH / "recording.csv")
    ] == [True, True]
    assert make_recipe("scenes", FOURTH / "run" / "recipe.json").patterns == "learned"
    stated = Profile(patterns="zigzag", size=64, detectors=3, pixel_size=0.5)
    assert Profile.load(FOURTH / "profile.toml") == stated
    fourier = Acquisition.named("fourier", 32, 100)
    scene, mask = disc(100)
    assert iou(model.with_patterns(fourier).predict(fourier.measure(scene / 255)), mask) > 0.8


def test_the_third_releases_model_gives_the_masks_that_it_gave():
    model = spilift.load(THIRD / "run")
    assert resolve_patterns(str(THIRD / "manifest.json"), 32) == model.acquisition
    masks = [result.mask for result in spilift.segment_file(model, THIRD / "capture.npz")]
    np.testing.assert_array_equal(masks, np.load(THIRD / "masks.npz")["masks"])
    assert make_recipe("scenes", THIRD / "run" / "recipe.json").patterns == "learned"
    stated = Profile(patterns="zigzag", size=64, turn=90, correct_drift=False)
    assert Profile.load(THIRD / "profile.toml") == stated


@pytest.mark.parametrize(
    "name", ["capture.npy", "capture.npz", "capture.mat", "capture.csv", "recording.csv"]
)
def test_a_learned_model_reads_its_captures(name):
    model = spilift.load(SECOND / "model.onnx")
    assert resolve_patterns(str(SECOND / "manifest.json"), 32) == model.acquisition
    results = spilift.segment_file(model, SECOND / name)
    assert len(results) == (2 if name == "recording.csv" else 1)
    assert all(iou(result.mask, disc(100)[1]) > 0.8 < result.expected_iou for result in results)


def test_a_study_keeps_the_settings_and_results_that_it_began_with(tmp_path, monkeypatch):
    data = write_folder(tmp_path / "scenes", 24)
    study = shutil.copytree(SECOND / "study", tmp_path / "study")
    monkeypatch.setattr(runner, "estimate_seconds", lambda _: pytest.fail("measures again"))
    for _ in range(2):
        outcome = spilift.run_study("amplification", study, data=data)
        assert outcome.records.read_text() == (SECOND / "study" / "records.csv").read_text()
    assert json.loads((study / "study.json").read_text())["settings"]["stsf"]["steps"] == 600


def test_a_newer_manifest_or_study_is_refused(tmp_path):
    for name in ("manifest.json", "study/study.json"):
        newer = json.loads((SECOND / name).read_text()) | {"format_version": 99}
        (tmp_path / Path(name).name).write_text(json.dumps(newer))
    with pytest.raises(SpiliftError, match="newer spilift"):
        resolve_patterns(str(tmp_path / "manifest.json"), 32)
    with pytest.raises(SpiliftError, match="newer spilift"):
        spilift.run_study("amplification", tmp_path, data="scenes")


def test_a_study_of_version_2_carries_its_own_settings():
    changed = replace(SCALES["cpu"], by_family={"stsf": {"steps": 1}})
    kept = scale_of_folder(STORED / "0.3.0" / "study", "order", changed, "mnist").settings("stsf")
    assert (make_recipe("mnist", system="stsf", **kept).heads, kept["steps"]) == (1, 1000)
