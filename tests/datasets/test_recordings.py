import json

import numpy as np
import pytest
from misaligned import Misaligned, write_recordings
from PIL import Image
from scipy.io import savemat
from skimage.filters import threshold_otsu
from support import disc, iou, scene

import spilift
from spilift import SpiliftError
from spilift.runtime.measured import otsu_threshold


@pytest.fixture(scope="module")
def bench(shapes):
    """Twelve captures under the model's own patterns, and their masks."""
    scenes, masks = map(np.stack, zip(*(disc(seed, 128) for seed in range(12)), strict=True))
    return Misaligned(right=2).record(shapes.acquisition.matrix(), scenes), 255 * masks


def test_captures_are_scored_as_predict_reads_them(shapes, bench, tmp_path):
    readings, masks = bench
    scores = spilift.evaluate(shapes, write_recordings(tmp_path, readings, masks))
    assert (scores["split"], scores["samples"], scores["refused"]) == ("all", 12, 0)
    found = shapes.assess(readings)
    assert scores["foreground_miou"] == pytest.approx(iou(found.mask, masks), abs=0.005)
    assert scores["per_image"]["s10"] == pytest.approx(iou(found.mask[10], masks[10]), abs=0.005)
    assert scores["interval"][0] < scores["foreground_miou"] < scores["interval"][1]
    expected = scores["expected_iou"]["mean_expected"]
    assert expected == pytest.approx(found.expected_iou.mean(), abs=0.01)
    classical = [image > threshold_otsu(image) for image in shapes.acquisition.adjoint(readings)]
    assert scores["classical"]["foreground_miou"] == pytest.approx(
        iou(np.stack(classical), masks), abs=0.01
    )


def test_a_refused_capture_is_a_miss(shapes, bench, tmp_path):
    readings, masks = bench
    masks = masks[:4].copy()
    masks[1] = 0
    write_recordings(tmp_path, readings[:4], masks)
    np.savetxt(tmp_path / "captures" / "s1.txt", np.ones(readings.shape[1]))
    (tmp_path / "captures" / "s2.txt").write_bytes(b"")
    scores = spilift.evaluate(shapes, tmp_path)
    assert scores["refused"] == 2
    assert scores["per_image"]["s1"] == scores["per_image"]["s2"] == 0
    assert scores["foreground_miou"] < masks[[0, 3]].sum() / masks.sum()


@pytest.mark.parametrize("form", ["rows and a stack", "columns and numbered pictures"])
def test_one_file_of_captures_scores_as_a_folder_does(shapes, bench, tmp_path, form):
    readings, masks = bench
    expected = spilift.evaluate(shapes, write_recordings(tmp_path / "files", readings, masks))
    root = tmp_path / "one"
    (root / "masks").mkdir(parents=True)
    if form == "rows and a stack":
        np.save(root / "captures.npy", readings)
        np.save(root / "masks" / "all.npy", masks)
    else:
        savemat(root / "captures.mat", {"volts": readings.T})
        for number, mask in enumerate(masks, 1):
            Image.fromarray(mask).resize((256, 384), 0).save(root / "masks" / f"scene {number}.png")
    found = spilift.evaluate(shapes, root)["per_image"].values()
    assert list(found) == pytest.approx(list(expected["per_image"].values()), abs=0.005)


def test_outlines_beside_the_pictures_are_masks(shapes, tmp_path):
    square = np.pad(np.ones((1, 64, 64), np.uint8), ((0, 0), (21, 43), (37, 27)))
    readings = Misaligned().record(shapes.acquisition.matrix(), square)
    write_recordings(tmp_path, readings, images=255 * square)
    (tmp_path / "bench.toml").write_text(f'patterns = "{shapes.acquisition.order}"\nsize = 128\n')
    shape = {"label": "tile", "shape_type": "rectangle", "points": [[37, 21], [101, 85]]}
    outlines = {"imagePath": "s0.png", "imageHeight": 128, "imageWidth": 128, "shapes": [shape]}
    (tmp_path / "images" / "s0.json").write_text(json.dumps(outlines))
    assert spilift.evaluate(shapes, tmp_path)["foreground_miou"] > 0.85


def test_faults_of_the_folder_are_named(shapes, bench, tmp_path):
    readings, masks = bench
    write_recordings(tmp_path, readings[:3], masks[:2])
    with pytest.raises(SpiliftError, match="s2 has no mask"):
        spilift.evaluate(shapes, tmp_path)
    (tmp_path / "empty.txt").write_text("s2\n")
    assert spilift.evaluate(shapes, tmp_path)["per_image"]["s2"] == 0
    with pytest.raises(SpiliftError, match="Drop --snr"):
        spilift.evaluate(shapes, tmp_path, snr=20)
    (tmp_path / "rig.toml").write_text("period = 0\n")
    with pytest.raises(SpiliftError, match="period"):
        spilift.evaluate(shapes, tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_otsus_threshold_is_scikit_images(seed):
    image = (255 * scene(seed)).astype(np.uint8)
    assert np.array_equal(image > otsu_threshold(image), image > threshold_otsu(image))
