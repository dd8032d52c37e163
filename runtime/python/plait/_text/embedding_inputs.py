"""A text as the tokens that sentence-transformers gives an encoder."""

from dataclasses import dataclass
from typing import Any

from plait import _checks
from plait._error import Error
from plait._text.embedding_config import EmbeddingConfig
from plait._text.files import TextFiles, library
from plait._text.prompts import LONGEST_TOKEN


@dataclass(frozen=True)
class Tokens:
    ids: list[int]
    type_ids: list[int]
    # How many of the first are left out of the pooling.
    skipped: int
    truncated: bool


def _lower_case(tokenizer: Any) -> None:
    normalizers = library("tokenizers.normalizers")
    own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *own])


class EmbeddingInputs:
    def __init__(self, files: TextFiles, config: EmbeddingConfig) -> None:
        self._tokenizer = files.tokenizer()
        if config.do_lower_case:
            _lower_case(self._tokenizer)
        # Transformers has SentencePiece's models ignore outer spaces, whatever tokenizer.json says.
        self._strips = type(self._tokenizer.model).__name__ == "Unigram"
        self._cuts = config.max_seq_length is not None
        self._cuts_left = files.truncation_side() == "left"
        self._most = config.max_seq_length or min(files.lengths(), default=512)
        self._limit = f"{'max_seq_length' if self._cuts else 'the context length'} of {self._most}"

        # What the tokenizer puts around any text, such as [CLS] and [SEP].
        sample = self._tokenizer.encode("a")
        inside = [place for place, text in enumerate(sample.sequence_ids) if text is not None]
        if not inside:
            raise files.damaged("tokenizer.json", "it makes no token of the text 'a'")
        start, end = inside[0], inside[-1] + 1
        self._first, self._last = sample.ids[:start], sample.ids[end:]
        self._types = sample.type_ids[:start], sample.type_ids[start], sample.type_ids[end:]
        self._room = self._most - len(self._first) - len(self._last)
        if self._room < 1:
            raise Error(f"{self._limit} leaves no room beside the special tokens", "invalid_model")

        self._prompt = config.prompt
        self._skipped = 0
        if config.prompt and not config.include_prompt:
            self._skipped = len(self._first + self._encode(config.prompt) + self._last[:-1])

    def _encode(self, text: str) -> list[int]:
        # This method releases the GIL.
        texts = [text.strip() if self._strips else text]
        return list(self._tokenizer.encode_batch(texts, add_special_tokens=False)[0].ids)

    def _of_text(self, name: str, text: str, cuts: bool) -> list[int]:
        longest = LONGEST_TOKEN * self._most
        if len(text) <= longest:
            return self._encode(text)
        if cuts:
            # Tokenizing all would take gigabytes. A cut this far off changes no token that is kept.
            ids = self._encode(text[-longest:] if self._cuts_left else text[:longest])
            if len(ids) > 2 * self._most:
                return ids
        raise Error(f"{name} has {len(text)} characters, past {self._limit}")

    def _of_ids(self, name: str, items: list[Any]) -> list[int]:
        ids = [_checks.integer(f"a token of {name}", item, 0, 2**31 - 1) for item in items]
        inner = ids[len(self._first) : len(ids) - len(self._last)]
        if self._first or self._last:
            is_own = self._first + inner + self._last == ids
            sign = f"start with {self._first} and end with {self._last}"
        else:
            if len(ids) > self._most:
                raise Error(f"{name} has {len(ids)} tokens, past {self._limit}: send text instead")
            is_own = self._encode(self._tokenizer.decode(ids, skip_special_tokens=False)) == ids
            sign = "are what its tokenizer makes of their text"
        if not is_own:
            raise Error(
                f"{name} has token ids that are not this model's, which {sign}: send text instead "
                "(for LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False)"
            )
        return inner

    def read(self, name: str, given: str | list[Any], truncate: bool) -> Tokens:
        """Token ids get no prompt."""
        if not given:
            raise Error(f"{name} is empty")
        cuts = self._cuts and truncate
        if isinstance(given, str):
            inner = self._of_text(name, self._prompt + _checks.text(name, given), cuts)
        else:
            inner = self._of_ids(name, given)
        if truncated := len(inner) > self._room:
            if not cuts:
                count = len(self._first) + len(inner) + len(self._last)
                raise Error(f"{name} has {count} tokens, past {self._limit}")
            inner = inner[-self._room :] if self._cuts_left else inner[: self._room]
        ids = self._first + inner + self._last
        if len(ids) <= (skipped := self._skipped if isinstance(given, str) else 0):
            raise Error(f"{name} has no token to embed")
        before, kind, after = self._types
        return Tokens(ids, before + [kind] * len(inner) + after, skipped, truncated)
