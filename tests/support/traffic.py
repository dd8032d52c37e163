"""The requests that the benchmarks send: the same in every run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]


def mixed_lengths(count: int) -> list[int]:
    """Sentence lengths in tokens: log-normal, with median 24 and sigma 0.8, within 4 to 256."""
    lengths = np.random.default_rng(0).lognormal(np.log(24), 0.8, count)
    return [int(length) for length in lengths.round().clip(4, 256)]


def sentences(lengths: list[int], segments: bool = True) -> list[Tensors]:
    """One request for a BERT-like model for each length, of tokens that stand for words."""
    random = np.random.default_rng(1)
    return [
        {
            "input_ids": random.integers(2000, 30000, (1, length)),
            "attention_mask": np.ones((1, length), np.int64),
            **({"token_type_ids": np.zeros((1, length), np.int64)} if segments else {}),
        }
        for length in lengths
    ]


def images(count: int) -> list[Tensors]:
    random = np.random.default_rng(2)
    shape = (1, 3, 224, 224)
    return [{"pixel_values": random.standard_normal(shape, np.float32)} for _ in range(count)]


def length_of(sentence: Tensors) -> int:
    return int(sentence["input_ids"].shape[1])


def sort_into_batches(requests: list[Tensors], window: int, size: int) -> list[list[int]]:
    """The indices in each batch, when every `window` sentences are sorted by length and cut up."""
    batches = []
    for start in range(0, len(requests), window):
        waiting = range(start, min(start + window, len(requests)))
        # The longest go first, so that the streams finish together.
        order = sorted(waiting, key=lambda index: -length_of(requests[index]))
        batches += [order[first : first + size] for first in range(0, len(order), size)]
    return batches


def pad_together(batch: list[Tensors]) -> Tensors:
    """One request of all these sentences. The zeros in the mask hide the padding."""
    longest = max(map(length_of, batch))
    return {
        name: np.concatenate(
            [np.pad(one[name], ((0, 0), (0, longest - length_of(one)))) for one in batch]
        )
        for name in batch[0]
    }
