"""What each release stored must still open."""

import shutil
from pathlib import Path

import pytest
from support import RELEASED, digit, disc, iou, write_folder

import spilift
from spilift import Acquisition, Profile, SpiliftError
from spilift.captures import resolve_patterns
from spilift.training import make_recipe, train_recipe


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


def test_an_unfinished_run_resumes_under_its_own_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(Path("scenes"), 24)
    run, steps = shutil.copytree(RELEASED / "killed", Path("run")), []
    with pytest.raises(SpiliftError, match="Resume it with --recipe"):
        spilift.train("scenes", run, size=32, measurements=32, width=0.1, steps=60)
    recipe = make_recipe("scenes", run / "recipe.json")
    model = train_recipe(recipe, run, precision="float32", report=lambda at: steps.append(at.step))
    assert (steps[0], recipe.faults, recipe.subsets) == (31, 0, False)
    assert spilift.load(model).card.scores["foreground_miou"] > 0.85
