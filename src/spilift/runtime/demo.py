"""The whole chain on bundled examples: scene, capture file, mask, picture."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spilift.captures import save_capture
from spilift.datasets import read_scene
from spilift.datasets.dataset import to_unit
from spilift.datasets.shapes import generate_scene
from spilift.pictures import figure, save_png, show
from spilift.runtime.evaluation import simulate
from spilift.runtime.model import BUNDLED_FOLDER, load
from spilift.runtime.segmenting import segment_file

SNR_DB = 20
_SHAPES_SEED = 3


@dataclass(frozen=True)
class Example:
    model: str
    scene: Path
    capture: Path
    mask: Path


def run_demo(folder: Path) -> tuple[list[Example], Path]:
    """Write each example's three files, and one picture of them all."""
    models = {name: load(name) for name in ("digits", "shapes")}
    side = models["digits"].acquisition.side
    digits = sorted(BUNDLED_FOLDER.glob("digit-*.png"))
    scenes = [("digits", path.stem, read_scene(path, side)) for path in digits]
    scenes.append(
        ("shapes", "shapes", generate_scene(side, np.random.default_rng(_SHAPES_SEED))[0])
    )

    examples, picture = [], folder / "demo.png"
    with figure(picture, 8.5, 1.9 * len(scenes)) as drawn:
        grid = drawn.subplots(len(scenes), 3, width_ratios=(1, 2.6, 1))
        for (name, stem, pixels), (left, middle, right) in zip(scenes, grid, strict=True):
            model, scene = models[name], to_unit(pixels)
            files = (folder / f"{stem}{ending}" for ending in ("-scene.png", ".csv", "-mask.png"))
            examples.append(example := Example(name, *files))
            readings = simulate(model.acquisition, scene, snr=SNR_DB)
            save_png(example.scene, scene)
            save_capture(example.capture, readings, model.acquisition)
            mask = segment_file(model, example.capture)[0].mask
            save_png(example.mask, mask)

            show(left, scene)
            middle.plot(readings / readings[0], linewidth=0.6)
            middle.margins(x=0.01)
            show(right, mask)
            left.set_ylabel(f"model: {name}")
        titles = (
            "scene",
            f"readings at {SNR_DB} dB, relative to the first",
            "mask from the readings",
        )
        for axes, title in zip(grid[0], titles, strict=True):
            axes.set_title(title, fontsize=10)
        grid[-1, 1].set_xlabel("pattern")
    return examples, picture
