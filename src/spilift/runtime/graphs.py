"""Running a model file, or the part of it that a call needs, with ONNX Runtime."""

import base64
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime

READINGS, LIFTED = "readings", "lifted"
LOGITS, JUDGEMENT, PICTURE, LABEL = "logits", "judgement", "picture", "label"
PARTS: dict[str, tuple[str, tuple[str, ...]]] = {
    "predict": (READINGS, ("mask",)),
    "assess": (READINGS, ("mask", LOGITS, JUDGEMENT, LIFTED)),
    "predict lifted": (LIFTED, ("mask", LOGITS)),
    "assess lifted": (LIFTED, ("mask", LOGITS, JUDGEMENT)),
    "draw": (LIFTED, (PICTURE,)),
    "name": (LIFTED, (LABEL,)),
}
"""Each part of a default model: its input and its outputs. Only one with labels has the last."""
_SMALL_BYTES = 2**24
_CHUNK = 8


class Graphs:
    def __init__(self, content: bytes, threads: int | None) -> None:
        self._options = onnxruntime.SessionOptions()
        self._options.log_severity_level = 4
        # A small network's layers are too short to share out, so each core takes whole captures.
        is_small = len(content) < _SMALL_BYTES
        self._options.intra_op_num_threads = 1 if is_small else threads or 0
        self._workers = (threads or os.cpu_count() or 1) if is_small else 1
        self._content, self._parts = content, dict[str, Any]()
        self._sessions = {"": self._open(content)}
        self.metadata: Mapping[str, str] = self._sessions[""].get_modelmeta().custom_metadata_map

    def use_parts(self, parts: Mapping[str, Any] | None) -> None:
        """Keep the file's bytes if the card lists parts of them, and else the whole graph."""
        if parts:
            self._parts, self._sessions = dict(parts), {}
        else:
            self._content = b""

    def _open(self, content: bytes) -> onnxruntime.InferenceSession:
        providers = ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(
            content, self._options, providers, enable_fallback=False
        )

    def run(self, part: str, outputs: Sequence[str], batch: np.ndarray) -> list[np.ndarray]:
        """These outputs for a float32 batch of the part's input."""
        source, key = PARTS[part][0], part if self._parts else ""
        if key not in self._sessions:
            header, ranges = self._parts[key]["header"], self._parts[key]["ranges"]
            pieces = [self._content[start:end] for start, end in ranges]
            self._sessions[key] = self._open(b"".join([base64.b64decode(header), *pieces]))
        session = self._sessions[key]
        if 0 < len(batch) <= _CHUNK:
            return session.run(outputs, {source: batch})
        probe = session.run(outputs, {source: np.ones((1, *batch.shape[1:]), np.float32)})
        results = [np.empty((len(batch), *one.shape[1:]), one.dtype) for one in probe]

        def fill(start: int) -> None:
            chunk = slice(start, start + _CHUNK)
            pieces = session.run(outputs, {source: batch[chunk]})
            for result, piece in zip(results, pieces, strict=True):
                result[chunk] = piece

        with ThreadPoolExecutor(self._workers) as pool:
            list(pool.map(fill, range(0, len(batch), _CHUNK)))
        return results
