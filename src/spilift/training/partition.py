"""Laying out a model file so that its parts can be run alone, with no ONNX library.

ONNX Runtime computes all of a graph, whatever is asked of it. Joined protobuf messages merge, so
the file is written as many small ones, and a part is the byte ranges of those that it needs.
"""

import base64
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, numpy_helper

from spilift.runtime.graphs import PARTS

_LARGE = 2**12


def partitioned(model: ModelProto) -> tuple[bytes, dict[str, Any]]:
    """The whole graph, and for each of its PARTS a `header` in base64 and `ranges` of bytes."""
    graph = model.graph
    _shrink(graph)
    ends = {value.name: value for value in (*graph.input, *graph.output)}

    def header(source: str, outputs: list[str] | tuple[str, ...]) -> bytes:
        frame = GraphProto(
            name="spilift", input=[ends[source]], output=[ends[name] for name in outputs]
        )
        shell = ModelProto(
            ir_version=model.ir_version, opset_import=model.opset_import, graph=frame
        )
        return shell.SerializeToString()

    parts = {name: part for name, part in PARTS.items() if ends.keys() >= set(part[1])}
    needs = {name: _needed(graph, *ends_of_part) for name, ends_of_part in parts.items()}
    pieces = [(tensor.name, GraphProto(initializer=[tensor])) for tensor in graph.initializer]
    pieces += [(node.output[0], GraphProto(node=[node])) for node in graph.node]
    content = bytearray(header(graph.input[0].name, [value.name for value in graph.output]))
    ranges: dict[str, list[list[int]]] = {name: [] for name in parts}
    for value, piece in pieces:
        start = len(content)
        content += ModelProto(graph=piece).SerializeToString()
        for spans in (ranges[name] for name in parts if value in needs[name]):
            if spans and spans[-1][1] == start:
                spans[-1][1] = len(content)
            else:
                spans.append([start, len(content)])
    return bytes(content), {
        name: {"header": base64.b64encode(header(*PARTS[name])).decode(), "ranges": ranges[name]}
        for name in parts
    }


def _needed(graph: GraphProto, source: str, outputs: tuple[str, ...]) -> set[str]:
    """The values that the outputs depend on, from the source onwards."""
    needed = set(outputs) - {source}
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed |= {*node.input, *node.output} - {source}
    return needed


def _shrink(graph: GraphProto) -> None:
    """Store kernels in 16 bits, and all else that loses nothing by it. Loading widens them once."""
    nodes: list[NodeProto] = []
    for node in graph.node:
        if node.op_type == "Constant":
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
        else:
            nodes.append(node)
    for tensor in graph.initializer:
        if tensor.data_type != TensorProto.FLOAT or np.prod(tensor.dims) < _LARGE:
            continue
        values = numpy_helper.to_array(tensor)
        with np.errstate(over="ignore"):
            half = values.astype(np.float16)
        if np.array_equal(values, half) or (values.ndim == 4 and np.isfinite(half).all()):
            stored = f"{tensor.name}.half"
            nodes.insert(
                0, onnx.helper.make_node("Cast", [stored], [tensor.name], to=TensorProto.FLOAT)
            )
            tensor.CopyFrom(numpy_helper.from_array(half, stored))
    del graph.node[:]
    graph.node.extend(nodes)
