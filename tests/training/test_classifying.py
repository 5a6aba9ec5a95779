import numpy as np
import torch
from PIL import Image

import spilift
from spilift.datasets import Split
from spilift.networks.classifier import glimpse
from spilift.training.augmentation import AffineAugmentation
from spilift.training.classifying import label_keeping


def bar(rng, upright):
    image = rng.integers(20, 40, (32, 32)).astype(np.uint8)
    (top, left), length = rng.integers(3, 13, 2), rng.integers(13, 18)
    image[top : top + length, left + 4 : left + 9] = 220
    return image if upright else image.T.copy()


def test_class_folders_train_a_model_that_names_new_scenes(tmp_path):
    rng = np.random.default_rng(0)
    for label in ("lying", "upright"):
        (tmp_path / "bars" / label).mkdir(parents=True)
        for index in range(20):
            image = Image.fromarray(bar(rng, label == "upright"))
            image.save(tmp_path / "bars" / label / f"{index}.png")
    model = spilift.train(tmp_path / "bars", tmp_path / "run", steps=3, size=32, measurements=64)

    scenes = np.stack([bar(rng, index % 2) for index in range(20)]) / 255
    for reader in (model, model.with_patterns(spilift.Acquisition.named("fourier", 32, 100))):
        named = reader.assess(reader.acquisition.measure(scenes)).label
        assert named.tolist() == ["lying", "upright"] * 10
    scores = spilift.evaluate(model, tmp_path / "bars", split="all")
    assert scores["labels"]["confusion"] == {"lying": [20, 0], "upright": [0, 20]}
    assert "foreground_miou" not in scores


def test_no_flip_turns_one_label_into_another():
    rng = np.random.default_rng(0)
    images = np.stack([bar(rng, True) for _ in range(200)])
    images[:, :, 16:] = images[:, :, :16] // 8
    images[1::2] = images[1::2, :, ::-1]
    split = Split(tuple(map(str, range(200))), images, labels=np.arange(200) % 2)
    assert AffineAugmentation.suited_to(split).mirror
    assert not label_keeping("affine", split).mirror


def test_a_glimpse_follows_its_object():
    pictures = torch.zeros(2, 32, 32)
    pictures[0, 6:12, 8:11] = pictures[1, 18:24, 20:23] = 1
    one, other = glimpse(pictures, 32)
    assert one.max() > 0.8
    assert torch.allclose(one, other, atol=1e-3)
