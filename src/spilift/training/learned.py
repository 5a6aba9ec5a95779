"""Learned ±1 patterns: designed from the data, then trained with the network.

Each pattern is a grey picture, its shades, that is shown dithered. Dithering lets a ±1 pattern
vary smoothly, and look past the parts of the field where no outline ever falls.
"""

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.patterns import Pixels
from spilift.training.examples import Examples, pooled

MOST_LEARNED = 1024
_TRAINED = 64
"""Only the first patterns are trained: gradients add more noise than sense to the weak ones."""
_LEAST_ATTENTION = 0.1
_CLEAR_WIN = 0.88


def _attention(targets: Tensor) -> Tensor:
    """(pixels,) weights up to 1, which are high where outlines fall."""

    def smooth(maps: Tensor, width: int) -> Tensor:
        return functional.avg_pool2d(maps, width, 1, width // 2, count_include_pad=False)

    if not targets.shape[1]:
        return targets.new_ones(targets.shape[-1] ** 2)
    shares = smooth(targets[:500], 5)
    outlines = smooth((shares * (1 - shares)).mean((0, 1), keepdim=True), 7).clamp(min=1e-9)
    return _LEAST_ATTENTION + (1 - _LEAST_ATTENTION) * (outlines / outlines.max()).sqrt().flatten()


def _attended(scenes: Tensor, attention: Tensor) -> tuple[Tensor, Tensor]:
    """Scenes without their mean, weighted and at unit length, and the lengths that they had."""
    flat = scenes.flatten(1)
    flat = (flat - (flat @ attention)[:, None] / attention.sum()) * attention
    lengths = flat.norm(dim=1, keepdim=True)
    lengths = lengths + 0.01 * lengths.mean() + 1e-9
    return flat / lengths, lengths


def _balanced(shades: Tensor) -> Tensor:
    """Clipped to ±1 with a mean of 0, so that no reading rides on the scene's brightness."""
    for _ in range(12):
        shades = shades - 1.3 * shades.clamp(-1, 1).mean(dim=(1, 2), keepdim=True)
    return shades.clamp(-1, 1)


def dither(shades: Tensor) -> Tensor:
    """(M, g, g) shades from -1 to 1 as int8 ±1, by Floyd-Steinberg error diffusion."""
    levels = (127.5 * shades + 128).clamp(0, 255).byte().cpu().numpy()
    on = np.stack([np.asarray(Image.fromarray(picture).convert("1")) for picture in levels])
    return torch.from_numpy(on.astype(np.int8) * 2 - 1).to(shades.device)


def design_shades(examples: Examples, count: int) -> Tensor:
    """The all-on pattern, then the principal components of the scenes near their outlines."""
    grid = examples.scenes.shape[-1]
    if count > (most := min(MOST_LEARNED, grid**2)):
        raise SpiliftError(f"At most {most} patterns can be learned. Use fewer, or radial ones.")
    attention = _attention(examples.targets)
    attended = _attended(examples.scenes, attention)[0]
    _, strengths, directions = torch.svd_lowrank(attended, min(count + 30, *attended.shape))
    shades = directions.T[: count - 1] * attention
    shades = shades - shades.sum(dim=1, keepdim=True) * attention / attention.sum()
    shades = shades / (shades.square().mean(dim=1, keepdim=True).sqrt() + 1e-9)
    # Weak components get all the contrast there is. Strong ones can spare some, and are then
    # shown more truly and leave more of the converter's range to the rest.
    strengths = strengths[: count - 1, None] + 1e-6
    contrast = (2 * (strengths[int(0.9 * len(strengths))] / strengths) ** 0.4).clamp(min=0.2)
    shades = _balanced((contrast * shades).view(-1, grid, grid))
    return torch.cat([torch.ones_like(shades[:1]), shades])


def error_ratio(patterns: Acquisition, rival: Acquisition, fit: Examples, held: Examples) -> float:
    """How far held-out scenes are from their best linear estimate, relative to the rival's.

    Both sets meet the same absolute noise, 20 dB of the rival's readings, at three rates.
    """
    attention, grid = _attention(fit.targets), fit.scenes.shape[-1]
    (wanted, lengths), (truth, held_lengths) = (_attended(e.scenes, attention) for e in (fit, held))
    mean, errors, noise = wanted.mean(dim=0), [], None
    for acquisition in (rival, patterns):
        matrix = torch.from_numpy(acquisition.coarse(grid)[acquisition.is_ac]).flatten(1).to(mean)
        known = fit.scenes.flatten(1) @ matrix.T / lengths
        noise = 0.01 * known.square().mean() + 1e-9 if noise is None else noise
        seen = held.scenes.flatten(1) @ matrix.T / held_lengths - known.mean(dim=0)
        known = known - known.mean(dim=0)
        covariance, cross = known.T @ known / len(known), known.T @ wanted / len(known)
        for count in (len(matrix), len(matrix) // 8 + 1, len(matrix) // 16 + 1):
            ridge = noise * torch.eye(count, device=mean.device)
            weights = torch.linalg.solve(covariance[:count, :count] + ridge, cross[:count])
            missed = (seen[:, :count] @ weights + mean - truth).square().sum(dim=1).mean()
            errors.append(float(missed + noise * weights.square().sum()) + 1e-9)
    return float(np.mean(np.divide(errors[3:], errors[:3])))


def clearly_wins(patterns: Acquisition, rival: Acquisition, fit: Examples, held: Examples) -> bool:
    """Hadamard rows suit any model and any order of capture, so a small gain is not enough."""
    return error_ratio(patterns, rival, fit, held) < _CLEAR_WIN


class LearnedPatterns(nn.Module):
    """The patterns as they are shown, and the shades behind the first of them."""

    signs: Tensor
    dithered: Tensor
    """The trained shades when they were last dithered."""

    def __init__(self, shades: Tensor, side: int, examples: Examples) -> None:
        super().__init__()
        self._side, self.examples = side, examples
        self.shades = nn.Parameter(shades[1:_TRAINED].clone())
        self.register_buffer("dithered", self.shades.detach().clone())
        self.register_buffer("signs", dither(shades))

    @property
    def acquisition(self) -> Acquisition:
        return Acquisition(Pixels((self._side,) * 2, self.signs.cpu().numpy().copy()), "learned")

    def pending(self, scenes: Tensor) -> Tensor:
        """(B, M): how the readings change once the shades are dithered again, with a gradient."""
        change = self.shades - self.dithered
        change = (change - change.mean(dim=(1, 2), keepdim=True)).flatten(1)
        grid = self.signs.shape[-1]
        readings = pooled(scenes[:, None], grid).flatten(1) @ change.T * (self._side / grid) ** 2
        return functional.pad(readings, (1, len(self.signs) - 1 - len(change)))

    @torch.no_grad()
    def redither(self) -> None:
        self.dithered.copy_(self.shades.copy_(_balanced(self.shades)))
        self.signs[1:_TRAINED] = dither(self.shades)
