"""From a folder of recorded captures to all that a run on it needs."""

import logging
import zlib
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from spilift.captures import Capture, Profile, match, upright
from spilift.datasets import SPLITS, Dataset, Split
from spilift.datasets.dataset import to_unit
from spilift.datasets.images import listing
from spilift.datasets.recorded import PROFILE_FILE, read_photographs
from spilift.errors import SpiliftError
from spilift.optics import FAMILIES, Acquisition
from spilift.optics.resampling import resampled
from spilift.optics.sizes import SizeLike, size_text
from spilift.runtime.recordings import Recorded, Recordings, bench_profile, list_captures
from spilift.training.bench_fit import SEEN, FittedBench, fit_bench
from spilift.training.patterns import DEFAULT_MEASUREMENTS, given_patterns
from spilift.training.recipe import RECORDED, Recipe
from spilift.training.starting import Start, load_start

log = logging.getLogger(__name__)

_FEWEST_CAPTURES = 4
_MOSTLY_HELD = 0.9
_DEPTHS = (-1.0, 0.0, 1.0, 2.0, 4.0)
"""Within an outline, in 64ths of the side. Brightness is fitted at each but the first, since
people draw outlines a little wide or narrow, and that must not pass for a change of scale."""
_SAMPLED = 16


def expected_patterns(patterns: str, size: SizeLike, start: str | None) -> Acquisition:
    """Those that captures are taken to hold, unless they say otherwise or others fit better."""
    if patterns == RECORDED:
        return load_start(start).acquisition if start else Acquisition.named("radial", 128)
    given = given_patterns(patterns, size)
    return given or Acquisition.named(patterns, size)


def recorded_patterns(root: Path, start: str | None) -> Acquisition:
    """Those of most of the folder's first captures."""
    expected = expected_patterns(RECORDED, 128, start)
    places = list_captures(root, bench_profile(root), expected, most_files=_SAMPLED)
    captures, _ = decoded(root, next(iter(places.values()))[:_SAMPLED])
    return _usual_patterns(captures)


def decoded(root: Path, recorded: list[Recorded]) -> tuple[dict[int, Capture], list[str]]:
    """The usable captures by their positions, and notes on what was guessed or left out."""
    captures, failures = {}, []
    for position, one in enumerate(recorded):
        try:
            captures[position] = one.decode()
        except SpiliftError as error:
            failures.append(str(error))
    if not captures:
        raise SpiliftError(
            f"No capture can be used. {failures[0]} Bench options go in {root / PROFILE_FILE}. "
            "If nobody knows the patterns, train with --patterns unknown."
        )
    problems = [problem for capture in captures.values() for problem in capture.problems]
    notes = list({problem.message: None for problem in problems if problem.kind == "guess"})
    if failures:
        notes.append(f"{len(failures)} captures cannot be trained on. {failures[0]}")
    return captures, notes


def _usual_patterns(captures: dict[int, Capture]) -> Acquisition:
    return Counter(capture.patterns for capture in captures.values()).most_common(1)[0][0]


def read_recordings(
    recipe: Recipe, expected: Acquisition | None, classes: list[str] | None = None
) -> Recordings:
    """With a starting model's `classes` if the masks have those, and else with their own."""
    where = Path(recipe.data), expected, recipe.shape
    try:
        return Recordings.read(*where, classes, recipe.split_seed, recipe.group)
    except SpiliftError:
        if classes is None:
            raise
        return Recordings.read(*where, None, recipe.split_seed, recipe.group)


