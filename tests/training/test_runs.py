import json
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from filelock import FileLock
from PIL import Image
from safetensors.torch import load_file
from support import write_folder
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spilift
from spilift import SpiliftError
from spilift.training import hardware, loop, make_recipe, train_recipe

SMALL = {"size": 32, "measurements": 64, "width": 0.5, "batch": 4}


def same_weights(one, other):
    first, second = (load_file(run / "weights.safetensors") for run in (one, other))
    return all(torch.equal(first[name], second[name]) for name in first)


class PowerCut(Exception):
    pass


@pytest.fixture
def interrupt(monkeypatch):
    """Train with a checkpoint after every step, and stop at the seventh."""
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", float("inf"))

    def stop(progress):
        if progress.step == 7:
            raise PowerCut

    def run(recipe, out, **options):
        with pytest.raises(PowerCut):
            train_recipe(recipe, out, report=stop, **options)

    return run


def test_a_run_learns_and_leaves_its_records(folder, tmp_path):
    model = spilift.train(folder, tmp_path, steps=100, **SMALL)
    scores = spilift.evaluate(model, folder)
    assert scores["foreground_miou"] > 0.8 > scores["constant_mask"]["foreground_miou"]

    history = json.loads((tmp_path / "history.json").read_text())
    best = max(history, key=lambda record: record["mixed_miou"])["foreground_miou"]
    assert model.card.scores["foreground_miou"] == best
    exported = spilift.evaluate(model, folder, split="val")["foreground_miou"]
    assert exported == pytest.approx(best, abs=0.003)
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.step for event in board.Scalars("loss")] == list(range(10, 101, 10))
    assert all(Image.open(tmp_path / name).width > 100 for name in ("curves.png", "samples.png"))
    assert make_recipe(str(folder), tmp_path / "recipe.json").model_dump(mode="json") == (
        model.card.recipe
    )


def test_the_best_checkpoint_is_kept_and_not_the_last(folder, tmp_path, monkeypatch):
    weights, scores = [], iter([0.1, 0.9, *[0.2] * 8])

    def validate(trainer):
        weights.append(trainer.weights())
        return {"mixed_miou": next(scores)}

    monkeypatch.setattr(loop.Trainer, "validate", validate)
    assert spilift.train(folder, tmp_path, steps=10, **SMALL).card.training["kept_step"] == 2
    kept = load_file(tmp_path / "weights.safetensors")
    assert all(torch.equal(kept[name], weights[1][name]) for name in kept)


@pytest.mark.parametrize(
    "settings",
    [{"patterns": "radial"}, {"patterns": "learned"}, {"system": "stsf", "width": 1 / 8}],
    ids=str,
)
def test_a_resumed_run_equals_an_unbroken_one(folder, tmp_path, interrupt, settings):
    recipe = make_recipe(str(folder), steps=10, **SMALL | settings)
    interrupt(recipe, tmp_path / "broken")
    with pytest.raises(SpiliftError, match="same train command"):
        spilift.load(tmp_path / "broken")
    steps = []
    train_recipe(recipe, tmp_path / "broken", report=lambda progress: steps.append(progress.step))
    train_recipe(recipe, tmp_path / "whole")
    assert steps == [8, 9, 10]
    assert same_weights(tmp_path / "broken", tmp_path / "whole")
    broken, whole = (
        [record["loss"] for record in json.loads((tmp_path / run / "history.json").read_text())]
        for run in ("broken", "whole")
    )
    assert broken == whole
    assert (
        spilift.load(tmp_path / "broken").acquisition
        == spilift.load(tmp_path / "whole").acquisition
    )


def test_another_seed_gives_another_model(folder, tmp_path):
    for seed in (1, 2):
        spilift.train(folder, tmp_path / str(seed), steps=2, seed=seed, **SMALL)
    assert not same_weights(tmp_path / "1", tmp_path / "2")


def test_a_killed_process_resumes(folder, tmp_path):
    options = ["--size", "32", "--measurements", "64", "--minutes", "0.25", "--out", tmp_path]
    command = [sys.executable, "-m", "spilift", "train", folder, *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "checkpoint.safetensors").exists():
            time.sleep(0.05)
        process.kill()
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Resuming at step" in finished.stderr
    assert spilift.load(tmp_path).acquisition.measurements == 64


