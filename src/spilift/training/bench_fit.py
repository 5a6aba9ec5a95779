"""What a bench does to a scene, and fitting that to captures whose scenes are known."""

import math
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spilift.optics import Acquisition
from spilift.optics.arrays import like
from spilift.optics.resampling import resampled
from spilift.optics.sizes import Size
from spilift.training.augmentation import rotations

SEEN = (64, 64)
"""The size at which scenes are compared with captures."""
_SEARCHED = (24, 24)
_TURNS, _SCALES = range(0, 360, 15), (0.55, 0.75, 1, 1.3, 1.8)
_CANDIDATES = 3
_MOST_SEARCHED, _MOST_FITTED = 16, 48
_FIRST_STEPS, _LAST_STEPS = 15, 60
_LIGHT_TERMS = [(down, along) for down in range(5) for along in range(5) if 0 < down + along < 5]
_LIGHT_COST, _DC_COST = 0.003, 0.003
"""Both small: even light is preferred where no scene tells, and benches measure DC worst."""
_BY_CHANCE, _MOST_STRETCH = 0.12, 4
"""A fit that explains no more than this, or stretches more, leaves the frame as it is."""
_WORTH_MOVING = 0.03
"""The share of the misfit by which another frame must beat the user's own to be believed."""


def warped(maps: Tensor, source: Tensor) -> Tensor:
    """(B, K, H, W) maps that read from (3, 3) or (B, 3, 3) maps of (x, y, 1), all from -1 to 1."""
    grid = functional.affine_grid(source[..., :2, :].expand(len(maps), 2, 3), [*maps.shape], False)
    edge = 1 - 1 / min(maps.shape[-2:])
    return functional.grid_sample(maps, grid.clamp(-edge, edge), align_corners=False)


def _blurring(side: int, blur: Tensor) -> Tensor:
    places = torch.arange(side, device=blur.device) * (2 / side)
    return (-0.5 * ((places[:, None] - places) / (blur + 0.2 / side)) ** 2).softmax(dim=1)


def _lighting(terms: Tensor, size: Size) -> Tensor:
    down, along = (
        like(np.polynomial.legendre.legvander(np.linspace(-1, 1, side), 4), terms) for side in size
    )
    rows, columns = map(list, zip(*_LIGHT_TERMS, strict=True))
    exponent = (down[:, rows] * terms) @ along[:, columns].T
    return (exponent - exponent.max()).exp()


@dataclass(frozen=True)
class FittedBench:
    """The modulator sees light × blur(moved(ground + (1 − ground) × scene)).

    The default is a perfect bench. Lengths are in half sides of the field.
    """

    source: Tensor = field(default_factory=lambda: torch.eye(3))
    """(3, 3): from a place on the modulator to the place in the masks' frame that it sees."""
    blur: Tensor = field(default_factory=lambda: torch.zeros(()))
    light: Tensor = field(default_factory=lambda: torch.zeros(len(_LIGHT_TERMS)))
    """The Legendre coefficients of its logarithm."""
    ground: Tensor = field(default_factory=lambda: torch.zeros(()))
    tones: Tensor = field(default_factory=lambda: torch.ones(1))
    """(K,): how much brighter than the background each plane of a known scene is."""
    explained: float = 0.0
    """The share of the differences between captures that it accounts for."""

    def painted(self, planes: Tensor) -> Tensor:
        """(B, 1, H, W) scenes in [0, 1] from (B, K, H, W): a photograph, or a mask's layers."""
        darkest, brightest = self.tones.min().clamp(max=0), self.tones.max().clamp(min=0)
        scenes = (planes * self.tones[:, None, None]).sum(dim=1, keepdim=True)
        return (scenes - darkest) / (brightest - darkest + 1e-9)

    def seen(self, scenes: Tensor) -> Tensor:
        """(B, 1, H, W) scenes in the masks' frame, as they fall on the modulator."""
        source, blur, light, ground = (
            part.to(scenes.device) for part in (self.source, self.blur, self.light, self.ground)
        )
        height, width = scenes.shape[-2:]
        moved = warped(ground + (1 - ground) * scenes, source)
        blurred = _blurring(height, blur) @ moved @ _blurring(width, blur).T
        return _lighting(light, (height, width)) * blurred

    @property
    def registration(self) -> np.ndarray:
        """(3, 3): from a place in the masks' frame to where it falls on the modulator."""
        return np.linalg.inv(self.source.double().numpy())

    def summary(self, size: Size, modulator: Size) -> dict[str, float | bool]:
        """What happens to a scene on its way to the modulator, in pixels of a mask of `size`.

        The `modulator` has that size too, but for a profile that turns or transposes it.
        """
        half = np.array(modulator[::-1]) / 2
        linear = self.registration[:2, :2] * half[:, None] / (np.array(size[::-1]) / 2)
        right, down = self.registration[:2, 2] * half
        is_mirrored = bool(np.linalg.det(linear) < 0)
        if is_mirrored:
            linear = linear * [-1, 1]
        left, stretches, rest = np.linalg.svd(linear)
        turn = left @ rest
        middle = _lighting(self.light, SEEN)[8:-8, 8:-8]
        figures = {
            "shift_right": right,
            "shift_down": down,
            "turn_degrees": math.degrees(math.atan2(turn[0, 1], turn[0, 0])),
            "scale": math.sqrt(stretches.prod()),
            "shear": stretches[0] / stretches[1] - 1,
            "blur": float(self.blur) * half.mean(),
            "dimmest_light": middle.min() / middle.max(),
            "explained": self.explained,
        }
        return {"mirrored": is_mirrored} | {k: round(float(v), 3) for k, v in figures.items()}


