import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from misaligned import Misaligned, write_recordings
from PIL import Image
from scipy import ndimage
from sklearn.linear_model import RidgeCV
from support import RELEASED, iou, scene, write_folder

import spilift
from spilift import Acquisition, SpiliftError
from spilift.cli import main
from spilift.networks.registered import Registration
from spilift.optics.resampling import resampled
from spilift.runtime.labelling import write_pictures
from spilift.training import loop, make_recipe, train_recipe
from spilift.training.bench_fit import SEEN, fit_bench
from spilift.training.presets import network_for
from spilift.training.starting import Start
from spilift.training.unknown import fit_regression

SHOWN = Acquisition.named("zigzag", 32, 160)
ASKEW = Misaligned(right=4, down=-3, degrees=95, scale=0.9, defocus=1, beam=0.8)
STATED = 'patterns = "zigzag"\nsize = 32\n'


def scenes_and_masks(count, first=0, side=32):
    scenes = np.stack([scene(seed, side) for seed in range(first, first + count)])
    return scenes, 255 * (scenes > 0.3).astype(np.uint8)


def recorded(root, count, first=0, bench=ASKEW, shown=SHOWN):
    scenes, masks = scenes_and_masks(count, first)
    write_recordings(root, bench.record(shown.matrix(), scenes, first), masks)
    (root / "bench.toml").write_text(STATED)
    return root


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    root, (scenes, masks) = tmp_path_factory.mktemp("start"), scenes_and_masks(80, 500)
    np.savez(root / "scenes.npz", images=(255 * scenes).astype(np.uint8), masks=masks)
    settings = {"size": 32, "patterns": "zigzag", "measurements": 160, "width": 0.5}
    spilift.train(root / "scenes.npz", root / "run", steps=60, other_patterns=0, **settings)
    return str(root / "run")


@pytest.mark.parametrize(
    ("bench", "patterns", "is_dark"),
    [
        (Misaligned(6, -4, 7, 1.1, defocus=2, beam=0.6), ("zigzag", 64, 300), False),
        (Misaligned(-3, 5, -110, 0.8, mirrored=True), ("fourier", 64, 300), True),
    ],
)
def test_the_fit_finds_what_another_simulator_did(bench, patterns, is_dark):
    shown, (scenes, _) = Acquisition.named(*patterns), scenes_and_masks(16, side=64)
    readings = bench.record(shown.matrix(), 1 - 0.8 * scenes if is_dark else scenes)
    fitted = fit_bench(shown, readings, resampled(torch.tensor(scenes[:, None]).float(), SEEN))
    found = fitted.summary((64, 64), shown.size)
    assert (found["shift_right"], found["shift_down"]) == pytest.approx(
        (bench.right, bench.down), abs=0.3
    )
    assert found["turn_degrees"] == pytest.approx(bench.degrees, abs=0.7)
    assert (found["scale"], found["shear"]) == pytest.approx((bench.scale, 0), abs=0.02)
    assert found["mirrored"] == bench.mirrored
    assert (found["dimmest_light"] < 0.6) == (bench.beam < 1)
    assert found["explained"] > 0.97
    assert (fitted.tones[0] < 0) == is_dark


def test_masks_of_other_scenes_explain_little():
    (scenes, _), (others, _) = scenes_and_masks(16, side=64), scenes_and_masks(16, 50, 64)
    shown = Acquisition.named("zigzag", 64, 200)
    readings = Misaligned().record(shown.matrix(), scenes)
    assert fit_bench(shown, readings, torch.tensor(others[:, None]).float()).explained < 0.3


def test_registration_moves_a_picture_as_numpy_does():
    picture = np.random.default_rng(0).random((32, 32), np.float32)
    turn_and_shift = np.array([[0, -1, 0], [1, 0, 2 * 3 / 32], [0, 0, 1]])
    moved = Registration(turn_and_shift, 32)(torch.tensor(picture).flatten()).reshape(32, 32)
    assert np.allclose(moved[:, :-3], np.rot90(picture)[:, 3:], atol=1e-5)


