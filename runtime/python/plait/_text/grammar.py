"""Keeps a reply to a JSON Schema, through llguidance."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _checks
from plait._error import Error
from plait._text.files import library

_LARGEST_SCHEMA = 256 << 10
# With free whitespace, a model may write nothing else. A schema's own options do not count.
_STYLE = {
    "whitespace_flexible": False,
    "whitespace_pattern": None,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": False,
    "coerce_one_of": False,
}


def schema_text(name: str, schema: object) -> str:
    try:
        text = json.dumps(dict(_checks.mapping(name, schema)), allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"{name} is not JSON: {error}") from None
    if len(text) > _LARGEST_SCHEMA:
        raise Error(f"{name} has {len(text)} characters, but may have at most {_LARGEST_SCHEMA}")
    return text


class Vocabulary:
    """A tokenizer as the library indexes it, which takes a while. Any thread may use it."""

    def __init__(self, tokenizer: Any, end: int) -> None:
        self.end = end
        try:
            self.index = library("llguidance").LLTokenizer(tokenizer.to_str(), eos_token=end)
        except ValueError as error:
            raise Error(
                f"a schema cannot be kept with this tokenizer: {error}", "unsupported"
            ) from None


class Grammar:
    """One request's logits processor."""

    def __init__(
        self, vocabulary: Vocabulary, schema: str, start: int, stops: Sequence[int]
    ) -> None:
        """`start` is the prompt's length."""
        package = library("llguidance")
        self._end, self._read, self._stops = vocabulary.end, start, list(stops)
        try:
            grammar = package.LLMatcher.grammar_from_json_schema(schema, overrides=_STYLE)
        except ValueError as error:
            raise Error(f"json_schema cannot be used: {error}") from None
        limits = package.LLParserLimits(verbose_errors=False)
        self._matcher = package.LLMatcher(vocabulary.index, grammar, log_level=0, limits=limits)
        if self._matcher.is_error():
            raise Error(f"json_schema cannot be used: {self._matcher.get_error()[:400]}")

    def __call__(self, tokens: NDArray[np.int64], logits: NDArray[np.float32]) -> None:
        matcher = self._matcher
        matcher.consume_tokens(tokens[self._read :].tolist())
        self._read = len(tokens)
        mask = np.frombuffer(matcher.compute_bitmask(), np.uint8)
        if matcher.is_error():
            raise Error(matcher.get_error()[:400])
        allowed = np.unpackbits(mask, count=len(logits), bitorder="little")
        allowed[self._end] = False
        allowed[self._stops] = matcher.is_accepting()
        np.putmask(logits, allowed == 0, -np.inf)
