"""Texts and pairs of texts as the tokens that Transformers gives an encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plait import _checks
from plait._error import Error, too_long
from plait._text.files import TextFiles, library
from plait._text.prompts import LONGEST_TOKEN

# These number their positions from after the padding token's id.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")
# Characters for each token of the limit, of which a long text's start or end is tried in turn.
_SAMPLES = (16, LONGEST_TOKEN)


@dataclass(frozen=True)
class Cutting:
    """What becomes of a long text. `side` loses the tokens, and is by default the tokenizer's."""

    allowed: bool = True
    side: str | None = None


@dataclass(frozen=True)
class Piece:
    """One text without special tokens. Of a long one, this may be only enough to be cut."""

    ids: list[int]
    # Each token's range of characters, if they were asked for.
    offsets: Sequence[tuple[int, int]] = ()


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    type_ids: list[int]
    truncated: bool
    # Where the first text starts, and those offsets of it that are left.
    start: int
    offsets: Sequence[tuple[int, int]]


def _lower_case(tokenizer: Any) -> None:
    normalizers = library("tokenizers.normalizers")
    own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])


def _shares(lengths: list[int], room: int) -> list[int]:
    """The longer text of a pair loses tokens first, and of two equal ones the first."""
    if len(lengths) == 1:
        return [room]
    shorter = min(*lengths, room // 2)
    return [shorter, room - shorter] if lengths[0] <= lengths[1] else [room - shorter, shorter]


class _Template:
    """What the tokenizer puts around one text or two, such as [CLS] and [SEP]."""

    def __init__(self, tokenizer: Any, count: int) -> None:
        sample = tokenizer.encode(*["a"] * count)
        # Before each text and after the last: ids, and their types.
        self.gaps: list[tuple[list[int], list[int]]] = [([], [])]
        self.types: list[int] = []
        previous = None
        for id, kind, text in zip(sample.ids, sample.type_ids, sample.sequence_ids, strict=True):
            if text is None:
                self.gaps[-1][0].append(id)
                self.gaps[-1][1].append(kind)
            elif text != previous:
                self.types.append(kind)
                self.gaps.append(([], []))
                previous = text
        self.size = sum(len(ids) for ids, _ in self.gaps)


class EncoderInputs:
    def __init__(self, files: TextFiles, max_seq_length: int | None, lower_case: bool) -> None:
        self.tokenizer = tokenizer = files.tokenizer()
        if lower_case:
            _lower_case(tokenizer)
        # Transformers has SentencePiece's models ignore outer spaces, whatever tokenizer.json says.
        self._strips = type(tokenizer.model).__name__ == "Unigram"
        self._side = files.truncation_side()
        config = files.json("config.json")
        self.first_position = 0
        lengths = files.lengths()
        if config.get("model_type") in _OFFSET_POSITIONS:
            self.first_position = _checks.integer("pad_token_id", config.get("pad_token_id", 1)) + 1
            if config.get("max_position_embeddings"):
                lengths[0] -= self.first_position
        self.most = max_seq_length or min(lengths, default=512)
        self._limit = (
            f"{'max_seq_length' if max_seq_length else 'the context length'} of {self.most}"
        )
        self._templates = {count: _Template(tokenizer, count) for count in (1, 2)}
        if not self._templates[1].types:
            raise files.damaged("tokenizer.json", "it makes no token of the text 'a'")
        self._room(1)

    def _room(self, count: int) -> int:
        if (room := self.most - self._templates[count].size) < count:
            raise Error(f"{self._limit} leaves no room beside the special tokens", "invalid_model")
        return room

    def _encode(self, text: str, start: int = 0, has_offsets: bool = False) -> Piece:
        if self._strips:
            start, text = start + len(text) - len(text.lstrip()), text.strip()
        # These methods release the GIL.
        encode = self.tokenizer.encode_batch if has_offsets else self.tokenizer.encode_batch_fast
        found = encode([text], add_special_tokens=False)[0]
        offsets = [(start + a, start + b) for a, b in found.offsets] if has_offsets else ()
        return Piece(found.ids, offsets)

    def piece(self, name: str, text: object, cutting: Cutting, has_offsets: bool = False) -> Piece:
        text = _checks.text(name, text)
        for size in (self.most * characters for characters in _SAMPLES):
            if len(text) <= size:
                return self._encode(text, 0, has_offsets)
            # Tokenizing all would take gigabytes. A cut this far off changes no token that is kept.
            start = len(text) - size if (cutting.side or self._side) == "left" else 0
            if cutting.allowed:
                piece = self._encode(text[start : start + size], start, has_offsets)
                if len(piece.ids) > 2 * self.most:
                    return piece
        raise too_long(f"{name} has {len(text)} characters, past {self._limit}")

    def piece_of_ids(self, name: str, items: list[Any]) -> Piece:
        """They must be the model's own, with its special tokens."""
        ids = [_checks.integer(f"a token of {name}", item, 0, 2**31 - 1) for item in items]
        (first, _), (last, _) = self._templates[1].gaps
        inner = ids[len(first) : len(ids) - len(last)]
        if first or last:
            is_own = first + inner + last == ids
            sign = f"start with {first} and end with {last}"
        else:
            if len(ids) > self.most:
                raise too_long(
                    f"{name} has {len(ids)} tokens, past {self._limit}: send text instead"
                )
            is_own = self._encode(self.tokenizer.decode(ids, skip_special_tokens=False)).ids == ids
            sign = "are what its tokenizer makes of their text"
        if not is_own:
            raise Error(
                f"{name} has token ids that are not this model's, which {sign}: send text instead "
                "(for LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False)"
            )
        return Piece(inner)

    def join(self, name: str, pieces: Sequence[Piece], cutting: Cutting) -> Tokens:
        """One text or a pair, with the special tokens."""
        template, room = self._templates[len(pieces)], self._room(len(pieces))
        lengths = [len(piece.ids) for piece in pieces]
        kept = [slice(None)] * len(pieces)
        if truncated := sum(lengths) > room:
            if not cutting.allowed:
                count = template.size + sum(lengths)
                raise too_long(f"{name} has {count} tokens, past {self._limit}")
            is_left = (cutting.side or self._side) == "left"
            shares = zip(lengths, _shares(lengths, room), strict=True)
            kept = [slice(length - n, None) if is_left else slice(n) for length, n in shares]
        ids, type_ids = map(list, template.gaps[0])
        start = len(ids)
        parts = zip(pieces, kept, template.types, template.gaps[1:], strict=True)
        for piece, part, kind, (after, after_types) in parts:
            ids += (inner := piece.ids[part]) + after
            type_ids += [kind] * len(inner) + after_types
        if not ids:
            raise Error(f"{name} has no token for the model to read")
        return Tokens(ids, type_ids, truncated, start, pieces[0].offsets[kept[0]])

    def prefix_length(self, prompt: str) -> int:
        """How many tokens sentence-transformers counts as the prompt's."""
        (first, _), (last, _) = self._templates[1].gaps
        return len(first + self._encode(prompt).ids + last[:-1])
