"""An encoder with its tokenizer, in this process."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from plait import _checks, _options
from plait._core import Core
from plait._error import Error
from plait._futures import Future
from plait._text.classification import Classification
from plait._text.embedding import Embedding
from plait._text.encoder_inputs import Cutting, Tokens
from plait._text.entities import AGGREGATIONS, TokenClassification
from plait._text.files import TextFiles
from plait._text.task import Json, Task, Vectors
from plait._text.tasks import task_of

_Kind = TypeVar("_Kind", bound=Task)
# An input, and what messages call it.
Named = tuple[str, Any]
# What a text gives, and whether it was cut.
Results = Iterator[tuple[Any, bool]]

# For each stream: enough to fill its groups, whatever the number of texts.
_IN_FLIGHT = 64


def _numbered(texts: object) -> Iterator[Named]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise _checks.wrong("texts", texts, "a list, or another iterable of texts")
    return ((f"text {index}", text) for index, text in enumerate(texts))


class Encoder:
    """Embeds, reranks or classifies texts, without padding. Any thread may use it.

    `task` is "embedding", "reranking", "classification" or "token-classification". A text that is
    too long for the model is cut, or with `truncate=False` raises.
    """

    __module__ = "plait"

    task: str

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        device: str = "auto",
        fallback: bool = True,
        precision: _options.Precision = "f32",
        threads: int = 0,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_dir_bytes: int = _options.CACHE_DIR_BYTES,
    ) -> None:
        """`model` is a folder with tokenizer.json, an ONNX file in one, or an `hf:` name.

        The options are those of `Core.compile`.
        """
        files = TextFiles(model)
        self._model = Core().compile(
            files.onnx,
            hint="throughput",
            device=device,
            fallback=fallback,
            precision=precision,
            threads=threads,
            cache_dir=cache_dir,
            cache_dir_bytes=cache_dir_bytes,
        )
        types = {info.name: info.dtype for info in self._model.inputs}
        ranks = {info.name: len(info.shape or ()) for info in self._model.outputs}
        self._task = task_of(files, types, ranks)
        self.task = self._task.name

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        prompt_name: str | None = None,
        dimensions: int | None = None,
        normalize: bool | None = None,
        truncate: bool = True,
    ) -> Vectors:
        """A row for each text, or one vector for a string, as `SentenceTransformer.encode` gives.

        `dimensions` keeps the first so many, before any normalisation. `normalize` overrides
        whether the model's vectors have length 1.
        """
        named = _numbered([texts] if isinstance(texts, str) else texts)
        found = self._embed(named, truncate, prompt_name, dimensions, normalize)
        vectors = np.array([vector for vector, _ in found], np.float32)
        return np.asarray(vectors[0]) if isinstance(texts, str) else vectors

    def rerank(
        self, query: str, texts: Iterable[str], *, top_n: int | None = None, truncate: bool = True
    ) -> list[Json]:
        """Each text's `index`, `score` and `truncated`, the best first, as in `CrossEncoder`."""
        most = None if top_n is None else _checks.integer("top_n", top_n, 1)
        found = enumerate(self._rerank(_numbered(texts), truncate, query))
        best = sorted(found, key=lambda each: -each[1][0][0])[:most]
        return [{"index": i, "score": score, "truncated": cut} for i, ((_, score), cut) in best]

    def classify(
        self, texts: str | Iterable[Any], *, aggregation: str = "simple", truncate: bool = True
    ) -> list[Any]:
        """A list for each text or pair of texts, or one list for a string, as in Transformers.

        It has every `label` with its `score`, the highest first. For token classification it has
        the entities, with `entity_group`, `score`, `word`, and `start` and `end` in characters.
        `aggregation` is the pipeline's `aggregation_strategy`.
        """
        named = _numbered([texts] if isinstance(texts, str) else texts)
        found = [labels for labels, _ in self._classify(named, truncate, aggregation)]
        return list(found[0]) if isinstance(texts, str) else found

    def _as(self, kind: type[_Kind], use: str, is_able: bool = True) -> _Kind:
        if not isinstance(self._task, kind) or not is_able:
            raise Error(f"the model is for {self.task}, and cannot {use}", "unsupported")
        return self._task

    def _embed(
        self,
        texts: Iterable[Named],
        truncate: bool,
        prompt_name: str | None,
        dimensions: int | None,
        normalize: bool | None = None,
    ) -> Results:
        task, cutting = self._as(Embedding, "embed"), Cutting(_checks.flag("truncate", truncate))
        prompt = task.prompt(prompt_name)
        size = None if dimensions is None else _checks.integer("dimensions", dimensions, 1)
        is_unit = None if normalize is None else _checks.flag("normalize", normalize)
        inputs = (
            task.read(name, _checks.text(name, text), prompt, cutting) for name, text in texts
        )
        return self._run(
            inputs, lambda output, _, skipped: task.vector(output, skipped, size, is_unit)
        )

    def _rerank(self, texts: Iterable[Named], truncate: bool, query: str) -> Results:
        """Each has its logit and its score."""
        task = self._as(Classification, "rerank", self.task == "reranking")
        cutting = Cutting(_checks.flag("truncate", truncate))
        first = task.inputs.piece("the query", query, cutting)
        inputs = ((task.read_pair(first, name, text, cutting), None) for name, text in texts)
        return self._run(inputs, lambda output, *_: task.relevance(output))

    def _classify(self, texts: Iterable[Named], truncate: bool, aggregation: str) -> Results:
        cutting = Cutting(_checks.flag("truncate", truncate))
        _checks.choice("aggregation", aggregation, AGGREGATIONS)
        if isinstance(tagger := self._task, TokenClassification):
            inputs = ((tagger.read(name, text, cutting), text) for name, text in texts)
            return self._run(
                inputs,
                lambda output, tokens, text: tagger.entities(text, tokens, output, aggregation),
            )
        task = self._as(Classification, "classify")
        inputs = ((task.read(name, text, cutting), None) for name, text in texts)
        return self._run(inputs, lambda output, tokens, _: task.scores(output, tokens))

    def _run(
        self, inputs: Iterable[tuple[Tokens, Any]], finish: Callable[[Any, Tokens, Any], Any]
    ) -> Results:
        """In order. A bad input raises after the results of those before it."""
        pending: collections.deque[tuple[Future, Tokens, Any]] = collections.deque()

        def drain(left: int) -> Results:
            while len(pending) > left:
                future, tokens, extra = pending.popleft()
                yield finish(future.result()[self._task.output], tokens, extra), tokens.truncated

        upcoming, room = iter(inputs), _IN_FLIGHT * self._model.streams
        try:
            while True:
                try:
                    tokens, extra = next(upcoming)
                except (StopIteration, Error) as end:
                    yield from drain(0)
                    if isinstance(end, Error):
                        raise
                    return
                future = self._model.submit(self._task.tensors(tokens), share_inputs=True)
                pending.append((future, tokens, extra))
                yield from drain(room)
        finally:
            for future, *_ in reversed(pending):
                future.cancel()