@dataclass(frozen=True)
class BenchData:
    recordings: Recordings
    patterns: Acquisition
    """The model's, as they are displayed."""
    shown: Acquisition
    """Those of the `readings`: the same, but for the profile's orientation."""
    readings: np.ndarray
    """(n, M) float32 of the training captures, with 0 for a missing one; then `held_out`'s."""
    held_out: np.ndarray
    scenes: Dataset
    """In the masks' frame, for the same captures: photographs, or else painted masks."""
    bench: FittedBench

    @classmethod
    def read(cls, recipe: Recipe, start: Start | None) -> BenchData:
        root, classes = Path(recipe.data), start.model.classes if start else None
        expected = expected_patterns(recipe.patterns, recipe.size, recipe.start)
        data = read_recordings(recipe, expected, classes)
        captures, notes = decoded(root, data.captures)
        patterns = _model_patterns(recipe, _usual_patterns(captures), expected)
        shown, rows = _under(patterns, captures, data.profile)
        if strays := [
            data.captures[position].name for position in captures if position not in rows
        ]:
            notes.append(
                f"These captures hold other patterns, and are left out: {listing(strays)}."
            )
        train, val, test = (
            [position for position in data.positions(split) if position in rows] for split in SPLITS
        )
        if len(train) < _FEWEST_CAPTURES or not val:
            raise SpiliftError(
                f"{root} leaves {len(train)} usable captures to train on and {len(val)} to "
                f"validate with. Record at least 12, and better 30. {' '.join(notes)}"
            )

        grey, masks, count = recipe.grey or "luma", data.labels.masks, len(data.labels.classes)
        photographs = read_photographs(root, data.names, recipe.shape, grey)

        def planes(position: int) -> Tensor:
            if photographs is not None:
                return torch.from_numpy(to_unit(photographs[position]))[None]
            return _depth_planes(masks[position], count)

        # The bench is fitted to all that was recorded, whatever rate the model is for.
        whole, all_rows = _under(_usual_patterns(captures), captures, data.profile)
        fitted = [position for position in train if position in all_rows][:200]
        known = torch.stack([resampled(planes(position), SEEN) for position in fitted])
        bench = fit_bench(whole, np.stack([all_rows[position] for position in fitted]), known)

        def split(positions: list[int]) -> Split:
            images = np.empty((len(positions), *recipe.shape), np.uint8)
            for image, position in zip(images, positions, strict=True):
                image[:] = (255 * bench.painted(planes(position)[None])[0, 0]).round().clamp(0, 255)
            return Split(tuple(data.captures[p].name for p in positions), images, masks[positions])

        notes = [*data.labels.notes, *notes]
        parts = split(train), split(val), split(test)
        scenes = Dataset(str(root), *parts, data.labels.classes, grey, tuple(notes))
        readings = (np.stack([rows[position] for position in part]) for part in (train, val))
        return cls(data, patterns, shown, next(readings), next(readings), scenes, bench)

    def checksum(self) -> int:
        return zlib.crc32(self.readings.data, zlib.crc32(self.held_out.data))


def _model_patterns(recipe: Recipe, held: Acquisition, expected: Acquisition) -> Acquisition:
    if recipe.patterns == RECORDED:
        if held.size != recipe.shape:
            raise SpiliftError(
                f"The captures hold {held}. Drop --size, or state theirs in {PROFILE_FILE}, as in "
                f'size = "{size_text(recipe.shape)}".'
            )
        return held.first(recipe.measurements)
    if expected.size != recipe.shape:
        raise SpiliftError(
            f"{recipe.patterns} holds {expected}. Use --size {size_text(expected.size)}."
        )
    usual = min(held.measurements, expected.measurements)
    if recipe.patterns in FAMILIES and held.order != expected.order:
        usual = min(usual, DEFAULT_MEASUREMENTS)
    wanted = expected.first(recipe.measurements or usual)
    count = held.measurements
    everything = Capture(np.ones(count), np.ones(count, bool), "", np.ones(count), held)
    if (share := match(everything, wanted)[1].mean()) < _MOSTLY_HELD:
        raise SpiliftError(
            f"The captures hold {held}, and so only {share:.0%} of the {wanted}. Drop --patterns, "
            f"or lower --measurements. What the captures hold is stated in {PROFILE_FILE}."
        )
    return replace(wanted, encoding=held.encoding)


def _under(
    patterns: Acquisition, captures: dict[int, Capture], profile: Profile
) -> tuple[Acquisition, dict[int, np.ndarray]]:
    """The upright patterns, and the readings of each capture that holds most of them."""
    rows, shown = {}, patterns
    for position, capture in captures.items():
        values, present = match(capture, patterns)
        if present.mean() > 0.5 and values[patterns.is_ac].any():
            turned = upright(replace(capture, values=values, acquisition=patterns), profile)
            values = turned.values / np.abs(values).max()
            values = np.where(present & (values == 0), 1e-9, values)
            rows[position], shown = values.astype(np.float32), turned.patterns
    return shown, rows


def _depth_planes(mask: np.ndarray, classes: int) -> Tensor:
    """(K, H, W): the share of each pixel that lies at each of `_DEPTHS` within each class."""
    planes, unit = [], max(mask.shape) / SEEN[0]
    for index in range(1, classes):
        inside = mask == index
        depth = np.full(mask.shape, _DEPTHS[-1] if inside.all() else _DEPTHS[0])
        if inside.any() and not inside.all():
            outside = np.where(mask == 0, 0.5 - distance_transform_edt(~inside), -np.inf)
            depth = np.where(inside, distance_transform_edt(inside) - 0.5, outside) / unit
        planes += [np.interp(depth, _DEPTHS, peak) for peak in np.eye(len(_DEPTHS))[1:]]
    return torch.from_numpy(np.stack(planes)).float()
