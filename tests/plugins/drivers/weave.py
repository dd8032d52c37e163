"""For test_mocks.py, on CUDA's idle mock: python -m tests.plugins.drivers.weave MODEL MOCK

Prints MiniLM's launches for a group of 2 and of 256, and the share of warm groups that are graphs.
"""

import ctypes
import sys

import numpy as np

import plait
from tests.support import traffic

ROUNDS = 300


def main(file: str, mock: str) -> None:
    locate = ctypes.CDLL(mock).mock_counts
    locate.restype = ctypes.POINTER(ctypes.c_size_t * 3)
    requests = traffic.sentences(traffic.mixed_lengths(4096))
    random = np.random.default_rng(0)

    def counts(model: plait.Model, sizes: list[int]) -> np.ndarray:
        """The launches, graphs and waits for groups of those sizes."""
        before = np.array(locate().contents)
        for size in sizes:
            chosen = random.choice(len(requests), size)
            for future in [model.submit(requests[index]) for index in chosen]:
                future.result()
        return np.array(locate().contents) - before

    def compiled(group_wait: float) -> plait.Model:
        options = {"hint": "throughput", "streams": 1, "group_wait": group_wait}
        return plait.Core().compile(file, device="cuda", fallback=False, **options)

    model = compiled(0.5)
    counts(model, [256, 256])
    print(counts(model, [2])[0], counts(model, [256])[0])

    model = compiled(0.002)
    counts(model, random.integers(2, 257, 2 * ROUNDS).tolist())
    _, graphs, waits = counts(model, random.integers(2, 257, ROUNDS).tolist())
    print(graphs / waits)


if __name__ == "__main__":
    main(*sys.argv[1:])
