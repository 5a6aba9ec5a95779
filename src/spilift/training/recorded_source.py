"""Batches of a bench's own captures, beside scenes that are simulated on its fit."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from spilift.datasets import Dataset
from spilift.lifting.cache import lift_any
from spilift.lifting.lift import VIEWS, unpack
from spilift.networks.fronts import Posterior
from spilift.optics import Acquisition
from spilift.optics.arrays import like
from spilift.optics.noise import add_gaussian_noise
from spilift.optics.resampling import resampled
from spilift.training.augmentation import AffineAugmentation, Augmentation, Rng
from spilift.training.bench_fit import warped
from spilift.training.examples import as_tensors
from spilift.training.learned import LearnedPatterns
from spilift.training.recipe import Recipe
from spilift.training.recorded_data import BenchData
from spilift.training.sources import Batch, SimulatedSource

_REAL_SHARES = (0.25, 0.75)
"""Of a batch: where the fit explains the captures, and where it does not."""
_MOST_LIFTED, _MOST_COPIES = 1500, 8
_ADDED_NOISE = (12, 35)
_MOVED_SHARE = 0.6


class RecordedSource(SimulatedSource):
    """Each batch ends in real captures. All its scenes and targets are in the masks' frame."""

    def __init__(
        self,
        recipe: Recipe,
        dataset: Dataset,
        data: BenchData,
        motion: Augmentation,
        front: nn.Module,
        device: torch.device,
    ) -> None:
        assert isinstance(front, Posterior)
        assert front.prior is not None
        share = np.clip(1.5 * (1 - data.bench.explained), *_REAL_SHARES)
        self._real = max(1, min(round(share * recipe.batch), recipe.batch - 2))
        simulated = recipe.model_copy(update={"batch": max(2, recipe.batch - self._real)})
        super().__init__(simulated, dataset, data.patterns, front, device)
        self._bench, self._own, self._grid = data.bench, data.scenes.train, front.grid
        self._motion, self.augment = motion, self._through_bench

        copies, rng = [data.readings], np.random.default_rng([recipe.seed, 4])
        for _ in range(min(_MOST_COPIES, _MOST_LIFTED // len(data.readings)) - 1):
            snr = rng.uniform(*_ADDED_NOISE, len(data.readings))
            signal = data.readings
            if data.shown.encoding.leaves_offset:
                signal = signal - signal.mean(axis=1, keepdims=True)
            noise = add_gaussian_noise(signal, snr, data.shown.is_ac, rng) - signal
            copies.append((data.readings + noise) * (data.readings != 0))
        readings = np.concatenate(copies, dtype=np.float32)
        self._lifted = torch.from_numpy(lift_any(front.prior, data.shown, readings, front.grid))

    @property
    def size(self) -> int:
        return self._simulated + self._real

    def seen(self, scenes: Tensor) -> Tensor:
        return self._bench.seen(scenes[:, None])[:, 0]

    def _through_bench(self, scenes: Tensor, targets: Tensor, rng: Rng) -> tuple[Tensor, Tensor]:
        scenes, targets = self._motion(scenes, targets, rng)
        return self._bench.seen(scenes), targets

    def _augmented(
        self, chosen: np.ndarray, pixels: tuple[slice, slice], rng: Rng
    ) -> tuple[Acquisition, Tensor, Tensor]:
        shown, scenes, targets = super()._augmented(chosen, pixels, rng)
        return shown, self._bench.seen(scenes), targets

    def at(self, step: int, learning: LearnedPatterns | None = None) -> Batch:
        batch, rng = super().at(step), np.random.default_rng([self._recipe.seed, 5, step])
        chosen = rng.integers(len(self._lifted), size=self._real)
        lifted = self._lifted[chosen.tolist()].to(self._device)
        targets = as_tensors(self._own, chosen % len(self._own), self._classes, self._device)[1]
        pictures = unpack(lifted, self._grid)[0]
        if isinstance(self._motion, AffineAugmentation):
            # A capture's pictures can be moved much as its scene could have been.
            moves, source = self._moves(self._motion, rng), self._bench.source.double().numpy()
            pictures = warped(pictures, like(self._bench.registration @ moves @ source, lifted))
            pictures = pictures - pictures.mean(dim=(2, 3), keepdim=True)
            pictures = pictures / (pictures.square().mean(dim=(2, 3), keepdim=True) + 1e-12).sqrt()
            lifted = torch.cat([pictures.flatten(1), lifted[:, VIEWS * self._grid**2 :]], dim=1)
            targets = warped(targets, like(moves, targets))
        # No better picture of a real capture is known than its lifted one.
        drawn = resampled(pictures[:, :1], (batch.scenes.shape[2], batch.scenes.shape[3]), True)
        scenes = warped(torch.cat([batch.scenes, drawn]), like(self._bench.registration, drawn))
        targets = torch.cat([batch.targets, targets[..., batch.pixels[0], batch.pixels[1]]])
        return Batch(torch.cat([batch.inputs, lifted]), scenes, targets, batch.pixels)

    def _moves(self, motion: AffineAugmentation, rng: Rng) -> np.ndarray:
        """(B, 3, 3), as `warped` takes them."""
        linear, shift = replace(motion, share=_MOVED_SHARE).draw(self._real, rng)
        aspect, moves = np.array(self._recipe.shape[::-1]), np.tile(np.eye(3), (self._real, 1, 1))
        moves[:, :2, :2], moves[:, :2, 2] = linear * aspect / aspect[:, None], shift
        return moves
