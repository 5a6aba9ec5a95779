"""Draw docs/concepts.png from generated scenes: `python docs/concepts_figure.py`."""

from pathlib import Path

import numpy as np

from spilift.optics import Acquisition, back_project
from spilift.pictures import figure

SIZE, COUNT = 128, 512
SHOWN_PATTERNS = (0, 1, 2, 100, 400)


def disc(row: int) -> np.ndarray:
    y, x = np.mgrid[:SIZE, :SIZE]
    return (np.hypot(y - row, x - 48) < 20).astype(float)


def tile(axes, picture: np.ndarray, title: str) -> None:
    axes.imshow(picture.reshape(SIZE, SIZE), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=9)


def main() -> None:
    natural, radial = (Acquisition.named(order, SIZE, COUNT) for order in ("natural", "radial"))
    with figure(Path(__file__).with_name("concepts.png"), 8, 7) as drawn:
        upper, lower = drawn.subfigures(2, 1, height_ratios=[1, 2.4])
        upper.suptitle("a. Radial Hadamard patterns, from coarse to fine", x=0.01, ha="left")
        patterns = radial.matrix() > 0
        for axes, index in zip(upper.subplots(1, 5), SHOWN_PATTERNS, strict=True):
            tile(axes, patterns[index], f"Pattern {index + 1}" if index else "Pattern 1: DC")

        lower.suptitle("b. One disc at two heights, under 512 patterns", x=0.01, ha="left")
        for row, scene in zip(lower.subplots(2, 4), (disc(32), disc(96)), strict=True):
            tile(row[0], scene, "Scene")
            readings = natural.measure(scene)
            row[1].plot(readings / readings[0], linewidth=0.7)
            row[1].set_title("Natural: readings over DC", fontsize=9)
            row[1].set(box_aspect=1, xticks=[0, COUNT], yticks=[-1, 0, 1])
            for axes, shown in zip(row[2:], (natural, radial), strict=True):
                picture = back_project(shown, shown.measure(scene))
                tile(axes, picture, f"{shown.order.capitalize()}: back-projection")


if __name__ == "__main__":
    main()
