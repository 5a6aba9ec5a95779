"""From a trained network to the one ONNX file that is the model."""

import io
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from spilift.files import atomic
from spilift.networks.network import Network, decide
from spilift.runtime.card import SEAL_KEY, SEAL_LENGTH, ModelCard, seal
from spilift.runtime.model import INPUT

_OPSET = 17


class _Deployed(nn.Module):
    """Raw readings to class ids or an image. The auxiliary branch is never reached."""

    def __init__(self, network: Network, output: str) -> None:
        super().__init__()
        self.network, self.output = network, output

    def forward(self, readings: Tensor) -> Tensor:
        result = self.network.infer(readings)
        return decide(result) if self.output == "mask" else result.squeeze(1)


def export_model(network: Network, card: ModelCard, path: Path) -> None:
    deployed = _Deployed(network, card.output).eval()
    example = torch.linspace(-1, 1, card.acquisition.measurements).unsqueeze(0)
    buffer = io.BytesIO()
    # The tracing exporter takes a second where the torch.export one takes ten or more. Its
    # warnings concern shapes, which the tests check at several batch sizes.
    with warnings.catch_warnings(action="ignore"):
        deployed(example)  # Constants are cached at first use, which must not be inside the trace.
        torch.onnx.export(
            deployed,
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=[card.output],
            dynamic_axes={INPUT: {0: "captures"}, card.output: {0: "captures"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    # Joined protobuf messages merge, which puts the seal's own characters at the very end.
    trailer = onnx.ModelProto()
    onnx.helper.set_model_props(trailer, card.to_metadata() | {SEAL_KEY: "0" * SEAL_LENGTH})
    buffer.write(trailer.SerializeToString())
    content = buffer.getvalue()
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(memoryview(content)[:-SEAL_LENGTH])
        file.write(seal(content))