class _Comparison:
    """Of (n, M) readings, with 0 for a missing one, against those that a bench would give."""

    def __init__(self, shown: Acquisition, readings: np.ndarray, planes: Tensor) -> None:
        self.shown = replace(shown, patterns=shown.patterns.smallest_size(SEEN[0]))
        self.planes = planes
        values = torch.from_numpy(readings / np.abs(readings).max(axis=1, keepdims=True)).float()
        self._used = (values != 0) & torch.from_numpy(shown.is_ac)
        self._has_dc = (values != 0) & torch.from_numpy(~shown.is_ac)
        if shown.encoding.leaves_offset:
            self._has_dc[:] = False
        self.real, self._brightness = self._split(values)

    def _split(self, readings: Tensor) -> tuple[Tensor, Tensor]:
        """The AC readings at unit length, and the logarithm of DC beside them."""
        ac = readings * self._used
        if self.shown.encoding.leaves_offset:
            ac = (
                ac - ac.sum(dim=1, keepdim=True) / self._used.sum(dim=1, keepdim=True)
            ) * self._used
        length = (ac.square().sum(dim=1, keepdim=True) + 1e-12).sqrt()
        return ac / length, ((readings * self._has_dc).sum(dim=1).abs() / length[:, 0] + 0.1).log()

    def _simulated(self, bench: FittedBench) -> tuple[Tensor, Tensor]:
        seen = bench.seen(bench.painted(self.planes))[:, 0]
        return self._split(self.shown.measure(resampled(seen, self.shown.size, smooth=True)))

    def misfit(self, bench: FittedBench) -> Tensor:
        ac, brightness = self._simulated(bench)
        costs = _LIGHT_COST * bench.light.square().sum()
        costs = costs + _DC_COST * (brightness - self._brightness).square().mean()
        return (ac - self.real).square().sum(dim=1).mean() + costs

    def explained(self, bench: FittedBench) -> float:
        """What all captures share is left out, since uneven light alone could account for that."""
        ours, real = (ac - ac.mean(dim=0) for ac in (self._simulated(bench)[0], self.real))
        return float(functional.cosine_similarity(ours.ravel(), real.ravel(), dim=0).clamp(0) ** 2)


