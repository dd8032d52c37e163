"""The modes of sentence-transformers' Pooling module."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from plait._text.task import Vectors

# Each mode's flag in older files, and what it makes of the tokens' rows and their places from 1.
# Flags join the modes in this order.
_MODES: dict[str, tuple[str, Callable[[Vectors, Any], Any]]] = {
    "cls": ("cls_token", lambda rows, _: rows[0]),
    "max": ("max_tokens", lambda rows, _: rows.max(0)),
    "mean": ("mean_tokens", lambda rows, _: np.add.reduce(rows) / len(rows)),
    "mean_sqrt_len_tokens": (
        "mean_sqrt_len_tokens",
        lambda rows, _: rows.sum(0) / len(rows) ** 0.5,
    ),
    "weightedmean": ("weightedmean_tokens", lambda rows, places: np.average(rows, 0, places)),
    "lasttoken": ("lasttoken", lambda rows, _: rows[-1]),
}
FLAGS = {mode: f"pooling_mode_{flag}" for mode, (flag, _) in _MODES.items()}


def pool(modes: Sequence[str], rows: Vectors, skipped: int) -> Vectors:
    """Leaves out the first `skipped` rows."""
    places = range(skipped + 1, len(rows) + 1)
    return np.concatenate([_MODES[mode][1](rows[skipped:], places) for mode in modes])
