"""The notebooks of docs/examples: every cell runs, and the stored outputs are fit to show."""

import base64
import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import spilift

EXAMPLES = Path(__file__).parents[1] / "docs" / "examples"
NAMES = ["lab-file", "own-folder", "own-lift"]


def code_cells(name):
    cells = json.loads((EXAMPLES / f"{name}.ipynb").read_text("utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a notebook with `budget` over the settings of its trainings, and gives its variables."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    train = spilift.train

    def run(name, **budget):
        monkeypatch.setattr(spilift, "train", lambda *args, **own: train(*args, **own | budget))
        variables = {"__name__": "__main__"}
        for cell in code_cells(name):
            exec("".join(cell["source"]), variables)
        return variables

    yield run
    plt.close("all")


def test_the_lab_file_gives_the_mask_of_its_scene(run):
    seen = run("lab-file")
    found, result, true_iou = seen["found"], seen["result"], seen["true_iou"]
    assert (found["layout"], found["patterns"]) == ("interleaved", "zigzag")
    assert {problem["kind"] for problem in found["problems"]} == {"drift", "dropout"}
    assert result.used == 1024 - 4
    assert true_iou(result.mask) > 0.9 > 0.5 > true_iou(seen["as_recorded"].mask)
    assert result.expected_iou == pytest.approx(true_iou(result.mask), abs=0.1)
    assert len(result.prediction.objects) == 2
    assert "zigzag" in seen["refusal"]


def test_the_folder_gives_a_model_that_beats_a_constant_mask(run):
    seen = run("own-folder", steps=30, width=0.5)
    assert seen["model"].classes == ["background", "washer", "pin"]
    clean = seen["clean"]
    assert clean["foreground_miou"] > 2 * clean["constant_mask"]["foreground_miou"]


def test_the_two_networks_differ_only_in_their_lift(run):
    seen = run("own-lift", steps=2, width=1 / 32)
    theirs, ours = (model.card for model in seen["models"].values())
    assert [key for key in ours.recipe if ours.recipe[key] != theirs.recipe[key]] == ["lift"]
    assert ours.recipe["lift"].endswith(":WeightedMean")
    assert ours.parameters < theirs.parameters
    assert len(seen["gains"]) == seen["clean"]["samples"]
    assert np.isfinite(seen["spread"])


@pytest.mark.parametrize("name", NAMES)
def test_stored_outputs_come_from_one_clean_run(name):
    cells = code_cells(name)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    texts = ["".join(output["text"]) for output in outputs if output.get("name") == "stdout"]
    pictures = [output for output in outputs if "image/png" in output.get("data", {})]
    assert pictures
    assert len(texts) + len(pictures) == len(outputs), "It holds a warning, an error or a repr."
    assert not re.search(r"/\w+/|\w:\\", "".join(texts)), "It holds a path."


def test_the_figure_of_the_readme_is_that_of_the_first_example():
    (cell,) = [
        cell for cell in code_cells("lab-file") if "readme" in cell["metadata"].get("tags", [])
    ]
    stored = base64.b64decode("".join(cell["outputs"][-1]["data"]["image/png"]))
    assert stored == (EXAMPLES.parent / "readings-to-mask.png").read_bytes()