def test_a_model_file_gives_its_network_back(start):
    opened, scenes = Start.open(start), scenes_and_masks(4)[0]
    readings = SHOWN.measure(scenes).astype(np.float32)
    expected = opened.model.predict(readings)
    # The second has a finer grid, and larger masks.
    for shown, least in ((SHOWN, 0.999), (Acquisition.named("zigzag", 64, 800), 0.8)):
        network = network_for(make_recipe("shapes", width=0.5), shown, 2, opened.model._prior)
        opened.copy_into(network, 2)
        padded = np.pad(readings, ((0, 0), (0, shown.measurements - SHOWN.measurements)))
        logits = network.eval().infer(torch.tensor(padded)).detach().numpy()[:, 0]
        assert iou(resampled(logits, (32, 32)), expected) > least


def test_adapting_gives_masks_in_the_users_frame(start, tmp_path):
    data, new = recorded(tmp_path / "data", 20), recorded(tmp_path / "new", 12, first=100)
    model = spilift.train(data, tmp_path / "run", start=start, steps=20, other_patterns=0)
    before, after = (spilift.evaluate(m, new, split="all") for m in (spilift.load(start), model))
    assert after["foreground_miou"] > 0.75 > 0.4 > before["foreground_miou"]
    assert model.card.training["bench"]["turn_degrees"] == pytest.approx(95, abs=2)
    assert spilift.evaluate(model, data)["samples"] == 3

    # The file needs no spilift, and other patterns meet the same frame.
    scenes, masks = scenes_and_masks(4, 200)
    readings = ASKEW.record(SHOWN.matrix(), scenes).astype(np.float32)
    session = onnxruntime.InferenceSession(tmp_path / "run" / "model.onnx")
    assert iou(session.run(["mask"], {"readings": readings})[0], masks) > 0.7
    other = Acquisition.named("cosine", 32, 200)
    assert (
        iou(model.with_patterns(other).predict(ASKEW.record(other.matrix(), scenes)), masks) > 0.7
    )


def test_a_run_that_does_harm_keeps_the_starting_model(start, tmp_path):
    data = write_folder(tmp_path / "scenes", 12)
    spilift.train(data, tmp_path / "run", start=start, steps=3, learning_rate=3)
    kept, first = (Path(run, "model.onnx").read_bytes() for run in (tmp_path / "run", start))
    assert kept == first


