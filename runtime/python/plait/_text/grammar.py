"""Keeps a reply to a JSON Schema, through llguidance."""

import json
import os
import threading
import weakref
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _checks
from plait._error import Error
from plait._text.files import library
from plait._text.task import Json

_LARGEST_SCHEMA = 256 << 10
# The time to compile an object grows with the square of its properties.
_MOST_PROPERTIES = 5000
# The library recurses along `$ref`s. This holds the longest chain that such a schema can have.
_STACK_BYTES = 256 << 20
# By process, since a fork may find the parent's held.
_stack_locks: dict[int, threading.Lock] = {}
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
    counts: Counter[str] = Counter()

    def visit(part: dict[str, Any]) -> dict[str, Any]:
        for key in "properties", "required":
            counts[key] += len(part[key]) if isinstance(part.get(key), dict | list) else 0
        # Pydantic's tagged unions, whose branches the library cannot tell apart through `$ref`s.
        tag = part.get("discriminator")
        if isinstance(tag, dict) and "propertyName" in tag and "anyOf" not in part:
            tagged = {"required": [tag["propertyName"]]}
            if isinstance(part.get("oneOf"), list):
                part["anyOf"] = [{"allOf": [branch, tagged]} for branch in part.pop("oneOf")]
        return part

    write = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    try:
        given = write(dict(_checks.mapping(name, schema)))
        if len(given) > _LARGEST_SCHEMA:
            raise Error(
                f"{name} has {len(given)} characters, but may have at most {_LARGEST_SCHEMA}"
            )
        text = write(json.loads(given, object_hook=visit))
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"{name} is not JSON: {error}") from None
    if (most := max(counts.values())) > _MOST_PROPERTIES:
        raise Error(f"{name} has {most} properties, but may have at most {_MOST_PROPERTIES}")
    return _checks.text(name, text)


class _Compiled:
    """A schema's matcher before its first token."""

    def __init__(self, index: Any, schema: str) -> None:
        package = library("llguidance")
        try:
            grammar = package.LLMatcher.grammar_from_json_schema(schema, overrides=_STYLE)
        except ValueError as error:
            raise Error(f"json_schema cannot be used: {error}") from None
        limits = package.LLParserLimits(verbose_errors=False)
        self.matcher = package.LLMatcher(index, grammar, log_level=0, limits=limits)
        if self.matcher.is_error():
            raise Error(f"json_schema cannot be used: {self.matcher.get_error()[:400]}")
        self.matcher.compute_bitmask()
        if self.matcher.is_error():
            cause = self.matcher.get_error()[:400].partition("\n")[0]
            raise Error(f"json_schema cannot be used: no reply can start under it ({cause})")


def _indexable(tokenizer: Json) -> Json:
    """The library knows SentencePiece's space only in the form that Llama's tokenizer gives it."""
    decoder = tokenizer.get("decoder") or {}
    if decoder.get("type") != "Metaspace":
        return tokenizer

    def replacing(old: str, new: str) -> Json:
        return {"type": "Replace", "pattern": {"String": old}, "content": new}

    space = decoder["replacement"]
    decoders = [replacing(space, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    return tokenizer | {
        "normalizer": replacing(" ", space),
        "pre_tokenizer": None,
        "decoder": {"type": "Sequence", "decoders": decoders},
    }


class Vocabulary:
    """A tokenizer as the library indexes it, which takes a while. Any thread may use it."""

    def __init__(self, tokenizer: Any, end: int) -> None:
        self.end = end
        # Only while a request uses one, so that timing tells nothing of earlier requests.
        self._compiled = weakref.WeakValueDictionary[str, _Compiled]()
        settings = _indexable(json.loads(tokenizer.to_str()))
        self.unknown: int | None = settings["model"].get("unk_id")
        try:
            self._index = library("llguidance").LLTokenizer(json.dumps(settings), eos_token=end)
        except ValueError as error:
            raise Error(
                f"a schema cannot be kept with this tokenizer: {error}", "unsupported"
            ) from None

    def compile(self, schema: str) -> _Compiled:
        if known := self._compiled.get(schema):
            return known
        with ThreadPoolExecutor(1) as thread:
            with _stack_locks.setdefault(os.getpid(), threading.Lock()):
                usual = threading.stack_size(_STACK_BYTES)
                try:
                    compiling = thread.submit(_Compiled, self._index, schema)
                finally:
                    threading.stack_size(usual)
            return self._compiled.setdefault(schema, compiling.result())


class Grammar:
    """One request's logits processor."""

    def __init__(
        self, vocabulary: Vocabulary, schema: str, start: int, stops: Sequence[int]
    ) -> None:
        """`start` is the prompt's length."""
        self._end, self._read, self._stops = vocabulary.end, start, list(stops)
        self._unknown = vocabulary.unknown
        self._compiled = vocabulary.compile(schema)
        self._matcher = self._compiled.matcher.deep_copy()

    def __call__(self, tokens: NDArray[np.int64], logits: NDArray[np.float32]) -> None:
        matcher = self._matcher
        matcher.consume_tokens(tokens[self._read :].tolist())
        self._read = len(tokens)
        mask = np.frombuffer(matcher.compute_bitmask(), np.uint8)
        if matcher.is_error():
            raise Error(matcher.get_error()[:400])
        allowed = np.unpackbits(mask, count=len(logits), bitorder="little")
        if self._unknown is not None and allowed[self._unknown] and allowed.sum() == 1:
            raise Error("the schema needs a character that the tokenizer lacks, as T5's lacks '{'")
        allowed[self._end] = False
        allowed[self._stops] = matcher.is_accepting()
        np.putmask(logits, allowed == 0, -np.inf)
