"""Labels for the words of a text, as Transformers' token-classification pipeline gives them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait._text.classification import Labelling, marked
from plait._text.encoder_inputs import Cutting, Tokens
from plait._text.files import TextFiles
from plait._text.task import InputTypes, Json, Vectors, softmax

# Which scores stand for a word, given those of its tokens.
_OF_WORD: dict[str, Callable[[Vectors], Any]] = {
    "first": lambda rows: rows[0],
    "max": lambda rows: rows[rows.max(1).argmax()],
    "average": lambda rows: rows.mean(0),
}
AGGREGATIONS = ("simple", *_OF_WORD, "none")


@dataclass(frozen=True)
class _Span:
    text: str
    start: int
    end: int
    scores: Vectors
    continues_word: bool = False


def _runs(spans: list[_Span], continues: Callable[[_Span, _Span], bool]) -> Iterator[list[_Span]]:
    start = 0
    for end in range(1, len(spans) + 1):
        if end == len(spans) or not continues(spans[end - 1], spans[end]):
            yield spans[start:end]
            start = end


class TokenClassification(Labelling):
    name = "token-classification"

    def __init__(self, files: TextFiles, types: InputTypes) -> None:
        super().__init__(files, types)
        model: Any = self.inputs.tokenizer.model
        self._marks_subwords = bool(getattr(model, "continuing_subword_prefix", None))
        unknown = files.json("tokenizer_config.json").get("unk_token")
        unknown = unknown.get("content") if isinstance(unknown, dict) else unknown
        self._unknown = unknown or getattr(model, "unk_token", None)

    def read(self, name: str, text: object, cutting: Cutting) -> Tokens:
        return self.inputs.join(name, [self.inputs.piece(name, text, cutting, True)], cutting)

    def _tokens(self, text: str, tokens: Tokens, scores: Vectors) -> Iterator[_Span]:
        for index, (start, end) in enumerate(tokens.offsets, tokens.start):
            token = self.inputs.tokenizer.id_to_token(tokens.ids[index]) or ""
            if token == self._unknown:
                token, continues = text[start:end], False
            elif self._marks_subwords:
                continues = len(token) != end - start
            else:
                continues = start > 0 and " " not in text[start - 1 : start + 1]
            yield _Span(token, start, end, scores[index], continues)

    def _join(self, spans: list[_Span]) -> str:
        decoder, texts = self.inputs.tokenizer.decoder, [span.text for span in spans]
        return " ".join(texts) if decoder is None else str(decoder.decode(texts))

    def _label(self, span: _Span) -> str:
        return str(self.labels[int(span.scores.argmax())])

    def _same_entity(self, before: _Span, span: _Span) -> bool:
        earlier, label = self._label(before), self._label(span)
        kinds = [each[2:] if each[:2] in ("B-", "I-") else each for each in (earlier, label)]
        return kinds[0] == kinds[1] and not label.startswith("B-")

    def entities(
        self,
        text: str,
        tokens: Tokens,
        output: Any,
        aggregation: str,
        ignored: Collection[str] = ("O",),
    ) -> list[Json]:
        """`start` and `end` count characters of `text`."""
        spans = list(self._tokens(text, tokens, softmax(self.logits(output))))
        if choose := _OF_WORD.get(aggregation):
            spans = [
                _Span(
                    self._join(run),
                    run[0].start,
                    run[-1].end,
                    choose(np.stack([s.scores for s in run])),
                )
                for run in _runs(spans, lambda _, span: span.continues_word)
            ]
        found = []
        is_grouped = aggregation != "none"
        runs = _runs(spans, self._same_entity) if is_grouped else ([span] for span in spans)
        for index, run in enumerate(runs, tokens.start):
            label = self._label(run[0]).split("-", 1)[-1] if is_grouped else self._label(run[0])
            if label in ignored:
                continue
            score = float(np.mean([span.scores.max() for span in run]))
            entity: Json = (
                {"entity_group": label} if is_grouped else {"entity": label, "index": index}
            )
            word = self._join(run) if is_grouped else run[0].text
            found.append(
                entity | {"score": score, "word": word, "start": run[0].start, "end": run[-1].end}
            )
        return marked(found, tokens)
