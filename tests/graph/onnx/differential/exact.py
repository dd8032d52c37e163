"""onnx's evaluator without the two things that make both peers give NaN or infinity by accident.

It computes in f64, where an f32 formula's inner values do not overflow. And its interpolations
keep an outlier from the outputs that give it no weight, where the peers multiply it by 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import op_resize, op_roi_align


def by_weight(interpolate: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> tuple[np.ndarray]:
    """`interpolate` must be linear."""
    y = interpolate(np.where(np.isfinite(x), x, 0))
    for outlier, places in [(np.nan, np.isnan(x)), (np.inf, x == np.inf), (-np.inf, x == -np.inf)]:
        if places.any():
            weights = interpolate(places.astype(x.dtype))
            y = y + np.where(weights == 0, 0, weights * outlier)
    return (y,)


class Resize(op_resize.Resize):
    def _run(self, x: np.ndarray, *operands: Any, **attributes: Any) -> Any:
        run = super()._run
        return by_weight(lambda part: run(part, *operands, **attributes)[0], x)


class RoiAlign(op_roi_align.RoiAlign):
    def _run(self, x: np.ndarray, *operands: Any, **attributes: Any) -> Any:
        run = super()._run
        if attributes["mode"] == "max":
            return run(x, *operands, **attributes)
        return by_weight(lambda part: run(part, *operands, **attributes)[0], x)


def wide(array: np.ndarray) -> np.ndarray:
    return array.astype(np.float64) if array.dtype == np.float32 else array


def widen(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(wide(numpy_helper.to_array(tensor)), tensor.name))
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.DOUBLE
            if attribute.HasField("g"):
                widen(attribute.g)


def exact_outputs(model: onnx.ModelProto, feed: dict[str, np.ndarray]) -> list[np.ndarray] | None:
    """None if the evaluator cannot run the graph in f64."""
    model = onnx.load_from_string(model.SerializeToString())
    widen(model.graph)
    try:
        evaluator = ReferenceEvaluator(model, new_ops=[Resize, RoiAlign])
        return [np.asarray(y) for y in evaluator.run(None, {k: wide(x) for k, x in feed.items()})]
    except Exception:
        return None
