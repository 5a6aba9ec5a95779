import numpy as np
import pytest
from PIL import Image
from support import disc, write_folder

import spilift
from spilift import SpiliftError
from spilift.datasets.label_tables import read_table
from spilift.training import make_recipe
from spilift.training.presets import labelled_dataset_for

SCENES = ["images/0.png", "images/1.png", "images/é 2.png"]
WANTED = dict(zip(SCENES, ["1", "0", "bête, big"], strict=True))


def loaded(root, **settings):
    return labelled_dataset_for(make_recipe(str(root), size=32, **settings))


def labels_of(dataset):
    whole = dataset.all
    return {name: dataset.labels[at] for name, at in zip(whole.names, whole.labels, strict=True)}


def write_scenes(root, folders, count=6):
    for number, folder in enumerate(folders):
        (root / folder).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(disc(100 * number + index)[0]).save(root / folder / f"{index}.png")
    return root


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('file,label\n0.png,1\n1.png,0\né 2.png,"bête, big"\n', "utf-8"),
        ('0,1\n1,0\n\né 2,"bête, big"\ngone,1', "utf-8"),
        ("Label;File;\r\n1;0.PNG;\r\n0;1.png;\r\nbête, big;e\u0301 2.png;\r\n;;\r\n", "utf-8-sig"),
        ("id\tday\tclass\n0\tmon\t1\n1\tmon\t0\né 2\ttue\tbête, big\n", "utf-16"),
        ('C:\\d\\images\\0.png, 1\n./images/1.png, 0\nimages\\é 2.png, "bête, big"', "utf-8"),
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "labels.csv", SCENES) == WANTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a/x.png,cat\na/x.png,dog", "both 'cat' and 'dog'"),
        (b"x.png,cat", "Give its folder"),
        (b"a/x.png,cat,monday", "which column"),
        ("a/x.png,bête".encode("cp1252"), "UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, content, cause):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(SpiliftError, match=cause):
        read_table(tmp_path / "labels.csv", ["a/x.png", "b/x.png"])


@pytest.mark.parametrize("homes", [[""], ["images"], ["train", "test"], ["images/train"]])
def test_class_folders_need_no_masks(tmp_path, homes):
    folders = [f"{home}/{label}".lstrip("/") for home in homes for label in ("10", "9")]
    dataset = loaded(write_scenes(tmp_path, folders))
    assert dataset.labels == ("9", "10")
    assert labels_of(dataset) == {
        f"{folder}/{index}.png": folder.split("/")[-1] for folder in folders for index in range(6)
    }
    first = dataset.all.names.index(f"{folders[0]}/0.png")
    assert np.array_equal(dataset.all.masks[first], disc(0)[1])


@pytest.mark.parametrize("folders", [["scenes", "gt"], ["raw", "my masks"], ["images"]])
def test_missing_masks_are_not_taken_for_labels(tmp_path, folders):
    with pytest.raises(SpiliftError, match="no masks folder"):
        loaded(write_scenes(tmp_path, folders))


def test_beside_masks_folders_count_only_when_stated(tmp_path):
    for label in ("a", "b"):
        for kind in ("images", "masks"):
            (tmp_path / kind / label).mkdir(parents=True)
        write_folder(tmp_path, 5, 10 * ord(label), f"{label}/s{{}}".format)
    assert loaded(tmp_path).labels == ()
    assert loaded(tmp_path, labels=True).labels == ("a", "b")


def test_a_table_beside_masks_changes_nothing_else(tmp_path):
    plain = loaded(write_folder(tmp_path, 8))
    rows = [f"s{index:03},{'xy'[index % 2]}" for index in range(8)]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    assert labels_of(loaded(tmp_path))["images/s003.png"] == "y"
    assert loaded(tmp_path).checksum() == plain.checksum()
    assert loaded(tmp_path, labels=False).labels == ()

    (tmp_path / "labels.csv").write_text("\n".join(rows[1:]))
    with pytest.raises(SpiliftError, match="no label: images/s000"):
        loaded(tmp_path)
    (tmp_path / "labels.csv").write_text("0,background\n255,disc")
    assert "passed over" in loaded(tmp_path).notes[-1]


def test_labels_that_a_model_lacks_are_refused(tmp_path):
    with pytest.raises(SpiliftError, match="but not cat"):
        spilift.evaluate(spilift.load("digits"), write_scenes(tmp_path, ["3", "cat"]), split="all")


def test_only_the_default_system_learns_labels():
    with pytest.raises(SpiliftError, match="only the default system learns labels"):
        make_recipe("mnist", system="stsf", labels=True)