def fit_bench(shown: Acquisition, readings: np.ndarray, planes: Tensor) -> FittedBench:
    """From (n, M) `readings` under `shown`, and the (n, K, 64, 64) `planes` of their scenes."""
    chosen = np.linspace(0, len(planes) - 1, min(len(planes), _MOST_FITTED)).astype(int).tolist()
    whole = _Comparison(shown, readings[chosen], planes[chosen])
    few = chosen[:: -(-len(chosen) // _MOST_SEARCHED)]
    quick = _Comparison(shown, readings[few], planes[few])
    own, *others = (_refined(quick, start, _FIRST_STEPS) for start in _starts(quick))
    best = min(others, key=lambda bench: float(whole.misfit(bench)))
    if whole.misfit(best) > (1 - _WORTH_MOVING) * whole.misfit(own):
        best = own
    best = _refined(whole, best, _LAST_STEPS)
    if whole.explained(best) < _BY_CHANCE or not _is_plausible(best):
        best = replace(own, source=torch.eye(3), blur=torch.zeros(()))
    return replace(best, explained=whole.explained(best))


def _is_plausible(bench: FittedBench) -> bool:
    stretches = torch.linalg.svdvals(bench.source[:2, :2])
    return bool(stretches.log().abs().max() < math.log(_MOST_STRETCH))


def _starts(comparison: _Comparison) -> list[FittedBench]:
    """The user's own frame, and then the likeliest of all turns, mirrorings, scales and shifts."""
    side, planes = _SEARCHED[0], comparison.planes
    pictures = resampled(comparison.shown.adjoint(comparison.real), _SEARCHED, smooth=True)
    scenes = resampled(planes.sum(dim=1), _SEARCHED)
    pictures, scenes = (maps - maps.mean(dim=0) for maps in (pictures, scenes))
    pictures = pictures - pictures.mean(dim=(1, 2), keepdim=True)
    padded = (3 * side // 2,) * 2
    spectra = torch.fft.rfft2(pictures, padded)
    lags = torch.fft.fftfreq(padded[0]) * padded[0] * 2 / side

    def aligned(linear: np.ndarray) -> tuple[float, FittedBench]:
        source = torch.eye(3)
        source[:2, :2] = torch.from_numpy(linear)
        moved = warped(scenes[None], source)[0]
        cross = (spectra * torch.fft.rfft2(moved, padded).conj()).sum(dim=0)
        matches = torch.fft.irfft2(cross, padded) / (moved.norm() + 1e-9)
        down, along = divmod(int(matches.abs().argmax()), padded[1])
        source[:2, 2] = -source[:2, :2] @ lags[[along, down]]
        return float(matches[down, along].abs()), _start(source, planes, matches[down, along])

    found = [
        aligned(rotations(np.radians([turn]))[0] * [mirror, 1] / scale)
        for turn, mirror, scale in product(_TURNS, (1, -1), _SCALES)
    ]
    found.sort(key=lambda candidate: -candidate[0])
    own = _start(torch.eye(3), planes, (pictures * scenes).sum())
    return [own, *(bench for _, bench in found[:_CANDIDATES])]


def _start(source: Tensor, planes: Tensor, match: Tensor) -> FittedBench:
    """Well blurred, so that outlines which are a little apart still find each other."""
    tones = torch.full((planes.shape[1],), 1.0 if match >= 0 else -1.0)
    return FittedBench(source, torch.tensor(0.08), ground=torch.tensor(0.1), tones=tones)


def _refined(comparison: _Comparison, start: FittedBench, steps: int) -> FittedBench:
    # The factors give the unknowns effects of similar size, which the first steps need.
    free = [
        10 * start.source[:2],
        start.blur.log(),
        start.light,
        start.ground.logit(1e-4),
        start.tones,
    ]
    free = [part.clone().requires_grad_() for part in free]

    def bench() -> FittedBench:
        rows, blur, light, ground, tones = free
        source = torch.cat([rows / 10, start.source[2:]])
        return FittedBench(source, blur.clamp(-8, 0).exp(), light, ground.sigmoid(), tones)

    optimizer = torch.optim.LBFGS(free, max_iter=steps, line_search_fn="strong_wolfe")

    def misfit() -> Tensor:
        optimizer.zero_grad()
        loss = comparison.misfit(bench())
        loss.backward()  # type: ignore[no-untyped-call]
        return loss.detach()

    optimizer.step(misfit)  # type: ignore[no-untyped-call]
    free = [part.detach() for part in free]
    is_sound = all(part.isfinite().all() for part in free)
    return bench() if is_sound else start
