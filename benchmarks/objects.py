"""How well objects are placed and followed, on simulated discs at 20 dB.

python benchmarks/objects.py [MODEL] [--seed N]

The truth is where each disc was drawn. A miss counts as a failure, and is never left out.
"""

import argparse

import numpy as np

import spilift
from spilift.runtime.objects import SceneObject, find_objects
from spilift.runtime.tracks import Tracker

SNR_DB = 20
DISCS = 500
CAPTURES = 1000
ROUNDS = 5


def draw(size: tuple[int, int], centres: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Bright discs with edges one pixel soft, at centres x + iy, on a dark ground."""
    y, x = np.mgrid[: size[0], : size[1]]
    beyond = np.abs(x + 1j * y - centres[:, None, None]) - radii[:, None, None]
    return (0.05 + 0.8 * np.clip(0.5 - beyond.min(axis=0), 0, 1)).astype(np.float32)


def objects_in(model, scenes, count, rng) -> list[list[SceneObject]]:
    readings = spilift.simulate(
        model.acquisition.first(count), np.stack(scenes), snr=SNR_DB, seed=rng
    )
    return [find_objects(mask) for mask in model.predict(readings)]


def centroid_errors(model, count: int, rng: np.random.Generator) -> np.ndarray:
    """Of the largest object, for a disc 24 pixels wide anywhere wholly in the field."""
    size = model.acquisition.size
    centres = rng.uniform(12, size[1] - 13, DISCS) + 1j * rng.uniform(12, size[0] - 13, DISCS)
    scenes = [draw(size, np.array([centre]), np.array([12.0])) for centre in centres]
    return np.array(
        [
            abs(complex(found[0].x, found[0].y) - centre) if found else np.inf
            for found, centre in zip(objects_in(model, scenes, count, rng), centres, strict=True)
        ]
    )


def bouncing(size, radii: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(CAPTURES, 2) centres of two discs that go straight, and bounce off the field's edges.

    They often bounce while they overlap, which is the hard case.
    """
    velocity = rng.uniform(1, 3, 2) * np.exp(2j * np.pi * rng.random(2))
    time, axes = np.arange(CAPTURES)[:, None], []
    for length, speed in ((size[1], velocity.real), (size[0], velocity.imag)):
        room = length - 1 - 2 * radii
        travelled = rng.uniform(0, 2 * room) + speed * time
        axes.append(radii + np.abs(travelled % (2 * room) - room))
    return axes[0] + 1j * axes[1]


def aimed(size, radii: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same for discs that meet near the middle again and again, on new headings each time."""
    middle, reach = complex(size[1] - 1, size[0] - 1) / 2, min(size) / 2 - radii.max() - 5
    here, path = middle + reach * np.array([1, 1j]), []
    while len(path) < CAPTURES:
        there = middle - (here - middle) * np.exp(1j * rng.uniform(-0.2, 0.2, 2))
        path += list(np.linspace(here, there, rng.integers(30, 90), endpoint=False))
        # One disc then walks round the rim, to meet the other at 60 to 180 degrees.
        now = np.angle((there[1] - middle) / (there[0] - middle)) % (2 * np.pi)
        turns = np.linspace(0, rng.uniform(np.pi / 3, 5 * np.pi / 3) - now, 20)
        walk = [middle + (there - middle) * np.exp([0, 1j * turn]) for turn in turns]
        path, here = path + walk[:-1], walk[-1]
    return np.array(path[:CAPTURES])


def crossings_kept(model, count, motion, radii, rng) -> list[bool]:
    """For each time that the discs overlap: whether both come out with the ids that they had."""
    size = model.acquisition.size
    path, tracker = motion(size, radii, rng), Tracker()
    seen = objects_in(model, [draw(size, centres, radii) for centres in path], count, rng)
    kept, before, overlapped = [], None, False
    for centres, objects in zip(path, map(tracker.update, seen), strict=True):
        gap = abs(centres[0] - centres[1]) - radii.sum()
        overlapped |= gap < 0
        if gap < radii.min():
            continue
        ids = [
            track_at(centre, radius, objects) for centre, radius in zip(centres, radii, strict=True)
        ]
        if overlapped and before is not None:
            kept.append(ids == before and None not in ids and ids[0] != ids[1])
        before, overlapped = ids, False
    return kept


def track_at(centre: complex, radius: float, objects: list[SceneObject]) -> int | None:
    return next((o.track for o in objects if abs(complex(o.x, o.y) - centre) < radius), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="shapes")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    model, rng = spilift.load(arguments.model), np.random.default_rng(arguments.seed)
    for count in (512, 16):
        errors = centroid_errors(model, count, rng)
        print(
            f"Centroid from {count} patterns, in pixels: mean error {errors.mean():.2f}, median "
            f"{np.median(errors):.2f}, 95th percentile {np.sort(errors)[int(0.95 * DISCS)]:.2f}; "
            f"{np.isinf(errors).sum()} of {DISCS} discs missed"
        )
    for motion in (aimed, bouncing):
        for radii in ((12, 12), (12, 8)):
            kept = [
                one
                for _ in range(ROUNDS)
                for one in crossings_kept(model, 512, motion, np.array(radii, float), rng)
            ]
            print(
                f"{motion.__name__.capitalize()} discs of radii {radii}, {ROUNDS} x {CAPTURES} "
                f"captures: ids kept in {sum(kept)} of {len(kept)} crossings ({np.mean(kept):.0%})"
            )


if __name__ == "__main__":
    main()
