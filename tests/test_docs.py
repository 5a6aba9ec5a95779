import re
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest

from spilift import Profile
from spilift.cli import profile_options

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert names["mask"].shape == (128, 128)


def test_the_profile_the_command_line_and_the_guide_have_the_same_options():
    names = [field.name for field in fields(Profile)]
    assert sorted(names) == sorted(profile_options._OPTIONS)
    guide = (ROOT / "docs" / "bench.md").read_text("utf-8")
    assert all(f"`{name}`" in guide for name in names)
    assert Profile(**tomllib.loads(blocks("docs/bench.md", "toml")[0])).size == 64
