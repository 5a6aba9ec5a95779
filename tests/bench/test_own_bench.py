import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import iou

from spilift import Feed, open_bench

GUIDE = (Path(__file__).parents[2] / "docs" / "hardware.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "options"), [("mine", {"samples": "6"}), ("mine+mine", {"sample_rate": "2e4"})]
)
def test_the_guides_own_bench_and_parts_plug_in(tmp_path, monkeypatch, shapes, name, options):
    (tmp_path / "my_bench.py").write_text("".join(re.findall(r"(?s)```python\n(.*?)```", GUIDE)))
    groups = tomllib.loads(re.search(r"(?s)```toml\n(.*?)```", GUIDE)[1])["project"]["entry-points"]
    (info := tmp_path / "my_bench-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: my-bench\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "".join(f"[{group}]\nmine = {points['mine']}\n" for group, points in groups.items())
    )
    monkeypatch.syspath_prepend(tmp_path)
    with Feed(shapes, open_bench(name, **options), 64, count=1) as feed:
        (frame,) = feed
    assert iou(frame.result.mask, np.pad(np.ones((64, 64)), 32)) > 0.85
