"""Tokens as text, piece by piece, so that nothing which was given out has to be taken back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tokenizers import Tokenizer

# What a decoder writes for the bytes of a character that is not whole.
_PARTIAL = "\ufffd"


class Detokenizer:
    """The library's DecodeStream cannot be flushed, and holds back all of a token that ends within
    a character. Like it, this decodes a few earlier tokens too, which decide about spaces."""

    def __init__(self, tokenizer: "Tokenizer", prompt: Sequence[int]) -> None:
        self._decode = tokenizer.decode
        # The last few tokens that are whole characters. A prompt of ids may end within one.
        ends = range(len(prompt), 0, -1)[:4]
        spans = ((start, end) for end in ends for start in range(end - 1, -1, -1)[:8])
        # Special tokens have no text, and after them alone a space would count as the first.
        texts_of = ((s, self._decode(prompt[s[0] : s[1]])) for s in spans)
        whole = (span for span, text in texts_of if text and _PARTIAL not in text)
        start, end = next(whole, (max(len(prompt) - 8, 0), 0))
        self._window = list(prompt[start:])
        self._earlier = len(self._window)
        texts = self._decode(prompt[start:end]), self._decode(self._window).rstrip(_PARTIAL)
        self._given = max(map(len, texts))

    def add(self, token: int) -> str:
        self._window.append(token)
        text = self._decode(self._window)
        piece = text.rstrip(_PARTIAL)[self._given :]
        self._given += len(piece)
        if piece and not text.endswith(_PARTIAL):
            latest = self._window[self._earlier :]
            if not (start := self._decode(latest)).startswith(_PARTIAL):
                self._window, self._earlier, self._given = latest, len(latest), len(start)
        return piece

    def rest(self) -> str:
        return str(self._decode(self._window))[self._given :]


class StopStrings:
    """Ends a text before the first of some strings to be completed, and holds back what may be
    the start of one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        # What has not been given out. Once one is found, that starts with it.
        self.held = ""
        self.found = False

    def add(self, piece: str, is_last: bool) -> str:
        text = self.held + piece
        matches = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        self.found = bool(matches)
        cut = min(matches)[1] if matches else len(text) if is_last else 0
        while cut < len(text) and not (matches or self._may_start(text[cut:])):
            cut += 1
        self.held = text[cut:]
        return text[:cut]

    def _may_start(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self._stops)
