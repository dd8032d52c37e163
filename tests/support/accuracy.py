"""How close to ONNX Runtime's a model's outputs must be, for each precision."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.support import f64
from tests.support.models import Model, Precision
from tests.support.traffic import Tensors

TOLERANCE = 1e-4
LEAST_COSINE = 0.999
QUANTISED_MARGIN = 1.1


@dataclass(frozen=True)
class Verdict:
    measure: str
    error: float
    limit: float

    def __bool__(self) -> bool:
        return self.error <= self.limit

    def __str__(self) -> str:
        return f"{self.measure} is {self.error:.2e}, and may be {self.limit:.2e}"


def relative_error(actual: Tensors, expected: Tensors) -> float:
    """The largest difference, as a share of the largest value of the output that has it."""
    if {n: a.shape for n, a in actual.items()} != {n: e.shape for n, e in expected.items()}:
        return np.inf
    errors = [
        np.abs(actual[n] - e).max() / np.abs(e).max() if (actual[n] != e).any() else 0
        for n, e in expected.items()
    ]
    return np.inf if np.isnan(errors).any() else float(max(errors))


def flat(outputs: list[Tensors]) -> NDArray[np.float64]:
    arrays: list[Any] = [each[name].ravel() for each in outputs for name in sorted(each)]
    return np.concatenate(arrays, dtype=np.float64)


def cosine(actual: Tensors, expected: Tensors) -> float:
    a, e = flat([actual]), flat([expected])
    return float(a @ e / np.sqrt((a @ a) * (e @ e)))


def distance(actual: list[Tensors], expected: list[Tensors]) -> float:
    return float(np.linalg.norm(flat(actual) - flat(expected)) / np.linalg.norm(flat(expected)))


def worst_error(actual: list[Tensors], expected: list[Tensors]) -> float:
    return max(relative_error(a, e) for a, e in zip(actual, expected, strict=True))


class Oracle:
    """Judges the outputs of one list of requests."""

    def __init__(self, model: Model, requests: list[Tensors]) -> None:
        self.model = model
        self.requests = requests
        self.expected = [*map(model.settle, self._run(model.path()))]
        self._exact: dict[int, Tensors] = {}

    def judge(self, outputs: list[Tensors], part: slice = slice(None)) -> Verdict:
        """The worst of the requests in `part`; for a quantised model, all of them together."""
        actual, expected = [*map(self.model.settle, outputs[part])], self.expected[part]
        error = worst_error(actual, expected)
        if self.model.precision is Precision.F32 and TOLERANCE < error < math.inf:
            exact = [self._in_f64(index) for index in range(len(self.requests))[part]]
            measure = f"at {error:.1e} from ONNX Runtime, the difference from f64"
            return Verdict(measure, worst_error(actual, exact), worst_error(expected, exact))
        if self.model.precision is Precision.F32 or math.isinf(error):
            return Verdict("the difference, as a share of the largest output,", error, TOLERANCE)
        if self.model.precision is Precision.F16:
            return Verdict("1 - cosine", 1 - min(map(cosine, actual, expected)), 1 - LEAST_COSINE)
        limit = QUANTISED_MARGIN * distance(expected, self._original[part])
        return Verdict("the distance from f32", distance(actual, self._original[part]), limit)

    def _in_f64(self, index: int) -> Tensors:
        if index not in self._exact:
            self._exact[index] = f64.run(self.model.path(), self.requests[index])
        return self._exact[index]

    @cached_property
    def _original(self) -> list[Tensors]:
        assert self.model.original
        return self._run(self.model.original())

    def _run(self, path: Path) -> list[Tensors]:
        # Late, so that it can first be told not to report its use to its maker.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 2
        options.log_severity_level = 3
        # Without VNNI, its quantised matmuls would saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return [dict(zip(names, session.run(None, each), strict=True)) for each in self.requests]
