"""Generated models of any number of nodes, in forms that can each make a compiler quadratic."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 8


class Builder:
    """A graph from "x", which is f32 [rows, WIDTH]."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, values: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def weights(self, *shape: int) -> str:
        return self.constant(self.random.uniform(-0.1, 0.1, shape).astype(np.float32))

    def model(self, result: str) -> onnx.ModelProto:
        self.nodes.append(helper.make_node("Identity", [result], ["y"]))
        x, y = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", WIDTH])
            for name in "xy"
        )
        graph = helper.make_graph(self.nodes, "generated", [x], [y], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)


def chain(graph: Builder, count: int) -> str:
    """Element-wise nodes, each after the last, all of which could be fused."""
    x = "x"
    for _ in range(count // 2):
        x = graph.add("Tanh", graph.add("Add", x, graph.weights(WIDTH)))
    return x


def wide(graph: Builder, count: int) -> str:
    """Branches of one input, all alive until one node joins them."""
    branches = [
        graph.add("Softmax", graph.add("Mul", "x", graph.weights(WIDTH))) for _ in range(count // 2)
    ]
    joined = graph.add("Concat", *branches, axis=1)
    stack = graph.add("Reshape", joined, graph.constant([0, len(branches), WIDTH]))
    return graph.add("ReduceMax", stack, graph.constant([1]), keepdims=0)


def residual(graph: Builder, count: int) -> str:
    """A transformer's blocks, so that paths double at each."""
    x = "x"
    scale = graph.constant(np.ones(WIDTH, np.float32))
    for _ in range(count // 5):
        product = graph.add("MatMul", x, graph.weights(WIDTH, WIDTH))
        change = graph.add("Relu", graph.add("Add", product, graph.weights(WIDTH)))
        x = graph.add("LayerNormalization", graph.add("Add", x, change), scale)
    return x


def skips(graph: Builder, count: int) -> str:
    """A U-Net: each value on the way down lives until its match on the way up."""
    down = ["x"]
    for _ in range(count // 3):
        down.append(graph.add("Softmax", down[-1]))
    x = down.pop()
    for skipped in reversed(down):
        x = graph.add("Softmax", graph.add("Add", x, skipped))
    return x


def shapes(graph: Builder, count: int) -> str:
    """Reshapes whose sizes are computed from the shape before, as exporters write them."""
    x = "x"
    first = graph.constant([0])
    tails = [graph.constant([2, -1]), graph.constant([-1])]
    for _ in range(count // 10):
        for tail in tails:
            rows = graph.add("Gather", graph.add("Shape", x), first)
            shape = graph.add("Concat", rows, tail, axis=0)
            x = graph.add("Softmax", graph.add("Reshape", x, shape))
    return x


FORMS: dict[str, Callable[[Builder, int], str]] = {
    form.__name__: form for form in (chain, wide, residual, skips, shapes)
}


def generate(form: str, count: int) -> bytes:
    """An ONNX file of about `count` nodes."""
    graph = Builder()
    file: bytes = graph.model(FORMS[form](graph, count)).SerializeToString()
    return file
