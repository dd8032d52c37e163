"""How close to ONNX Runtime's a model's outputs must be, for each precision."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import f64
from bench.models import Model, Precision
from bench.peers import OnnxRuntime, Setup
from bench.runner import TOLERANCE, relative_error
from bench.traffic import Tensors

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
        self.expected = self._run(model.path())
        self._exact: dict[int, Tensors] = {}

    def judge(self, outputs: list[Tensors], part: slice = slice(None)) -> Verdict:
        """The worst of the requests in `part`; for a quantised model, all of them together."""
        actual, expected = outputs[part], self.expected[part]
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
        return OnnxRuntime(path, self.requests, Setup(streams=1, threads=2)).outputs()
