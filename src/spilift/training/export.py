"""From a trained network to the one ONNX file that is the model."""

import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from spilift.errors import SpiliftError
from spilift.files import atomic
from spilift.networks.classifier import Classifier
from spilift.networks.compact import Compact
from spilift.networks.judge import Judge, exhibits
from spilift.networks.network import Network, decide
from spilift.optics import Acquisition
from spilift.optics.channels import channel_shape
from spilift.runtime.card import SEAL_KEY, SEAL_LENGTH, ModelCard, seal
from spilift.runtime.graphs import JUDGEMENT, LABEL, LIFTED, LOGITS, PICTURE, READINGS, Graphs
from spilift.runtime.model import Model
from spilift.tasks import Task
from spilift.training.objectives import OBJECTIVES
from spilift.training.partition import partitioned

_OPSET = 17


class _Deployed(nn.Module):
    """Readings to the task's result and, for masks, logits. An auxiliary branch is left out."""

    def __init__(self, network: Network, task: Task) -> None:
        super().__init__()
        self.network, self._decode = network, OBJECTIVES[task.name].decode
        self.outputs = [task.name, LOGITS] if task.needs_masks else [task.name]

    def forward(self, readings: Tensor) -> tuple[Tensor, ...]:
        result = self.network.infer(readings)
        return (self._decode(result), result)[: len(self.outputs)]


class _Judged(nn.Module):
    def __init__(self, network: Compact, judge: Judge, classifier: Classifier | None) -> None:
        super().__init__()
        self.network, self.judge, self.classifier = network, judge, classifier
        self.outputs = ["mask", LOGITS, JUDGEMENT, PICTURE, LIFTED]
        if classifier is not None:
            self.outputs.append(LABEL)

    def forward(self, readings: Tensor) -> tuple[Tensor, ...]:
        lifted = self.network.front(readings)
        logits, picture = self.network(lifted, with_auxiliary=True)
        ruling = self.judge(*exhibits(lifted, logits, self.network.grid))
        judgement = torch.cat([ruling[:, :-1].softmax(dim=1), ruling[:, -1:].sigmoid()], dim=1)
        if self.network.detectors == 1:
            picture = picture.squeeze(1)
        outputs = decide(logits), logits, judgement, picture, lifted
        return outputs if self.classifier is None else (*outputs, self.classifier(lifted))


def export_graph(
    network: Network,
    acquisition: Acquisition,
    task: Task,
    judge: Judge | None = None,
    classifier: Classifier | None = None,
) -> tuple[bytes, dict[str, Any] | None]:
    """The serialised graph and, for the default system, the card's `parts`."""
    deployed: _Deployed | _Judged = _Deployed(network, task)
    channels = 1
    if isinstance(network, Compact):
        channels = network.detectors
        deployed = _Judged(network, judge or Judge(channels), classifier)
    example = torch.linspace(-1, 1, 2 * channels * acquisition.measurements)
    example, buffer = example.view(2, *channel_shape(channels), -1), io.BytesIO()
    try:
        # The tracing exporter takes a second where the torch.export one takes ten or more, so
        # pyproject.toml bounds torch. Its warnings concern shapes, which the tests check.
        with warnings.catch_warnings(action="ignore"):
            # Constants are cached at first use, which must not be inside the trace.
            shape = tuple(deployed.eval()(example)[0].shape[1:])
            torch.onnx.export(
                deployed,
                (example,),
                buffer,  # type: ignore[arg-type]
                input_names=[READINGS],
                output_names=list(deployed.outputs),
                dynamic_axes={name: {0: "captures"} for name in (READINGS, *deployed.outputs)},
                opset_version=_OPSET,
                dynamo=False,
                # Unfolded weights keep their names, so that training can start from the file.
                do_constant_folding=not isinstance(network, Compact),
            )
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        reason = str(error).partition("\n")[0]
        raise SpiliftError(f"The network cannot be run and exported to ONNX: {reason}") from error
    if shape != acquisition.size:
        raise SpiliftError(f"The network gives {shape} for each scene, and not {acquisition.size}.")
    if isinstance(network, Compact):
        graph, parts = partitioned(onnx.load_from_string(buffer.getvalue()))
        return graph, parts | {"grid": network.grid}
    return buffer.getvalue(), None


def open_model(graph: bytes, card: ModelCard) -> Model:
    """The model that `write_model` would write."""
    graphs = Graphs(graph, threads=None)
    graphs.use_parts(card.parts)
    return Model(graphs, card)


def write_model(graph: bytes, card: ModelCard, path: Path) -> None:
    # Joined protobuf messages merge, which puts the seal's own characters at the very end.
    trailer = onnx.ModelProto()
    onnx.helper.set_model_props(trailer, card.to_metadata() | {SEAL_KEY: "0" * SEAL_LENGTH})
    content = graph + trailer.SerializeToString()
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(memoryview(content)[:-SEAL_LENGTH])
        file.write(seal(content))
