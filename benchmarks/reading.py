"""How often the reader misreads or refuses valid files, over a seeded sweep of kinds of file.

python benchmarks/reading.py [--files 5000] [--seed 4] [--patterns] [--list]

Each file is read bare, and with every option stated. The thresholds were set on seeds 0 to 3.
No model runs, so the model's judgement of whether readings look like a scene plays no part.
"""

import argparse
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from spilift import Acquisition, Profile, SpiliftError
from spilift.captures import open_captures
from spilift.optics import FIXED_ORDERS
from spilift.optics.patterns.hadamard import hadamard_rows

SCENES = ("blobs", "tiny", "corner", "symmetric", "grating", "nearly empty", "dark on bright")
COUNTS = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
LAYOUTS = ("differences", "interleaved", "blocks", "positive")
SNRS = (None, 40, 30, 20, 10)
SHAPES = {
    "one": 0.34,
    "with time": 0.08,
    "with index": 0.08,
    "rows": 0.1,
    "columns": 0.1,
    "in a row": 0.1,
    "trace": 0.1,
    "trace with synch": 0.1,
}
MODEL = Acquisition.named("zigzag", 128, 2048)
TOLERANCE = 0.1
"""A capture is wrong if its error exceeds the plain decoding's by this share of the signal."""


@dataclass(frozen=True)
class Case:
    scene: str
    order: str
    side: int
    count: int
    layout: str
    snr: int | None
    shape: str
    is_ac_coupled: bool
    dark: float
    fade: float


@dataclass(frozen=True)
class Written:
    array: np.ndarray
    stated: Profile
    truths: np.ndarray
    """(captures, M) noise-free differences."""
    plain: np.ndarray
    """The same from the frames' true levels, with the true layout and nothing corrected."""


def draw_case(rng: np.random.Generator) -> Case:
    def pick(options, weights=None):
        return options[rng.choice(len(options), p=weights)]

    count, layout = pick(COUNTS), pick(LAYOUTS)
    has_levels = layout != "differences"
    return Case(
        scene=pick(SCENES),
        order=pick(list(FIXED_ORDERS)),
        side=pick([side for side in (32, 64, 128) if side**2 >= count]),
        count=count,
        layout=layout,
        snr=pick(SNRS),
        shape=pick(list(SHAPES), list(SHAPES.values())),
        is_ac_coupled=layout == "interleaved" and rng.random() < 0.25,
        dark=pick([0, 0.03]) if has_levels else 0,
        fade=pick([0, 0, 0.1, 0.3]) if has_levels else 0,
    )


def draw_scene(kind: str, side: int, rng: np.random.Generator) -> np.ndarray:
    y, x = (np.mgrid[:side, :side] + 0.5) / side

    def ellipse(cy, cx, ry, rx):
        return np.clip(8 * (1 - np.hypot((y - cy) / ry, (x - cx) / rx)), 0, 1)

    def blobs():
        shapes = rng.uniform([0.2, 0.2, 0.06, 0.06, 0.6], [0.8, 0.8, 0.22, 0.22, 1], (3, 5))
        return np.max([ink * ellipse(*place) for *place, ink in shapes], axis=0)

    ground = rng.choice([0, 0.02, 0.1])
    if kind == "blobs":
        return ground + blobs()
    if kind == "dark on bright":
        return 1 - 0.9 * blobs()
    if kind == "tiny":
        return ground / 10 + ellipse(*rng.uniform(0.1, 0.9, 2), *rng.uniform(0.025, 0.05, 2))
    if kind == "corner":
        reach = rng.uniform(0.05, 0.15, 2)
        centre = np.where(rng.random(2) < 0.5, reach, 1 - reach)
        return ground / 10 + ellipse(*centre, *reach)
    if kind == "symmetric":
        return ground + ellipse(0.5, 0.5, *rng.uniform(0.1, 0.4, 2))
    if kind == "grating":
        angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
        phase = rng.uniform(2, 8) * (y * np.sin(angle) + x * np.cos(angle)) + rng.random()
        return ground + (phase % 1 < 0.5)
    vignette = 1 - rng.uniform(0.1, 0.4) * ((y - rng.uniform(0.4, 0.6)) ** 2 + (x - 0.45) ** 2)
    return vignette + 0.3 * ellipse(*rng.uniform(0.2, 0.8, 2), 0.06, 0.06)


