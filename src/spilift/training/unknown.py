"""Learning masks from captures alone, where the patterns are unknown.

Ridge regression has its leave-one-out predictions in closed form, with any kernel. They choose
every setting, and plain linear ridge is among the candidates.
"""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from spilift.errors import SpiliftError
from spilift.metrics import best_constant_mask, confusion_matrices, per_image_iou, pooled_scores
from spilift.networks import Network
from spilift.networks.kernel_ridge import NORMALISATIONS, Kernel, KernelRidge, normalised
from spilift.optics.resampling import resampled
from spilift.optics.unknown import unknown_patterns
from spilift.pictures import save_gallery
from spilift.runtime import ModelCard
from spilift.runtime.confidence import Calibration, most_likely, thinned
from spilift.training.calibration import fit_scales
from spilift.training.export import export_graph, write_model
from spilift.training.folder import RunFolder
from spilift.training.recipe import Recipe
from spilift.training.recorded_data import decoded, read_recordings

log = logging.getLogger(__name__)

_FEWEST, _MOST_COMPARED, _MOST_KEPT, _MOST_CALIBRATED = 8, 800, 6000, 512
_LONGEST_SIDE, _MOST_SHAPES = 64, 512
_REACHES = (None, 2.0, 0.7)
_PENALTIES = np.geomspace(1e-5, 1e2, 22)
_SMOOTHINGS, _BONUSES = (0, 1, 2), (0, 0.1, 0.2, 0.3, 0.4)
"""Of the predicted shares: a blur in pixels, and what is added to those of the foreground."""
_GAIN_IS_RISKY = 1.01
"""A model that depends on the detector's gain must be so much better than one that does not."""
_SHARPNESS = 8.0
_SHOWN = 8


@dataclass(frozen=True)
class _Fit:
    kernel: Kernel
    weights: Tensor
    level: Tensor
    left_out: Tensor
    """(n, r): for each capture, what the others predict."""
    error: float


def train_unknown(recipe: Recipe, folder: RunFolder, overwrite: bool) -> None:
    """Write the run. It takes seconds, so it has no checkpoints."""
    started, data = time.monotonic(), read_recordings(recipe, None)
    captures, notes = decoded(Path(recipe.data), data.captures)
    count = Counter(len(capture.values) for capture in captures.values()).most_common(1)[0][0]
    if recipe.measurements not in (None, count):
        raise SpiliftError(
            f"The captures hold {count} readings, and a model of unknown patterns reads them all. "
            "Drop --measurements."
        )
    # Leaving one out is the validation, so that split is learned from too.
    offered = [int(p) for split in ("train", "val") for p in data.positions(split)]
    chosen = [p for p in offered if p in captures and captures[p].present.sum() == count]
    if len(chosen) < _FEWEST:
        raise SpiliftError(
            f"{recipe.data} leaves {len(chosen)} whole captures to learn from. Unknown patterns "
            "need at least 10, and better hundreds."
        )
    if len(chosen) < len(offered):
        notes.append(
            f"{len(offered) - len(chosen)} captures lack {count} readings, and are left out."
        )
    chosen = [chosen[index] for index in _spread(len(chosen), _MOST_KEPT)]
    for note in (*data.labels.notes, *notes):
        log.info("Note: %s", note)
    log.info("Learning from %d captures of %d readings, under unknown patterns", len(chosen), count)

    readings = torch.from_numpy(np.stack([captures[position].values for position in chosen]))
    masks, classes = data.labels.masks[chosen], data.labels.classes
    acquisition = unknown_patterns(count, recipe.shape)
    with folder.claimed(recipe, overwrite, inputs=""):
        regression, logits = fit_regression(readings, masks, len(classes))
        truth, found = masks[_spread(len(masks), _MOST_CALIBRATED)], most_likely(logits)
        confusions = confusion_matrices(truth, found, len(classes))
        scales = fit_scales(*map(thinned, (logits, found, truth)), per_image_iou(confusions))  # type: ignore[call-arg]
        constant = np.broadcast_to(best_constant_mask(masks, len(classes)), truth.shape)
        floor = pooled_scores(confusion_matrices(truth, constant, len(classes)).sum(axis=0))
        network, kernel = Network(nn.Identity(), decoder=regression), regression.kernel
        card = ModelCard(
            acquisition=acquisition,
            output=recipe.task.name,
            classes=list(classes),
            grey="luma",
            fewest_measurements=count,
            parameters=network.parameter_count(),
            recipe=recipe.model_dump(mode="json"),
            scores=pooled_scores(confusions.sum(axis=0))
            | {"constant_mask": floor["foreground_miou"]},
            training={
                "captures": len(chosen),
                "kernel": "linear" if kernel.reach is None else "linear and Gaussian",
                "depends_on_gain": kernel.normalisation == "none",
                "seconds": round(time.monotonic() - started, 1),
            },
            calibration=vars(Calibration(*scales, settled_by=count)),
        )
        graph = export_graph(network, acquisition, recipe.task)[0]
        for stale in (folder.checkpoint, folder.weights, folder.history, folder.curves):
            stale.unlink(missing_ok=True)
        save_gallery(folder.samples, {"truth": truth[:_SHOWN], "left out": found[:_SHOWN]})
        write_model(graph, card, folder.model)


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def fit_regression(
    readings: Tensor, masks: np.ndarray, classes: int
) -> tuple[KernelRidge, np.ndarray]:
    """From (n, M) float64 readings and (n, H, W) masks. Also gives some left-out logits."""
    size = masks.shape[1], masks.shape[2]
    shrink = min(1.0, _LONGEST_SIDE / max(size))
    grid = max(1, round(shrink * size[0])), max(1, round(shrink * size[1]))
    ids = np.arange(1, classes)[:, None, None]
    shares = np.stack([resampled((mask == ids).astype(np.float32), grid) for mask in masks])
    mean = shares.mean(axis=0)
    centred = torch.from_numpy(shares - mean).flatten(1)
    compared = _spread(len(masks), _MOST_COMPARED)
    shapes = torch.linalg.svd(centred[compared], full_matrices=False).Vh[:_MOST_SHAPES]
    targets = (centred @ shapes.T).double()

    def cost(fit: _Fit) -> float:
        return fit.error * (_GAIN_IS_RISKY if fit.kernel.normalisation == "none" else 1)

    fits = (_solve(kernel, readings[compared], targets[compared]) for kernel in _kernels(readings))
    fit = min(fits, key=cost)
    if len(compared) < len(masks):
        fit = _solve(fit.kernel, readings, targets)

    def maps(rows: Tensor) -> np.ndarray:
        return (rows.float() @ shapes).reshape(-1, *mean.shape).numpy()

    checked = _spread(len(masks), _MOST_CALIBRATED)
    predicted, truth = (
        maps(fit.left_out[checked]) + mean,
        most_likely(_logits(shares[checked], 0, 0, 1)),
    )

    def score(choice: tuple[float, float]) -> float:
        found = most_likely(_logits(predicted, *choice, 1))
        return pooled_scores(confusion_matrices(truth, found, classes).sum(axis=0))[
            "foreground_miou"
        ]

    choice = max(product(_SMOOTHINGS, _BONUSES), key=score)
    offset = _logits(maps(fit.level[None]) + mean, *choice, 1)[0]
    slopes = _logits(shapes.reshape(-1, *mean.shape).numpy(), *choice, 0).reshape(len(shapes), -1)
    kernel = Kernel(
        fit.kernel.normalisation,
        fit.kernel.centre.float(),
        fit.kernel.scale.float(),
        fit.kernel.reach,
    )
    parts = fit.kernel.features(readings), fit.weights, torch.tensor(slopes), torch.tensor(offset)
    logits = resampled(_logits(predicted, *choice, 1), size, smooth=True)
    return KernelRidge(kernel, *parts, size), logits


