"""The whole chain on bundled examples: scene, capture file, mask, picture."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spilift.captures.writing import SIMULATION, write_capture
from spilift.datasets import read_scene
from spilift.datasets.dataset import to_unit
from spilift.datasets.shapes import generate_scene
from spilift.files import Outputs
from spilift.optics import simulate
from spilift.pictures import figure, png_bytes, show
from spilift.runtime.loading import BUNDLED_FOLDER, load
from spilift.runtime.segmenting import segment_file

SNR_DB = 20
_SHAPES_SEED = 3
_KIND = "demo"


@dataclass(frozen=True)
class Example:
    model: str
    scene: Path
    capture: Path
    mask: Path


def run_demo(folder: Path, overwrite: bool = False) -> tuple[list[Example], Path]:
    """Write each example's three files, and one picture of them all."""
    models = {name: load(name) for name in ("digits", "shapes")}
    digits = sorted(BUNDLED_FOLDER.glob("digit-*.png"))
    scenes = [
        ("digits", path.stem, read_scene(path, models["digits"].acquisition.size))
        for path in digits
    ]
    side, _ = models["shapes"].acquisition.size
    scenes.append(
        ("shapes", "shapes", generate_scene(side, np.random.default_rng(_SHAPES_SEED))[0])
    )

    examples = [
        Example(name, *(folder / f"{stem}{end}" for end in ("-scene.png", ".csv", "-mask.png")))
        for name, stem, _ in scenes
    ]
    outputs, picture = Outputs(overwrite, digits), folder / "demo.png"
    for example in examples:
        outputs.check(example.scene, _KIND)
        outputs.check(example.capture, SIMULATION)
        outputs.check(example.mask, _KIND)

    with figure(picture, 8.5, 1.9 * len(scenes), outputs, _KIND) as drawn:
        grid = drawn.subplots(len(scenes), 3, width_ratios=(1, 2.6, 1))
        for example, (name, _, pixels), row in zip(examples, scenes, grid, strict=True):
            model, scene = models[name], to_unit(pixels)
            readings = simulate(model.acquisition, scene, snr=SNR_DB)
            outputs.write(example.scene, _KIND, png_bytes(scene))
            write_capture(example.capture, readings, model.acquisition, outputs, SIMULATION)
            mask = segment_file(model, example.capture)[0].mask
            outputs.write(example.mask, _KIND, png_bytes(mask))

            left, middle, right = row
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
