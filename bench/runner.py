"""What the benchmarks need of each runtime."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bench.traffic import Tensors

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Timing:
    seconds: float
    median_latency: float


class Runner(Protocol):
    """A runtime, in one configuration, with its model compiled and its list of requests."""

    @property
    def settings(self) -> str: ...

    def run(self, passes: int) -> Timing:
        """Serves the whole list `passes` times over."""

    def outputs(self) -> list[Tensors]:
        """The outputs of each request, computed as `run` computes them."""


def relative_error(actual: Tensors, expected: Tensors) -> float:
    """The largest difference, as a share of the largest value of the output that has it."""
    if {n: a.shape for n, a in actual.items()} != {n: e.shape for n, e in expected.items()}:
        return np.inf
    errors = [np.abs(actual[n] - e).max() / np.abs(e).max() for n, e in expected.items()]
    return np.inf if np.isnan(errors).any() else float(max(errors))
