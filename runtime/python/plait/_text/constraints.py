"""The tokens that generation_config.json forbids at some steps only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from plait import _checks


@dataclass(frozen=True)
class Constraints:
    """Each field means what it does in Transformers."""

    min_length: int
    min_new_tokens: int
    no_repeat_ngram_size: int
    begin_suppress_tokens: list[int]
    bad_words_ids: list[list[int]]

    @staticmethod
    def of(config: Mapping[str, Any]) -> "Constraints | None":
        """None if there are none, which saves a call into Python for each token."""
        counts = {
            key: _checks.integer(key, config.get(key, 0), 0)
            for key in ("min_length", "min_new_tokens", "no_repeat_ngram_size")
        }
        if "min_new_tokens" in config:
            counts["min_length"] = 0
        first = _checks.tokens("begin_suppress_tokens", config.get("begin_suppress_tokens", []))
        listed = _checks.several(config.get("bad_words_ids", []))
        words = [word for each in listed if (word := _checks.tokens("bad_words_ids", each))]
        if not (first or words or any(counts.values())):
            return None
        return Constraints(**counts, begin_suppress_tokens=first, bad_words_ids=words)

    def apply(
        self,
        prompt_length: int,
        stop_tokens: Sequence[int],
        tokens: NDArray[np.int64],
        logits: NDArray[np.float32],
    ) -> None:
        count = len(tokens)
        banned: list[int] = []
        if count < max(self.min_length, prompt_length + self.min_new_tokens):
            banned += stop_tokens
        if count == prompt_length:
            banned += self.begin_suppress_tokens
        for *start, last in self.bad_words_ids:
            if start or last not in stop_tokens:
                is_next = len(start) < count and tokens[count - len(start) :].tolist() == start
                banned += [last] if is_next else []
        if 0 < (size := self.no_repeat_ngram_size) <= count:
            grams = sliding_window_view(tokens, size)
            banned += grams[(grams[:, :-1] == tokens[count - size + 1 :]).all(1), -1].tolist()
        logits[[token for token in banned if token < len(logits)]] = -np.inf
