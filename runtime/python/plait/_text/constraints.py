"""The tokens that generation_config.json forbids or forces at some steps only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from plait import _checks

_COUNTS = "min_length", "min_new_tokens", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size"
_TOKENS = "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"


@dataclass(frozen=True)
class Bounds:
    """Of one request."""

    # What the encoder reads, if there is one.
    prompt: NDArray[np.int64]
    # How many tokens the decoder has at the start, and at most.
    start: int
    end: int
    stop_tokens: Sequence[int]


def _repeats(size: int, earlier: NDArray[np.int64], tokens: NDArray[np.int64]) -> list[int]:
    """The tokens with which `tokens` would end in one of the n-grams of `earlier`."""
    if not 0 < size <= min(len(earlier), len(tokens) + 1):
        return []
    grams = sliding_window_view(earlier, size)
    return list(grams[(grams[:, :-1] == tokens[len(tokens) - size + 1 :]).all(1), -1].tolist())


@dataclass(frozen=True)
class Constraints:
    """Each field means what it does in Transformers."""

    min_length: int
    min_new_tokens: int
    no_repeat_ngram_size: int
    encoder_no_repeat_ngram_size: int
    begin_suppress_tokens: list[int]
    forced_bos_token_id: list[int]
    forced_eos_token_id: list[int]
    bad_words_ids: list[list[int]]

    @staticmethod
    def of(config: Mapping[str, Any]) -> "Constraints | None":
        """None if there are none, which saves a call into Python for each token."""
        found: dict[str, Any] = {
            key: _checks.integer(key, config.get(key, 0), 0) for key in _COUNTS
        }
        if "min_new_tokens" in config:
            found["min_length"] = 0
        found |= {key: _checks.tokens(key, config.get(key, [])) for key in _TOKENS}
        listed = _checks.several(config.get("bad_words_ids", []))
        words = [word for each in listed if (word := _checks.tokens("bad_words_ids", each))]
        return Constraints(**found, bad_words_ids=words) if words or any(found.values()) else None

    def apply(self, bounds: Bounds, tokens: NDArray[np.int64], logits: NDArray[np.float32]) -> None:
        count = len(tokens)
        forced = self.forced_eos_token_id if count == bounds.end - 1 else []
        if forced := forced or (self.forced_bos_token_id if count == 1 else []):
            logits[:] = -np.inf
            logits[forced] = 0
            return
        banned: list[int] = []
        if count < max(self.min_length, bounds.start + self.min_new_tokens):
            banned += bounds.stop_tokens
        if count == max(bounds.start, 1 + bool(self.forced_bos_token_id)):
            banned += self.begin_suppress_tokens
        for *start, last in self.bad_words_ids:
            if start or last not in bounds.stop_tokens:
                is_next = len(start) < count and tokens[count - len(start) :].tolist() == start
                banned += [last] if is_next else []
        banned += _repeats(self.no_repeat_ngram_size, tokens, tokens)
        banned += _repeats(self.encoder_no_repeat_ngram_size, bounds.prompt, tokens)
        logits[[token for token in banned if token < len(logits)]] = -np.inf
