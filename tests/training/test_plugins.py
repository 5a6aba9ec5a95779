"""A researcher's own lift or system."""

import json
import re
import subprocess
import sys
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest
from torch import nn

import spilift
from spilift import SpiliftError
from spilift.training import make_recipe

EXAMPLE = (Path(__file__).parents[2] / "docs" / "own-network.md").read_text("utf-8")
SMALL = {"size": 32, "measurements": 64}


def linear(plan):
    shape = plan.outputs, *plan.acquisition.size
    pixels = nn.Linear(plan.acquisition.measurements, shape[0] * shape[1] * shape[2])
    return nn.Sequential(pixels, nn.Unflatten(1, shape))


def test_the_guides_lift_trains_and_its_model_predicts_without_the_source(folder, tmp_path):
    source = tmp_path / "my_file.py"
    source.write_text(re.findall(r"```python\n(.*?)```", EXAMPLE, re.DOTALL)[0])
    spilift.train(folder, tmp_path / "run", lift=f"{source}:MyLift", width=1 / 16, steps=2, **SMALL)
    source.unlink()
    script = (
        "import spilift, sys; model = spilift.load(sys.argv[1]); "
        "print(model.predict(range(64)).shape, 'torch' in sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", script, tmp_path / "run"], text=True)
    assert shown.strip() == "(32, 32) False"


def test_a_plain_module_given_from_python_learns(folder, tmp_path):
    model = spilift.train(folder, tmp_path, system=linear, steps=80, learning_rate=0.1, **SMALL)
    assert spilift.evaluate(model, folder)["foreground_miou"] > 0.7


def test_a_system_is_found_by_its_entry_point(monkeypatch):
    point = EntryPoint("theirs", "torch.nn:Identity", "spilift.systems")
    monkeypatch.setattr("importlib.metadata.entry_points", EntryPoints([point]).select)
    assert make_recipe("mnist", system="theirs").traits.build is nn.Identity


@pytest.mark.parametrize("key", ["lift", "system"])
def test_a_stored_recipe_runs_no_code_unless_the_user_names_it(tmp_path, key):
    source, trace = tmp_path / "code.py", tmp_path / "ran"
    source.write_text(f"open({str(trace)!r}, 'w').close()\nbuild = print")
    (tmp_path / "recipe.json").write_text(json.dumps({key: f"{source}:build"}))
    with pytest.raises(SpiliftError, match=f"add --{key}"):
        make_recipe("mnist", tmp_path / "recipe.json")
    assert not trace.exists()
    make_recipe("mnist", tmp_path / "recipe.json", **{key: f"{source}:build"})
    assert trace.exists()


def test_a_network_of_the_wrong_shape_is_refused_before_the_first_step(folder, tmp_path):
    def transposed(plan):
        return nn.Sequential(nn.Linear(64, 16 * 64), nn.Unflatten(1, (1, 16, 64)))

    with pytest.raises(SpiliftError, match=r"gives \(16, 64\)"):
        spilift.train(folder, tmp_path / "run", system=transposed, steps=10**6, **SMALL)
    assert not (tmp_path / "run").exists()
