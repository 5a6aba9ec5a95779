"""Simulated captures of image files, under a model's own patterns or any others."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spilift.captures import resolve_patterns
from spilift.datasets import read_scene
from spilift.datasets.dataset import to_unit
from spilift.datasets.images import decode_all
from spilift.errors import SpiliftError
from spilift.optics import FAMILIES, Acquisition, Detector
from spilift.optics.channels import detectors_text
from spilift.optics.patterns import order_name
from spilift.optics.sizes import as_size, size_text
from spilift.runtime.model import Model

_DEFAULT_SIZE = 128
_ONLY_WHOLE = ("raster", "s-matrix")
"""Families that do not go from coarse to fine, so that their first patterns give no picture."""


def choose_patterns(
    model: Model | None,
    name: str | None = None,
    size: str | None = None,
    measurements: int | None = None,
    encoding: str | None = None,
) -> Acquisition:
    """A model's own patterns, with whatever is stated in place of its choices.

    Of a named family, there are by default as many as the model has.
    """
    if name is not None:
        chosen = _other_patterns(model, order_name(name), size, measurements)
    elif model is None:
        raise SpiliftError("Name a model, or give --patterns and --size.")
    elif size is None or as_size(size) == model.acquisition.size:
        chosen = model.first_patterns(measurements)
    elif model.acquisition.order in FAMILIES:
        chosen = _other_patterns(model, model.acquisition.order, size, measurements)
    else:
        raise SpiliftError(
            f"The model's {model.acquisition} exist at no other size. Give --patterns too."
        )
    return chosen if encoding is None else chosen.shown_as(encoding)


def _other_patterns(
    model: Model | None, name: str, size: str | None, count: int | None
) -> Acquisition:
    shape = as_size(size or (model.acquisition.size if model else _DEFAULT_SIZE))
    if name not in FAMILIES:
        stored = resolve_patterns(name, shape)
        if size is not None and stored.size != shape:
            raise SpiliftError(f"{name} holds {stored}, not {size_text(shape)}. Drop --size.")
        return stored.first(count)
    if count is None and model is not None and name not in _ONLY_WHOLE:
        whole = Acquisition.named(name, shape)
        return whole.first(min(whole.measurements, model.acquisition.measurements))
    return Acquisition.named(name, shape, count)


def check_channels(model: Model, channels: int, source: object) -> None:
    """Refuse scenes that have another number of bands than the model has detectors."""
    if channels != model.channels:
        found = "is grey" if channels == 1 else f"has {channels} bands"
        raise SpiliftError(
            f"{source} {found}, and the model reads {detectors_text(model.channels)}. Give scenes "
            "like those that it was trained on."
        )


def simulate_files(
    model: Model, acquisition: Acquisition, paths: Sequence[Path], detector: Detector, seed: int
) -> np.ndarray:
    """(B, M) or (B, C, M) readings of image files, prepared as the model's training images were."""
    rng, grey, fit = np.random.default_rng(seed), model.card.grey, model.card.fit

    def prepared(path: Path) -> np.ndarray:
        scene = read_scene(path, acquisition.size, grey, fit)
        check_channels(model, len(scene) if scene.ndim == 3 else 1, path)
        return scene

    scenes = decode_all(prepared, paths)
    return np.concatenate([detector.read(acquisition, to_unit(s)[None], rng) for s in scenes])