def test_nothing_is_overwritten_unasked(folder, tmp_path, interrupt):
    recipe, run = make_recipe(str(folder), steps=10, **SMALL), tmp_path / "run"
    model = train_recipe(recipe, run).read_bytes()
    with pytest.raises(SpiliftError, match="finished run"):
        train_recipe(recipe, run)
    with pytest.raises(SpiliftError, match="other files"):
        train_recipe(recipe, tmp_path)

    other = make_recipe(str(folder), steps=9, **SMALL)
    interrupt(other, run, overwrite=True)
    assert (run / "model.onnx").read_bytes() == model
    with pytest.raises(SpiliftError, match="steps 9, not 10"):
        train_recipe(recipe, run)
    with FileLock(run / ".lock"), pytest.raises(SpiliftError, match="Another process"):
        train_recipe(other, run)
    assert spilift.load(train_recipe(other, run)).card.training["steps"] == 9


def test_the_same_command_resumes_an_interrupted_overwrite(folder, tmp_path, interrupt):
    recipe, steps = make_recipe(str(folder), steps=10, **SMALL), []
    train_recipe(make_recipe(str(folder), steps=1, **SMALL), tmp_path)
    interrupt(recipe, tmp_path, overwrite=True)
    train_recipe(recipe, tmp_path, overwrite=True, report=lambda at: steps.append(at.step))
    assert steps == [8, 9, 10]


def test_a_run_can_be_the_working_folder_and_be_given_its_device(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = spilift.train(folder, ".", steps=1, device="cpu", precision="float32", **SMALL)
    assert model.card.training["precision"] == "float32"


def test_images_keep_their_aspect_ratio_unless_a_size_is_given(tmp_path):
    data = write_folder(tmp_path / "wide", 12)
    for path in data.glob("*/*.png"):
        Image.fromarray(np.pad(Image.open(path), ((0, 0), (0, 32)), "edge")).save(path)
    model = spilift.train(data, tmp_path / "run", steps=60, width=0.5, measurements=128)
    assert model.size == (64, 128)
    assert spilift.evaluate(model, data)["foreground_miou"] > 0.7
    assert make_recipe(str(data), size=32).shape == (32, 32)


def test_changed_data_is_not_resumed(tmp_path, interrupt):
    recipe = make_recipe(str(write_folder(tmp_path / "data", 12)), steps=10, **SMALL)
    interrupt(recipe, tmp_path / "run")
    write_folder(tmp_path / "data", 3, first=12)
    with pytest.raises(SpiliftError, match="have changed"):
        train_recipe(recipe, tmp_path / "run")


@pytest.mark.parametrize("source", ["variance", "rows.txt", "patterns.npy"])
def test_own_patterns_reach_the_model(folder, tmp_path, source):
    rows, pixels = [0, 7, 3, 900, 64], np.random.default_rng(0).integers(0, 2, (9, 32, 32))
    np.savetxt(tmp_path / "rows.txt", rows, "%d")
    np.save(tmp_path / "patterns.npy", pixels)
    patterns = source if source == "variance" else str(tmp_path / source)
    size = {} if source == "patterns.npy" else {"size": 32}
    model = spilift.train(folder, tmp_path / "run", patterns=patterns, steps=2, **size)
    if source == "patterns.npy":
        np.testing.assert_array_equal(model.acquisition.matrix(), 2 * pixels.reshape(9, -1) - 1)
    elif source == "rows.txt":
        assert model.acquisition.rows.tolist() == rows
    else:
        assert (model.acquisition.order, model.acquisition.measurements) == ("variance", 512)


def test_the_physics_probe_needs_no_training(folder, tmp_path):
    model = spilift.train(folder, tmp_path, system="probe-physics", size=32, patterns="radial")
    assert model.card.training["steps"] == 0
    assert spilift.evaluate(model, folder)["psnr"] > 12


@pytest.mark.parametrize(
    ("features", "precision"),
    [({"avx2": True, "avx512_bf16": False}, "float32"), ({"avx512_bf16": True}, "bfloat16")],
)
def test_bfloat16_is_chosen_only_with_hardware_for_it(monkeypatch, features, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert hardware.fastest_precision("cpu") == precision
