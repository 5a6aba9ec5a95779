"""From a trained network to the one ONNX file that is the model."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from spilift.files import atomic
from spilift.networks.grid_lifts import RegressionLift
from spilift.networks.network import Network, decide
from spilift.runtime.card import SEAL_KEY, SEAL_LENGTH, ModelCard, seal
from spilift.runtime.model import INPUT, LOGITS

_OPSET = 17
_LARGE_MATRIX = 2**14


class _Deployed(nn.Module):
    """Readings to class ids and logits, or to an image. The auxiliary branch is never reached."""

    def __init__(self, network: Network, output: str) -> None:
        super().__init__()
        self.network, self.output = network, output

    def forward(self, readings: Tensor) -> tuple[Tensor, ...]:
        result = self.network.infer(readings)
        return (decide(result), result) if self.output == "mask" else (result.squeeze(1),)


def _halved(content: bytes) -> bytes:
    """Store in 16 bits the large matrices that lose nothing by it. Loading widens them once."""
    model = onnx.load_from_string(content)
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        is_large = values.dtype == np.float32 and values.size >= _LARGE_MATRIX
        if is_large and np.array_equal(values, half := values.astype(np.float16)):
            stored = f"{tensor.name}.half"
            widen = onnx.helper.make_node("Cast", [stored], [tensor.name], to=tensor.data_type)
            model.graph.node.insert(0, widen)
            tensor.CopyFrom(onnx.numpy_helper.from_array(half, stored))
    return model.SerializeToString()


def export_model(network: Network, card: ModelCard, path: Path) -> None:
    deployed = _Deployed(network, card.output).eval()
    example = torch.linspace(-1, 1, card.acquisition.measurements).unsqueeze(0)
    buffer, outputs = io.BytesIO(), ["mask", LOGITS] if card.output == "mask" else ["image"]
    # The tracing exporter takes a second where the torch.export one takes ten or more. Its
    # warnings concern shapes, which the tests check at several batch sizes.
    with warnings.catch_warnings(action="ignore"):
        deployed(example)  # Constants are cached at first use, which must not be inside the trace.
        torch.onnx.export(
            deployed,
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=outputs,
            dynamic_axes={name: {0: "captures"} for name in (INPUT, *outputs)},
            opset_version=_OPSET,
            dynamo=False,
        )
    # Joined protobuf messages merge, which puts the seal's own characters at the very end.
    trailer = onnx.ModelProto()
    onnx.helper.set_model_props(trailer, card.to_metadata() | {SEAL_KEY: "0" * SEAL_LENGTH})
    graph = buffer.getvalue()
    graph = _halved(graph) if isinstance(network.lift, RegressionLift) else graph
    content = graph + trailer.SerializeToString()
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(memoryview(content)[:-SEAL_LENGTH])
        file.write(seal(content))
