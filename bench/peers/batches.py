"""Requests that a peer's user has put into batches by hand, at no cost to the peer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bench.drivers.runner import Runner, Timing
from tests.support.traffic import Tensors, length_of, pad_together, sort_into_batches


class Batching(Protocol):
    @property
    def sizes(self) -> tuple[int, ...]:
        """Those worth trying, that which usually wins first."""

    @property
    def is_exact(self) -> bool:
        """Whether a request's results stay the same in a batch."""

    def cut(self, requests: list[Tensors], window: int, size: int) -> list[list[int]]:
        """The indices in each batch, when `window` requests wait at a time."""

    def join(self, requests: list[Tensors]) -> Tensors: ...

    def pick(self, outputs: Tensors, row: int, request: Tensors) -> Tensors:
        """One request's part of a batch's outputs."""


@dataclass(frozen=True)
class PaddedSentences:
    sizes: tuple[int, ...] = (4, 2, 8, 16)
    is_exact: bool = True

    def cut(self, requests: list[Tensors], window: int, size: int) -> list[list[int]]:
        return sort_into_batches(requests, window, size)

    def join(self, requests: list[Tensors]) -> Tensors:
        return pad_together(requests)

    def pick(self, outputs: Tensors, row: int, request: Tensors) -> Tensors:
        return {name: a[row : row + 1, : length_of(request)] for name, a in outputs.items()}


@dataclass(frozen=True)
class VoiceStreams:
    sizes: tuple[int, ...] = (128, 256, 64, 32)
    is_exact: bool = True

    def cut(self, requests: list[Tensors], window: int, size: int) -> list[list[int]]:
        indices = list(range(len(requests)))
        step = min(size, window)
        return [indices[first : first + step] for first in indices[::step]]

    def join(self, requests: list[Tensors]) -> Tensors:
        return requests[0] | {
            name: np.concatenate([each[name] for each in requests], axis)
            for name, axis in (("input", 0), ("state", 1))
        }

    def pick(self, outputs: Tensors, row: int, request: Tensors) -> Tensors:
        return {"output": outputs["output"][[row]], "stateN": outputs["stateN"][:, [row]]}


class Batched:
    """A peer that gets the requests in batches."""

    def __init__(
        self,
        start: Callable[[list[Tensors]], Runner],
        requests: list[Tensors],
        batching: Batching,
        window: int,
        size: int,
    ) -> None:
        self.requests = requests
        self.batching = batching
        self.batches = batching.cut(requests, window, size)
        self.peer = start([batching.join([requests[i] for i in batch]) for batch in self.batches])
        self.settings = f"{self.peer.settings}, batches of {size}"

    def run(self, passes: int) -> Timing:
        return self.peer.run(passes)

    def outputs(self) -> list[Tensors]:
        outputs = {}
        for batch, joined in zip(self.batches, self.peer.outputs(), strict=True):
            for row, index in enumerate(batch):
                outputs[index] = self.batching.pick(joined, row, self.requests[index])
        return [outputs[index] for index in range(len(self.requests))]
