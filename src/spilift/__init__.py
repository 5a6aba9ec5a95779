"""Segmentation masks straight from the readings of a single-pixel camera.

>>> import spilift
>>> model = spilift.load("digits")
>>> model.acquisition.size
(128, 128)
"""

import importlib
from typing import TYPE_CHECKING, Any

from spilift.errors import SpiliftError, import_extra

if TYPE_CHECKING:
    from spilift.bench import export_frames, open_bench
    from spilift.captures import Profile, inspect_capture, read_capture, save_capture
    from spilift.live import Feed
    from spilift.optics import Acquisition, Faults, simulate
    from spilift.runtime import Model, load
    from spilift.runtime.evaluation import evaluate
    from spilift.runtime.segmenting import segment_file
    from spilift.studies.advice import recommend
    from spilift.studies.runner import run_study
    from spilift.training import train

__version__ = "0.4.0"
__all__ = [
    "Acquisition",
    "Faults",
    "Feed",
    "Model",
    "Profile",
    "SpiliftError",
    "evaluate",
    "export_frames",
    "inspect_capture",
    "load",
    "open_bench",
    "read_capture",
    "recommend",
    "run_study",
    "save_capture",
    "segment_file",
    "simulate",
    "train",
]

_HOMES = {
    "Acquisition": "optics",
    "Faults": "optics",
    "Feed": "live",
    "Model": "runtime",
    "Profile": "captures",
    "evaluate": "runtime.evaluation",
    "export_frames": "bench",
    "inspect_capture": "captures",
    "load": "runtime",
    "open_bench": "bench",
    "read_capture": "captures",
    "recommend": "studies.advice",
    "save_capture": "captures",
    "segment_file": "runtime.segmenting",
    "simulate": "optics",
}
_NEED_TORCH = {"run_study": "studies.runner", "train": "training"}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that a command pays only for what it runs."""
    if name in _NEED_TORCH:
        return getattr(import_extra(f"spilift.{_NEED_TORCH[name]}", "train", "Training"), name)
    if name in _HOMES:
        return getattr(importlib.import_module(f"spilift.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'spilift' has no attribute '{name}'")
