import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import DIGIT_FILES, RELEASED, digit, disc, frame_levels, iou, write_folder

import spilift
from spilift import Acquisition
from spilift.cli import app

RADIAL = RELEASED / "digits.onnx"


def picture(path):
    return np.asarray(Image.open(path))


@pytest.mark.parametrize("name", [command.callback.__name__ for command in app.registered_commands])
def test_help_has_an_example(run, name):
    assert f"spilift {name} " in run(f"{name} --help").partition("Example:")[2]


def test_from_a_folder_to_a_mask(run, folder):
    run("train --out run --size 32 --measurements 64 --steps 60 --train-snr 20:30", folder)
    scores = run("evaluate run --snr 20 --json", folder)
    assert scores["samples"] == len(scores["per_image"]) == 4
    assert 0.8 < scores["foreground_miou"] < scores["foreground_mdice"] < 1
    assert "constant_mask" in run("evaluate run", folder)
    card = run("info run/model.onnx --json")
    assert (card["acquisition"]["measurements"], card["recipe"]["train_snr"]) == (64, [20, 30])

    Image.fromarray(disc(99)[0]).save("new.png")
    run("simulate run new.png --out new.mat --snr 30")
    printed = run("predict run new.mat --out masks --probabilities")
    assert "(64 measurements, expected IoU 0." in printed
    assert np.array_equal(
        np.load("masks/new.probabilities.npy").argmax(0), picture("masks/new.png")
    )
    assert run("predict run new.mat --measurements 20 --json")[0]["used"] == 20
    run("predict run new.mat --out masks")
    assert Image.open("masks/new.png").mode == "P"
    assert set(np.unique(picture("masks/new.png"))) == {0, 1}
    assert iou(picture("masks/new.png"), disc(99)[1]) > 0.8


def test_info_counts_the_papers_parameters(run):
    assert run("info stsf --json")["parameters"] == 36_847_970


def test_one_bad_file_loses_no_other_mask_and_stems_do_not_collide(run):
    digits = spilift.load("digits")
    for name, index in (("a/x.npy", 0), ("b/X.txt", 1), ("x-2.csv", 0)):
        run(f"simulate digits --out {name}", DIGIT_FILES[index])
    run("simulate digits --out two.npz", *DIGIT_FILES)
    Path("bad.txt").write_text("no numbers")
    records = run("predict digits a/x.npy bad.txt b/X.txt x-2.csv two.npz --out m --json", status=2)
    assert "bad.txt" in records.pop(1)["error"]
    expected = {"x": 0, "X-3": 1, "x-2": 0, "two_0": 0, "two_1": 1}
    assert [Path(record["mask"]).stem for record in records] == list(expected)
    for stem, index in expected.items():
        direct = digits.predict(digits.acquisition.measure(digit(index)))
        assert iou(picture(f"m/{stem}.png"), direct) > 0.999


def test_inspect_saves_a_profile_that_predict_and_reconstruct_use(run):
    image = digit().reshape(64, 2, 64, 2).mean((1, 3))
    np.savetxt(
        "$_$.txt", frame_levels(Acquisition.named("zigzag", 64), np.fliplr(image), drift=0.2)
    )
    found = run("inspect $_$.txt --flip horizontal --picture p.png --save-profile b.toml --json")
    assert (found["paired"], found["patterns"], found["size"]) == (True, "zigzag", 64)
    assert picture("p.png").shape[1] > 1000
    assert "light fell by 20%" in run("inspect $_$.txt")

    (guessed,) = run("predict --out m --json", RADIAL, "$_$.txt")
    assert "--patterns zigzag --size 64" in guessed["notes"][-1]
    run("predict --profile b.toml --out m", RADIAL, "$_$.txt")
    assert iou(picture("m/$_$.png"), digit() > 0.1) > 0.75
    for method in ("backprojection", "admm"):
        run(f"reconstruct $_$.txt --profile b.toml --out r.png --method {method}")
        assert np.corrcoef(picture("r.png").ravel(), image.ravel())[0, 1] > 0.999


def test_patterns_reports_its_manifest(run):
    manifest = run("patterns shapes --out f --measurements 16 --dmd 1920x1080 --json")
    assert (manifest["frames"], manifest["scale"], manifest["left"]) == (32, 8, 448)
    assert len(list(Path("f").glob("*.png"))) == 32


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict nothing c.npy", "no model 'nothing'"),
        ("predict digits c.npy", "no such file"),
        ("predict digits .", "is a folder"),
        (f"predict digits '{DIGIT_FILES[0]}'", "spilift simulate"),
        ("predict digits c.npy --turn 45", "multiple of 90"),
        ("train nowhere --out run", "neither a folder"),
        ("train shapes --out run --patterns spiral", "neither a fixed order"),
        ("train shapes --out run --train-snr loud", "train_snr"),
        ("train shapes --out run --device tpu", "no 'tpu' device"),
        ("evaluate digits shapes --measurements 600", "reads 16 to 512"),
        ("evaluate digits shapes --faults drift=30", "drift must lie"),
        ("simulate digits c.png --out c.npy", "c.png"),
        ("inspect '\x1b[2Jc.txt'", "\\x1b[2Jc.txt"),
    ],
)
def test_bad_input_exits_2_with_one_message(run, line, message):
    error = run(line, status=2)
    assert message in error
    assert error.count("\n") == 1
    assert not list(Path().iterdir())


def without_extras(*arguments, cwd):
    hidden = ["torch", "lightning_fabric", "onnx", "cv2", "nptdms"]
    program = f"import sys; sys.modules.update(dict.fromkeys({hidden})); import spilift.__main__"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def test_the_demo_needs_no_extra_and_training_names_its_own(tmp_path):
    demo = without_extras("demo", cwd=tmp_path)
    assert demo.returncode == 0, demo.stderr
    assert demo.stdout.splitlines()[-1].endswith("demo.png")
    mask = picture(tmp_path / "spilift-demo" / "digit-2-mask.png")
    assert iou(mask, digit() > 0.1) > 0.75
    training = without_extras("train", "shapes", "--out", "run", cwd=tmp_path)
    assert training.returncode == 2
    assert '".[train]"' in training.stderr


def test_own_folders_win_over_the_names_that_they_share(run):
    write_folder(Path("mnist"), 10)
    run("train mnist --out digits --size 32 --measurements 16 --steps 1")
    assert run("info digits --json")["acquisition"]["size"] == [32, 32]
    assert run("evaluate digits mnist --split all --json")["samples"] == 10


def test_bad_captures_among_many_keep_their_places(run, shapes):
    readings = shapes.acquisition.measure(np.stack([disc(seed, 128)[0] for seed in range(70)]))
    expected = shapes.predict(readings)
    readings[[0, 33, 69]] = np.nan
    spilift.save_capture("c.npy", readings, shapes.acquisition)
    records = run("predict shapes c.npy --json", status=2)
    assert [index for index, record in enumerate(records) if record["error"]] == [0, 33, 69]
    for index in (1, 32, 34, 68):
        assert iou(picture(f"masks/c_{index:02}.png"), expected[index]) > 0.999
