"""A finished default model as the start of another run."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from spilift.errors import SpiliftError
from spilift.lifting.channels import parts_of
from spilift.lifting.lift import VIEWS
from spilift.lifting.prior import BAND, CORE, Prior, cosines
from spilift.networks import Network
from spilift.optics.channels import detectors_text
from spilift.optics.resampling import resampled
from spilift.runtime.loading import load, model_path
from spilift.runtime.model import Model

_PREFIX, _HALF = "network.", ".half"
_STEM, _CELLS = "lift.pictures.0.weight", "decoder.logits"
_CONTEXT = "lift.context.weight"


def load_start(source: str) -> Model:
    model = load(source)
    if not model.reads_any_patterns:
        raise SpiliftError(
            f"Training can start only from a model of today's default system, and {source} is "
            "none. Train without --from, or start from digits, cells or shapes."
        )
    return model


@dataclass(frozen=True)
class Start:
    """All that a run takes from a model, which its one file holds."""

    model: Model
    content: bytes

    @classmethod
    def open(cls, source: str) -> Self:
        return cls(load_start(source), model_path(source).read_bytes())

    def imagined_scenes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, 64, 64) draws from its prior, about a mean of 0. They stand in for its data."""
        assert self.model.card.prior is not None
        prior = Prior.from_record(self.model.card.prior)
        spectra = rng.standard_normal((count, BAND, BAND), np.float32) * np.sqrt(prior.rest)
        shares = rng.standard_normal((count, len(prior.components)), np.float32)
        spectra[:, :CORE, :CORE] += (shares @ prior.components).reshape(-1, CORE, CORE)
        spectra[:, 0, 0] = 0
        synthesis = cosines(BAND, BAND).astype(np.float32)
        return synthesis.T @ spectra @ synthesis

    def copy_into(self, network: Network, classes: int, channels: int = 1) -> None:
        """For another grid or size, weights are resampled; for other classes, the last are new.

        A model of one detector starts on the mean of several, blind to how they differ.
        """
        if self.model.channels not in (1, channels):
            raise SpiliftError(
                f"The starting model reads {detectors_text(self.model.channels)}, and this run "
                f"is for {detectors_text(channels)}. Train without --from."
            )
        stored, fresh = self._weights(), network.state_dict()
        # The batch norms' counts of batches are not in the file.
        if any(value.dim() and name not in stored for name, value in fresh.items()):
            raise SpiliftError("The starting model's file lacks its weights. Train without --from.")
        weights = {name: stored.get(name, value) for name, value in fresh.items()}
        planes = fresh[_STEM].shape[1] // (parts_of(channels) * VIEWS)
        weights[_STEM] = _stem_for(stored[_STEM], parts_of(self.model.channels) * VIEWS, planes)
        if channels != self.model.channels:
            for name in (_STEM, _CONTEXT):
                known, weights[name] = weights[name], torch.zeros_like(fresh[name])
                weights[name][:, : known.shape[1]] = known
            for name in ("auxiliary.weight", "auxiliary.bias"):
                weights[name] = torch.cat(channels * [stored[name]])
        coarse = len(fresh["decoder.down"])
        ratio = coarse / len(stored["decoder.down"])
        for name in ("decoder.down", "decoder.along"):
            wanted = coarse, fresh[name].shape[1]
            weights[name] = resampled(stored[name], wanted, smooth=True) / ratio
        outputs = 1 if classes <= 2 else classes
        for name in (f"{_CELLS}.weight", f"{_CELLS}.bias"):
            if classes != len(self.model.classes):
                weights[name] = fresh[name]
            elif ratio != 1:
                cells = torch.unflatten(stored[name], 0, (outputs, -1)).mean(dim=1)
                weights[name] = cells.repeat_interleave(len(fresh[name]) // outputs, dim=0)
        network.load_state_dict(weights)

    def _weights(self) -> dict[str, Tensor]:
        """The exporter stores equal weights once, and `partitioned` large ones in 16 bits."""
        graph = onnx.load_from_string(self.content).graph
        values = {t.name.removesuffix(_HALF): numpy_helper.to_array(t) for t in graph.initializer}
        for node in graph.node:
            if node.op_type == "Identity" and node.input[0] in values:
                values[node.output[0]] = values[node.input[0]]
        return {
            name.removeprefix(_PREFIX): torch.tensor(value).float()
            for name, value in values.items()
            if name.startswith(_PREFIX)
        }


def _stem_for(kernels: Tensor, pictures: int, planes: int) -> Tensor:
    """On a finer grid, each picture comes as several planes, which share its kernel."""
    if kernels.shape[1] == pictures * planes:
        return kernels
    return (
        torch.unflatten(kernels, 1, (pictures, -1)).sum(dim=2).repeat_interleave(planes, dim=1)
        / planes
    )
