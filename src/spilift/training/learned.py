"""Learned ±1 patterns: designed from the data, then trained with the network.

Each pattern is a grey picture, its shades, that is shown dithered. Dithering lets a ±1 pattern
vary smoothly, and look past the parts of the field where no outline ever falls.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from spilift.errors import SpiliftError
from spilift.optics import Acquisition
from spilift.optics.patterns import Pixels
from spilift.optics.patterns.pixels import dither
from spilift.optics.resampling import resampled
from spilift.optics.sizes import SMALLEST, Size
from spilift.training.examples import Examples

MOST_LEARNED = 1024
_MOST_CELLS = 64
_TRAINED = 64
"""Only the first patterns are trained: gradients add more noise than sense to the weak ones."""
_LEAST_ATTENTION = 0.1


def _attention(targets: Tensor) -> Tensor:
    """(pixels,) weights up to 1, which are high where outlines fall."""

    def smooth(maps: Tensor, width: int) -> Tensor:
        return functional.avg_pool2d(maps, width, 1, width // 2, count_include_pad=False)

    if not targets.shape[1]:
        return targets.new_ones(targets.shape[2:].numel())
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


def _dithered(shades: Tensor) -> Tensor:
    return torch.from_numpy(dither(shades.detach().cpu().numpy())).to(shades.device)


def cell_grid(size: Size) -> Size:
    """The cells of a learned pattern: at most 64 a side, each of whole pixels."""
    down, along = (max(n for n in range(1, _MOST_CELLS + 1) if side % n == 0) for side in size)
    if min(down, along) < SMALLEST:
        raise SpiliftError("Learned patterns need sides that are multiples of 8. Change --size.")
    return down, along


def design_shades(examples: Examples, count: int) -> Tensor:
    """The all-on pattern, then the principal components of the scenes near their outlines."""
    grid = examples.scenes.shape[2:]
    if count > (most := min(MOST_LEARNED, grid.numel())):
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
    shades = _balanced((contrast * shades).view(-1, *grid))
    return torch.cat([torch.ones_like(shades[:1]), shades])


class LearnedPatterns(nn.Module):
    """The patterns as they are shown, and the shades behind the first of them."""

    signs: Tensor
    dithered: Tensor
    """The trained shades when they were last dithered."""

    def __init__(self, shades: Tensor, size: Size) -> None:
        super().__init__()
        self._size = size
        self.shades = nn.Parameter(shades[1:_TRAINED].clone())
        self.register_buffer("dithered", self.shades.detach().clone())
        self.register_buffer("signs", _dithered(shades))

    @property
    def acquisition(self) -> Acquisition:
        return Acquisition(Pixels(self._size, self.signs.cpu().numpy().copy()), "learned")

    def pending(self, scenes: Tensor) -> Tensor:
        """(B, M): how the readings change once the shades are dithered again, with a gradient."""
        change = self.shades - self.dithered
        change = (change - change.mean(dim=(1, 2), keepdim=True)).flatten(1)
        cells = resampled(scenes, (self.signs.shape[1], self.signs.shape[2])).flatten(-2)
        readings = cells @ change.T * (self._size[0] * self._size[1] / cells.shape[-1])
        return functional.pad(readings, (1, len(self.signs) - 1 - len(change)))

    @torch.no_grad()
    def redither(self) -> None:
        self.dithered.copy_(self.shades.copy_(_balanced(self.shades)))
        self.signs[1:_TRAINED] = _dithered(self.shades)
