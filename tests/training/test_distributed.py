import json
import subprocess
import sys

import pytest
from safetensors.torch import load_file

import spilift
from spilift.training import make_recipe, train_recipe

SMALL = {"size": 32, "measurements": 64, "width": 0.5, "batch": 8, "steps": 10}


def test_two_processes_train_as_one_does(folder, tmp_path):
    # A low rate, since an optimizer that evens out its steps also enlarges rounding errors.
    settings = SMALL | {"patterns": "learned", "learning_rate": 1e-4}
    (tmp_path / "recipe.json").write_text(json.dumps(settings))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    options = ["--recipe", tmp_path / "recipe.json", "--out", tmp_path / "two", "--json"]
    options += ["--device", "cpu", "--precision", "float32"]
    done = subprocess.run(
        [*torchrun, "-m", "spilift", "train", folder, *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["training"]["processes"] == 2

    for name, changes in (("one", {}), ("start", {"learning_rate": 1e-12})):
        recipe = make_recipe(str(folder), **settings | changes)
        train_recipe(recipe, tmp_path / name, device="cpu", precision="float32")
    one, two = (
        [record["loss"] for record in json.loads((tmp_path / name / "history.json").read_text())]
        for name in ("one", "two")
    )
    assert two == pytest.approx(one, rel=1e-3)
    one, two, start = (
        load_file(tmp_path / name / "weights.safetensors") for name in ("one", "two", "start")
    )
    for name in ("lift.pictures.0.weight", "decoder.logits.weight", "patterns.shades"):
        assert (two[name] - one[name]).norm() < 0.05 * (start[name] - one[name]).norm()
    assert spilift.load(tmp_path / "two").acquisition.order == "learned"
