"""Runs an f32 model in f64 with ONNX's reference evaluator, to show what rounding costs."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tests.support.traffic import Tensors


class Erf(OpRun):
    """The evaluator's own rounds to f32."""

    def _run(self, x: Any) -> tuple[Any]:
        return (np.fromiter(map(math.erf, x.ravel().data), x.dtype, x.size).reshape(x.shape),)


def widened(array: Any) -> Any:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def run(path: Path, request: Tensors) -> Tensors:
    """One node at a time, because the evaluator would keep every value to the end."""
    model = onnx.load(path)
    graph = model.graph
    opsets = {each.domain: each.version for each in model.opset_import}
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    values = {name: widened(array) for name, array in (constants | request).items()}
    last_use = {name: index for index, node in enumerate(graph.node) for name in node.input}
    last_use |= {output.name: len(graph.node) for output in graph.output}
    for index, node in enumerate(graph.node):
        evaluator = ReferenceEvaluator(node, opsets=opsets, new_ops=[Erf])
        results = evaluator.run(None, {name: values[name] for name in node.input if name})
        values.update(zip(node.output, map(widened, results), strict=False))
        values = {name: array for name, array in values.items() if last_use.get(name, 0) > index}
    return values
