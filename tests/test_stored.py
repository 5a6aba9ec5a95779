"""What each release stored must still open."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from support import RELEASED, STORED, digit, disc, iou, write_folder

import spilift
from spilift import Acquisition, Profile, SpiliftError
from spilift.captures import resolve_patterns
from spilift.studies import runner
from spilift.studies.folder import scale_of_folder
from spilift.studies.scales import SCALES
from spilift.training import make_recipe, train_recipe

SECOND = STORED / "0.2.0"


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


@pytest.mark.parametrize(
    "name", ["capture.npy", "capture.npz", "capture.mat", "capture.csv", "recording.csv"]
)
def test_a_learned_model_reads_its_captures(name):
    model = spilift.load(SECOND / "model.onnx")
    assert resolve_patterns(str(SECOND / "manifest.json"), 32) == model.acquisition
    results = spilift.segment_file(model, SECOND / name)
    assert len(results) == (2 if name == "recording.csv" else 1)
    assert all(iou(result.mask, disc(100)[1]) > 0.8 < result.expected_iou for result in results)


def test_an_unfinished_run_with_learned_patterns_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_folder(Path("scenes"), 24)
    run, steps = shutil.copytree(SECOND / "killed", Path("run")), []
    recipe = make_recipe("scenes", size=32, measurements=8, width=0.1, steps=80, patterns="learned")
    model = train_recipe(recipe, run, precision="float32", report=lambda at: steps.append(at.step))
    assert steps[0] == 31
    assert spilift.load(model).card.scores["foreground_miou"] > 0.75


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