def _logits(shares: np.ndarray, smoothing: float, bonus: float, whole: float) -> np.ndarray:
    """From (B, classes - 1, h, w) shares of the `whole`: 1, or 0 for a change in them."""
    shares = gaussian_filter(shares, smoothing, axes=(2, 3), mode="nearest")
    background = whole * (1 - bonus) - shares.sum(axis=1, keepdims=True)
    if shares.shape[1] == 1:
        return _SHARPNESS * (shares - background)
    return _SHARPNESS * np.concatenate([background, shares], axis=1)


def _kernels(readings: Tensor) -> Iterator[Kernel]:
    for how, is_standardised, reach in product(NORMALISATIONS, (False, True), _REACHES):
        values = normalised(readings, how)
        spreads = values.std(dim=0)
        # A reading that never changes says nothing, and its rounding must not be magnified.
        changes = spreads > 1e-6 * values.abs().max()
        scale = torch.where(changes, 1 / spreads if is_standardised else 1 / spreads.max(), 0)
        if changes.any():
            yield Kernel(how, values.mean(dim=0), scale / (scale * spreads).norm(), reach)
        elif how == "none":
            raise SpiliftError("The captures are all the same. Record different scenes.")


def _solve(kernel: Kernel, readings: Tensor, targets: Tensor) -> _Fit:
    """At the best penalty. The mean is fitted too, and not penalised."""
    features = kernel.features(readings)
    gram = kernel(features, features)
    means = gram.mean(dim=0)
    values, vectors = torch.linalg.eigh(gram - means - means[:, None] + means.mean())
    # Without the constant direction, which the mean takes.
    vectors = vectors - vectors.mean(dim=0)
    along, squares, best = vectors.T @ targets, vectors.square(), None
    for penalty in _PENALTIES * float(values.mean()) * 10:
        inverse = 1 / (values.clamp(min=0) + penalty)
        weights = vectors @ (inverse[:, None] * along)
        misses = weights / (squares @ inverse)[:, None]
        error = float(misses.square().sum())
        if best is None or error < best.error:
            level = targets.mean(dim=0) - means @ weights
            best = _Fit(kernel, weights, level, targets - misses, error)
    assert best is not None
    return best
