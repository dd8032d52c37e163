"""How close to ONNX Runtime's a model's outputs must be, for each precision."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


class Oracle:
    """Judges the outputs of one list of requests."""

    def __init__(self, model: Model, requests: list[Tensors]) -> None:
        self.model = model
        self.requests = requests
        self.expected = self._run(model.path())

    def judge(self, outputs: list[Tensors], part: slice = slice(None)) -> Verdict:
        """The worst of the requests in `part`; for a quantised model, all of them together."""
        actual, expected = outputs[part], self.expected[part]
        error = max(relative_error(a, e) for a, e in zip(actual, expected, strict=True))
        if self.model.precision is Precision.F32 or math.isinf(error):
            return Verdict("the difference, as a share of the largest output,", error, TOLERANCE)
        if self.model.precision is Precision.F16:
            return Verdict("1 - cosine", 1 - min(map(cosine, actual, expected)), 1 - LEAST_COSINE)
        limit = QUANTISED_MARGIN * distance(expected, self._original[part])
        return Verdict("the distance from f32", distance(actual, self._original[part]), limit)

    @cached_property
    def _original(self) -> list[Tensors]:
        assert self.model.original
        return self._run(self.model.original())

    def _run(self, path: Path) -> list[Tensors]:
        return OnnxRuntime(path, self.requests, Setup(streams=1, threads=2)).outputs()
