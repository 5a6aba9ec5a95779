import functools
import gzip
import json
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from spilift import SpiliftError
from spilift.datasets import SPLITS, load_dataset, load_for_model, read_scene
from spilift.datasets.downloads import IDX_FILES, download, locate
from spilift.metrics import best_constant_mask, confusion_matrices, pooled_scores


def constant_floor(dataset):
    classes, truth = len(dataset.classes), dataset.test.masks
    constant = np.broadcast_to(best_constant_mask(dataset.train.masks, classes), truth.shape)
    return pooled_scores(confusion_matrices(truth, constant, classes).sum(axis=0))[
        "foreground_miou"
    ]


def test_wbc_is_the_papers(real_data):
    dataset, expected = load_dataset("wbc"), json.loads((real_data / "splits.json").read_text())
    for split in SPLITS:
        assert sorted(getattr(dataset, split).names) == sorted(expected["wbc"][split])
    assert set(np.unique(dataset.test.masks)) == {0, 1, 2}
    assert constant_floor(dataset) > 0.446


def test_carvana_is_the_papers(real_data):
    dataset, expected = load_dataset("carvana"), json.loads((real_data / "splits.json").read_text())
    for split, count in zip(SPLITS, (4064, 512, 512), strict=True):
        names = getattr(dataset, split).names
        assert len(names) == count
        assert {Path(name).stem.split("_")[0] for name in names} == set(expected["carvana"][split])
    assert constant_floor(dataset) == pytest.approx(0.606, abs=0.005)


def test_kaggles_full_size_files_give_the_prepared_ones(real_data):
    for image in (real_data / "carvana-full-size").glob("*.jpg"):
        prepared = np.asarray(Image.open(real_data / "carvana" / "train" / f"{image.stem}.png"))
        assert np.abs(read_scene(image, 128).astype(int) - prepared).max() <= 1


def test_mnist_is_the_papers(real_data):
    dataset = load_dataset("mnist")
    assert [len(getattr(dataset, split)) for split in SPLITS] == [5000, 1000, 2000]
    assert dataset.test.names[8] == "40"
    assert dataset.test.masks[8].mean() == pytest.approx(0.061, abs=0.001)
    assert constant_floor(dataset) == pytest.approx(0.469, abs=0.005)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    served = tmp_path / "served"
    served.mkdir()
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("SPILIFT_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("SPILIFT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SPILIFT_DATA", raising=False)
        yield served
        server.shutdown()


def test_absent_mnist_is_downloaded_once(real_data, mirror, tmp_path):
    (mirror / "mnist").symlink_to((real_data / "mnist").resolve())
    assert locate("mnist") == tmp_path / "cache" / "mnist"
    (mirror / "mnist").unlink()
    fetched = locate("mnist") / IDX_FILES[1]
    assert fetched.read_bytes() == (real_data / "mnist" / IDX_FILES[1]).read_bytes()


def test_fashion_mnist_passes_its_checksum(mirror, tmp_path):
    debian = Path("/usr/share/datasets/fashion-mnist")
    if not debian.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    (mirror / "fashion-mnist").symlink_to(debian)
    assert {path.name for path in download("fashion-mnist", tmp_path / "f").iterdir()} == {
        *IDX_FILES
    }


def test_absent_wbc_is_unpacked_from_its_archive(real_data, mirror):
    (mirror / "wbc").mkdir()
    with zipfile.ZipFile(mirror / "wbc" / "HEAD.zip", "w") as archive:
        for path in (real_data / "wbc").glob("*/*"):
            archive.write(path, f"segmentation_WBC-abc/{path.parent.name}/{path.name}")
        archive.writestr("segmentation_WBC-abc/../escape.txt", "")
    folder = locate("wbc")
    assert len(list(folder.parent.rglob("*.*"))) == 800


def test_a_wrong_or_missing_download_leaves_nothing(mirror, tmp_path):
    with pytest.raises(SpiliftError, match=r"Cannot download mnist.*404"):
        locate("mnist")
    (mirror / "mnist").mkdir()
    for name in IDX_FILES:
        (mirror / "mnist" / name).write_bytes(gzip.compress(b"other digits"))
    with pytest.raises(SpiliftError, match="wrong checksum"):
        locate("mnist")
    assert not list((tmp_path / "cache").glob("*"))


def test_carvana_is_never_downloaded(mirror):
    with pytest.raises(SpiliftError, match="Kaggle"):
        load_dataset("carvana")


def test_wbc_in_plain_grey_needs_no_opencv(real_data, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    dataset = load_dataset("wbc", (24, 32), grey="luma")
    photo = Image.open(real_data / "wbc" / dataset.test.names[0]).convert("L")
    assert dataset.grey == "luma"
    np.testing.assert_array_equal(dataset.test.images[0], photo.resize((32, 24), Image.LANCZOS))
    classes = "background", "level 255", "level 128"
    swapped = load_for_model("wbc", (24, 32), classes, "luma")
    np.testing.assert_array_equal(swapped.test.masks, np.uint8([0, 2, 1])[dataset.test.masks])
