"""Whisper's special tokens, and the rules by which they follow each other."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from plait import _checks
from plait._text.files import TextFiles
from plait._text.settings import Settings


def _ids(name: str, value: object) -> dict[str, int]:
    """By their names, without <| and |>."""
    named = _checks.mapping(name, value)
    ids = _checks.tokens(name, list(named.values()))
    return {key.strip("<|>"): id for key, id in zip(named, ids, strict=True)}


class SpecialTokens:
    """Text comes first in the vocabulary, then `end` and the other special tokens, and last the
    timestamps."""

    def __init__(self, files: TextFiles) -> None:
        settings = Settings(files, "", "generation_config.json", needed=True)

        def need(key: str) -> int:
            if not (found := settings.get(key, _checks.tokens)):
                raise settings.damaged(f"it has no {key}")
            return found[0]

        self.start, self.end = need("decoder_start_token_id"), need("eos_token_id")
        self.no_timestamps = need("no_timestamps_token_id")
        self.no_speech, self.first_timestamp = self.no_timestamps - 1, self.no_timestamps + 1
        self.previous = settings.get("prev_sot_token_id", _checks.integer, 0)
        self.latest_start = settings.get("max_initial_timestamp_index", _checks.integer, 0)
        self.never_first = settings.get("begin_suppress_tokens", _checks.tokens) or []
        # Both are empty for a model that knows only English.
        self.languages: dict[str, int] = {}
        self.tasks: dict[str, int] = {}
        if settings.get("is_multilingual", _checks.flag) is not False:
            self.languages = settings.get("lang_to_id", _ids) or {}
            self.tasks = settings.get("task_to_id", _ids) or {}
            if not self.languages or "transcribe" not in self.tasks:
                raise settings.damaged("a multilingual model needs lang_to_id and task_to_id")


class WindowRules:
    """The logits processor of one window, whose prompt ends with the start token.

    The logits after that token tell the language, and whether anyone speaks. So the tokens that
    set the task are not in the prompt: each is the likeliest of its list in `opening`.
    """

    def __init__(self, special: SpecialTokens, opening: Sequence[list[int]], timed: bool) -> None:
        self._special, self._opening, self._is_timed = special, opening, timed
        self.no_speech_probability = 0.0
        self._steps = 0
        # The tokens after the opening, the last timestamp of them, and their log-probabilities.
        self._said: list[int] = []
        self._latest = -1
        self._total = 0.0
        # Of the step before: its logits less the largest, and the logarithm of their weight.
        self._gaps, self._log_weight = np.zeros(0, np.float32), 0.0

    def __call__(self, tokens: NDArray[np.int64], logits: NDArray[np.float32]) -> None:
        special, step = self._special, self._steps - len(self._opening)
        if self._steps == 0:
            self._weigh(logits)
            self.no_speech_probability = math.exp(self._log_probability(special.no_speech))
        self._steps += 1
        if step < 0:
            allowed = self._opening[step]
            chosen = allowed[logits[allowed].argmax()]
            logits.fill(-np.inf)
            logits[chosen] = 0
            return
        logits[special.no_speech] = -np.inf
        if step == 0:
            logits[special.never_first] = -np.inf
        else:
            self._note(int(tokens[-1]))
        if self._is_timed:
            self._keep_time(logits)
        self._weigh(logits)

    def mean_log_probability(self, last: int) -> float:
        """Of the tokens after the opening. No call has seen the last of them."""
        return (self._total + self._log_probability(last)) / (len(self._said) + 1)

    def _weigh(self, logits: NDArray[np.float32]) -> None:
        self._gaps = logits - logits.max()
        self._log_weight = math.log(np.exp(self._gaps).sum())

    def _log_probability(self, token: int) -> float:
        return float(self._gaps[token]) - self._log_weight

    def _note(self, token: int) -> None:
        self._said.append(token)
        self._total += self._log_probability(token)
        if token >= self._special.first_timestamp:
            self._latest = token

    def _keep_time(self, logits: NDArray[np.float32]) -> None:
        """A segment is a timestamp, text, and a later timestamp. The next starts no earlier."""
        special, said, first = self._special, self._said, self._special.first_timestamp
        words, times = logits[:first], logits[first:]
        words[special.no_timestamps] = -np.inf
        if not said:
            words.fill(-np.inf)
            if special.latest_start is not None:
                times[special.latest_start + 1 :] = -np.inf
            return
        if said[-1] < first:
            logits[first : self._latest + 1] = -np.inf
        elif len(said) == 1 or said[-2] >= first:
            times.fill(-np.inf)
        else:
            words[: special.end] = logits[first : self._latest] = -np.inf
        # A timestamp comes when all of them together are likelier than any other token.
        top = times.max()
        if top > -np.inf and top + math.log(np.exp(times - top).sum()) > words.max():
            words.fill(-np.inf)


def split(
    tokens: list[int], first_timestamp: int
) -> tuple[list[tuple[int, int | None, list[int]]], int | None]:
    """A window's finished segments, each with its start and its end in ticks, and the tick where
    the next window starts. None stands for the window's end."""
    ticks = [token - first_timestamp for token in tokens]
    cuts = [at for at in range(1, len(ticks)) if min(ticks[at - 1], ticks[at]) >= 0]
    if not cuts:
        last = max(ticks, default=0)
        return [(0, last if last > 0 else None, tokens)], None
    # Without a last timestamp of its own, the text after the last cut is heard again.
    is_finished = ticks[-2] < 0 <= ticks[-1]
    bounds = pairwise([0, *cuts, len(ticks)] if is_finished else [0, *cuts])
    segments = [(max(ticks[start], 0), ticks[end - 1], tokens[start:end]) for start, end in bounds]
    return [*segments], None if is_finished else ticks[cuts[-1] - 1] or None