def test_a_run_on_captures_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", float("inf"))
    recipe = make_recipe(str(recorded(tmp_path / "data", 8)), steps=2, width=0.25, measurements=32)

    def stop(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_recipe(recipe, tmp_path / "cut", report=stop)
    cut, whole = (train_recipe(recipe, tmp_path / name).parent for name in ("cut", "whole"))
    assert (cut / "weights.safetensors").read_bytes() == (
        whole / "weights.safetensors"
    ).read_bytes()


def test_full_captures_can_be_labelled_and_then_train_a_lower_rate(start, tmp_path):
    whole, scenes = Acquisition.named("natural", 32), scenes_and_masks(12)[0]
    data = write_recordings(tmp_path / "data", Misaligned().record(whole.matrix(), scenes))
    (data / "bench.toml").write_text('patterns = "natural"\nsize = 32\ntranspose = true\n')
    with pytest.raises(SpiliftError, match="spilift pictures"):
        spilift.train(data, tmp_path / "run", steps=1)
    (data / "masks").mkdir()
    for (path, _), seen in zip(write_pictures(data, spilift.load(start)), scenes, strict=True):
        picture = Image.open(path)
        assert np.corrcoef(np.ravel(picture.resize((32, 32))), seen.T.ravel())[0, 1] > 0.98
        picture.point(lambda level: 255 * (level > 90)).save(data / "masks" / path.name)

    settings = {"patterns": "radial", "measurements": 100, "steps": 10, "other_patterns": 0}
    model = spilift.train(data, tmp_path / "run", start=start, **settings)
    scores = spilift.evaluate(model, data, split="all")
    assert scores["measurements"] == 100
    assert min(scores["foreground_miou"], scores["classical"]["foreground_miou"]) > 0.7
    with pytest.raises(SpiliftError, match=r"only 1?[0-9]% of the"):
        spilift.train(data, tmp_path / "other", patterns="cosine", measurements=100, steps=1)


def behind_a_diffuser(count):
    rng, (scenes, masks) = np.random.default_rng(0), scenes_and_masks(count)
    fields = rng.standard_normal((64, 32, 32, 2)).view(complex)[..., 0]
    speckle = np.abs(ndimage.gaussian_filter(fields, (0, 1.5, 1.5))) ** 2
    return Misaligned(snr=25).record(speckle.reshape(64, -1), scenes), masks


def test_unknown_patterns_do_at_least_as_well_as_cross_validated_ridge(tmp_path):
    readings, masks = behind_a_diffuser(200)
    for split, part in (("train", slice(100)), ("test", slice(100, None))):
        (tmp_path / "data" / split).mkdir(parents=True)
        np.savetxt(tmp_path / "data" / split / "captures.csv", readings[part], delimiter=",")
        np.save(tmp_path / "data" / split / "masks.npy", masks[part])
    model = spilift.train(tmp_path / "data", tmp_path / "run", patterns="unknown", size=32)
    ridge = RidgeCV(np.geomspace(1e-6, 10, 30)).fit(
        readings[:100], masks[:100].reshape(100, -1) / 255
    )
    plain = iou(ridge.predict(readings[100:]).reshape(-1, 32, 32) > 0.5, masks[100:])
    scores = spilift.evaluate(model, tmp_path / "data")
    assert scores["foreground_miou"] > plain > scores["constant_mask"]["foreground_miou"]
    assert scores["foreground_miou"] == pytest.approx(
        model.card.scores["foreground_miou"], abs=0.05
    )
    assert iou(model.predict(readings[100:]), masks[100:]) == pytest.approx(
        scores["foreground_miou"]
    )
    np.save(tmp_path / "new.npy", readings[100:])
    from_file = [one.mask for one in spilift.segment_file(model, tmp_path / "new.npy")]
    assert iou(np.stack(from_file), model.predict(readings[100:])) > 0.999
    np.save(tmp_path / "short.npy", readings[100, :60])
    with pytest.raises(SpiliftError, match="holds 60 readings"):
        spilift.segment_file(model, tmp_path / "short.npy")
    with pytest.raises(SpiliftError, match="patterns are unknown"):
        spilift.evaluate(model, write_folder(tmp_path / "scenes", 4))


def test_unknown_patterns_tell_classes_apart_and_ignore_a_stuck_reading():
    readings, masks = behind_a_diffuser(120)
    readings[:, 5], ids = 1.0, (masks // 255) * np.where(np.arange(32) < 16, 1, 2).astype(np.uint8)
    regression, _ = fit_regression(torch.tensor(readings[:100]), ids[:100], 3)
    found = regression(torch.tensor(readings[100:]).float()).argmax(dim=1).numpy()
    assert min(iou(found == index, ids[100:] == index) for index in (1, 2)) > 0.4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": str(RELEASED / "digits.onnx")}, "today's default system"),
        ({"start": "shapes", "patterns": "unknown"}, "Drop --from"),
        ({"size": 64}, "Drop --size"),
        ({"fit": "pad"}, "Drop --fit"),
        ({}, "Record at least 12"),
    ],
)
def test_what_cannot_be_trained_is_explained(tmp_path, settings, message):
    with pytest.raises(SpiliftError, match=message):
        spilift.train(recorded(tmp_path / "data", 4), tmp_path / "run", steps=1, **settings)
    assert not (tmp_path / "run").exists()


def test_the_guides_commands_run(start, tmp_path, monkeypatch, capsys):
    guide = (Path(__file__).parents[2] / "docs" / "your-bench.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    recorded(Path("my-bench"), 12, shown=Acquisition.named("zigzag", 32, 256))
    shutil.copy("my-bench/captures/s0.txt", "new.txt")
    for line in re.findall(r"^\$ spilift (.*)", guide, re.MULTILINE):
        words = [start if word in ("digits", "shapes") else word for word in shlex.split(line)]
        if words[0] == "pictures":
            words += ["--model", start]
        if words[0] == "train":
            words += ["--steps", "1", "--json"]
        with pytest.raises(SystemExit) as stop:
            main(words)
        out, err = capsys.readouterr()
        assert stop.value.code == 0, (words, err)
        assert words[0] != "train" or Path(json.loads(out)["model"]).is_file()
