"""One ONNX node with its operands, and the arrays that fill them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
# Larger arrays repeat this many random elements. It is prime, so that no two rows are alike.
PERIOD = 1_000_003
# An axis of an input is declared dynamic from this size on, as an image's and a list's are.
DYNAMIC_FROM = 33


def reals(*shape: int, low: float = -2, high: float = 2, dtype: DTypeLike = np.float32) -> Array:
    block = np.random.default_rng(shape).uniform(low, high, min(math.prod(shape), PERIOD))
    return np.resize(block.astype(dtype), shape)


def integers(*shape: int, high: int, dtype: DTypeLike = np.int64) -> Array:
    return reals(*shape, low=0, high=high, dtype=dtype)


def mask(*shape: int, share: float) -> Array:
    return reals(*shape, low=0, high=1) < share


class Fed:
    """An operand that the request brings. Any other is an initializer, or with None left out."""

    def __init__(self, array: Array) -> None:
        self.array = array


def fed(*shape: int, **options: Any) -> Fed:
    return Fed(reals(*shape, **options))


class Node:
    def __init__(
        self, op_type: str, *operands: Any, outputs: int = 1, opset: int = 22, **attributes: Any
    ) -> None:
        self.feeds: dict[str, Array] = {}
        names, constants = [], []
        for index, operand in enumerate(operands):
            names.append("" if operand is None else f"x{index}")
            if isinstance(operand, Fed):
                self.feeds[names[-1]] = operand.array
            elif operand is not None:
                array = np.asarray(operand)
                is_literal = array.dtype == np.float64 and not isinstance(operand, np.ndarray)
                array = array.astype(np.float32) if is_literal else array
                constants.append(numpy_helper.from_array(array, names[-1]))
        domain, _, name = op_type.rpartition(".")
        results = [f"y{index}" for index in range(outputs)]
        node = helper.make_node(name, names, results, domain=domain, **attributes)
        inputs = [declared(name, array) for name, array in self.feeds.items()]
        ports = [onnx.ValueInfoProto(name=result) for result in results]
        graph = helper.make_graph([node], op_type, inputs, ports, constants)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        self.file: bytes = model.SerializeToString()


def declared(name: str, array: Array) -> onnx.ValueInfoProto:
    shape = [
        f"size_{size}" if size >= DYNAMIC_FROM and (axis != 1 or array.ndim < 4) else size
        for axis, size in enumerate(array.shape)
    ]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


# Makes the node for a multiple of the real size.
Case = Callable[[int], Node]
