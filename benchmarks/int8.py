"""What 8-bit convolutions would gain and cost the bundled models, on validation scenes.

python benchmarks/int8.py
"""

import tempfile
from functools import partial
from pathlib import Path

import onnxruntime
from common import median_seconds, print_machine
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

import spilift
from spilift.datasets import load_dataset
from spilift.runtime.loading import BUNDLED_FOLDER
from spilift.runtime.model import Model


class Captures(CalibrationDataReader):
    def __init__(self, readings):
        self._feeds = ({"readings": one[None]} for one in readings)

    def get_next(self):
        return next(self._feeds, None)


def quantised(name: str, model: Model, readings, scratch: Path) -> Model:
    quantize_static(
        BUNDLED_FOLDER / f"{name}.onnx",
        scratch,
        Captures(readings),
        op_types_to_quantize=["Conv", "Relu", "Add", "Resize"],
        per_channel=True,
        activation_type=QuantType.QUInt8,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return Model(onnxruntime.InferenceSession(scratch, options), model.card, workers=1)


print_machine()
for name, data in (("digits", "mnist"), ("cells", "wbc")):
    model, dataset = spilift.load(name), load_dataset(data)
    readings = model.acquisition.measure(dataset.train.thinned(128).scenes()).copy()
    with tempfile.TemporaryDirectory() as folder:
        rival = quantised(name, model, readings, Path(folder, "int8.onnx"))
    for kind, one in (("float32", model), ("int8", rival)):
        seconds = median_seconds(partial(one.predict, readings[0]), 3000, warm_up=200)
        score = spilift.evaluate(one, dataset, split="val")["foreground_miou"]
        print(f"{name}, {kind}: {1e3 * seconds:.3f} ms, {100 * score:.2f}")