@cache
def patterns_of(order: str, side: int, count: int) -> Acquisition:
    return Acquisition.named(order, side, count)


def frames_of(case: Case, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The detector's levels for (M,) true differences."""
    on, off = (truth[0] + truth) / 2, (truth[0] - truth) / 2
    levels, gain = {
        "differences": (truth, 1),
        "interleaved": (np.stack([on, off], axis=1).ravel(), 2**0.5),
        "blocks": (np.concatenate([on, off]), 2**0.5),
        "positive": (on, 2),
    }[case.layout]
    levels = levels * (1 - case.fade) ** np.linspace(0, 1, len(levels)) + case.dark * truth[0]
    if case.snr is not None:
        noise = truth[1:].std() * 10 ** (-case.snr / 20) / gain
        levels = levels + rng.normal(0, noise, len(levels))
    return levels - levels.mean() if case.is_ac_coupled else levels


def plain_differences(case: Case, levels: np.ndarray) -> np.ndarray:
    if case.layout == "interleaved":
        return levels[::2] - levels[1::2]
    if case.layout == "blocks":
        return np.subtract(*np.split(levels, 2))
    return 2 * levels - levels[0] if case.layout == "positive" else levels


def write(case: Case, rng: np.random.Generator) -> Written:
    captures = {"rows": rng.choice([3, 20]), "columns": 20, "in a row": rng.choice([2, 3, 8])}
    scenes = [draw_scene(case.scene, case.side, rng) for _ in range(captures.get(case.shape, 1))]
    truths = patterns_of(case.order, case.side, case.count).measure(np.stack(scenes))
    truths = truths * 10 ** rng.uniform(-4, 1)
    levels = np.stack([frames_of(case, truth, rng) for truth in truths])
    first, frames = levels[0], levels.shape[1]
    options = {"period": 1, "frames": frames}
    if case.shape == "with time":
        array, options["column"] = np.column_stack([np.arange(frames) * 44e-6, first]), 2
    elif case.shape == "with index":
        array, options["column"] = np.column_stack([np.arange(frames) + 1, first]), 2
    elif case.shape in ("rows", "columns"):
        array, options["along"] = levels if case.shape == "rows" else levels.T, case.shape
    elif case.shape.startswith("trace"):
        period = rng.choice([5, 8, 10, 12.37, 20])
        time = np.arange(int(np.ceil(frames * period))) / period
        array = first[time.astype(int)]
        if case.snr is not None:
            # Besides each frame's own noise, which `frames_of` has added.
            noise = truths[0, 1:].std() * 10 ** (-case.snr / 20) / 10
            array = array + rng.normal(0, noise, len(time))
        options["period"] = float(period)
        if case.shape == "trace with synch":
            array = np.column_stack([array, 3.3 * (time % 1 < rng.choice([0.2, 0.5]))])
            options = {"frames": frames, "column": 1, "synch": 2, "edges": "rising"}
    else:
        array = levels.ravel()
    stated = Profile(layout=case.layout, patterns=case.order, size=case.side, **options)
    plain = np.stack([plain_differences(case, one) for one in levels])
    return Written(array, stated, truths, plain)


def error_of(values: np.ndarray, truth: np.ndarray) -> float:
    """The AC measurements' error after the best positive gain, as a share of the signal."""
    values, truth = values[1:], truth[1:]
    gain = max(0, values @ truth) / (values @ values + 1e-300)
    return np.linalg.norm(gain * values - truth) / (np.linalg.norm(truth) + 1e-300)


def outcome(path: Path, profile: Profile, written: Written) -> tuple[str, str]:
    """Whether it is "right", "refused" or "wrong", and why."""
    try:
        file = open_captures(path, profile)
        captures = [file.at(index) for index in range(min(len(file), 3))]
    except SpiliftError as error:
        return "refused", str(error).partition(": ")[2]
    problems = [problem for capture in captures for problem in capture.problems]
    said = " ".join(dict.fromkeys(problem.message for problem in problems))
    if any(problem.fatal for problem in problems):
        return "refused", said
    if len(file) != len(written.truths):
        return "wrong", f"{len(file)} captures. {said}"
    for capture, truth, plain in zip(captures, written.truths, written.plain, strict=False):
        if len(capture.values) != len(truth):
            return "wrong", f"{len(capture.values)} measurements. {said}"
        is_empty = np.abs(truth[1:]).max() < 1e-6 * truth[0]
        excess = error_of(capture.values, truth) - error_of(plain, truth)
        if excess > TOLERANCE and not is_empty:
            return "wrong", f"Error {excess:.2f}. {said}"
    return "right", ""


def has_twin(case: Case, truth: np.ndarray) -> bool:
    """Whether, but for noise, a scene on a black ground gives the same readings in another layout.

    The pairs of a scan are the single frames of a scene that is black in one half, and the reverse.
    """
    if case.order not in ("natural", "sequency", "row-by-row"):
        return False
    slack = 1e-4 * truth[0]
    if case.layout in ("interleaved", "blocks"):
        return bool((hadamard(len(truth)) @ truth).min() < slack)
    twins = truth[::2] + truth[1::2], np.add(*np.split(truth, 2)), truth[::4] - truth[3::4]
    return any(np.abs(twin).max() < slack for twin in twins)


@cache
def hadamard(length: int) -> np.ndarray:
    return hadamard_rows(np.arange(length), length)


def patterns_outcome(path: Path, case: Case, written: Written) -> str:
    """What becomes of the order and size, with all else stated and a zigzag model."""
    capture = open_captures(path, replace(written.stated, patterns=None, size=None), MODEL).at(0)
    if any(problem.fatal for problem in capture.problems):
        return "asked"
    shown, chosen = patterns_of(case.order, case.side, case.count), capture.patterns
    is_same = (chosen.patterns.keys == shown.patterns.keys).all(axis=1)
    if np.linalg.norm(written.truths[0][~is_same]) <= 0.2 * np.linalg.norm(written.truths[0][1:]):
        return "right"
    return "wrong, as the model's own" if chosen.order == MODEL.order else "wrong"


def sweep(files: int, seed: int, with_patterns: bool = False, show: bool = False) -> Counter:
    """Counts by (way of reading, group of files, outcome)."""
    tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "capture.npy")
        for number in range(files):
            rng = np.random.default_rng([seed, number])
            case = draw_case(rng)
            written = write(case, rng)
            np.save(path, written.array)
            group = "several captures" if len(written.truths) > 1 else "single captures"
            for way, profile in (("bare", Profile()), ("all stated", written.stated)):
                result, why = outcome(path, profile, written)
                tally[way, group, result] += 1
                if way == "bare" and len(written.truths) == 1 and has_twin(case, written.truths[0]):
                    tally[way, "of the single captures have a twin", result] += 1
                if show and result != "right":
                    print(number, way, result, *vars(case).values(), "|", why[:150])
            if with_patterns and result == "right":
                group = "zigzag" if case.order == MODEL.order else "other orders"
                group += ", from 128 patterns" if case.count >= 128 else ", fewer"
                tally["patterns", group, result := patterns_outcome(path, case, written)] += 1
                if show and result.startswith("wrong"):
                    print(number, "patterns", result, *vars(case).values())
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--patterns", action="store_true", help="Also guess each order and size.")
    parser.add_argument("--list", action="store_true", help="List each file that is not right.")
    given = parser.parse_args()
    tally = sweep(given.files, given.seed, given.patterns, given.list)
    for way, group in sorted({key[:2] for key in tally}):
        counts = {key[2]: count for key, count in sorted(tally.items()) if key[:2] == (way, group)}
        total = sum(counts.values())
        shares = "; ".join(f"{name} {n} ({n / total:.2%})" for name, n in counts.items())
        print(f"{way}, {total} {group}: {shares}")


if __name__ == "__main__":
    main()
