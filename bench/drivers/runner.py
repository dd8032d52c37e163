"""What the benchmarks need of each runtime."""

from dataclasses import dataclass
from typing import Protocol

from tests.support.traffic import Tensors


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
