"""One request's tokens, as they come."""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from plait import _native
from plait._error import Error
from plait._text.detokenizer import Detokenizer, StopStrings
from plait._text.relay import Relay

if TYPE_CHECKING:
    from tokenizers import Tokenizer


class _Generator(Protocol):
    """What a request needs of the generator that starts it."""

    tokenizer: "Tokenizer"
    _engine: _native.Engine
    _relay: Relay


@dataclass(frozen=True)
class Token:
    """`text` is what became certain with this token, and may be empty. The last two fields are
    filled if the request asks for `log_probabilities`."""

    __module__ = "plait"

    id: int
    text: str
    log_probability: float | None
    likeliest: list[tuple[int, float]]


class Generation:
    """An iterator of `Token`, for `for` or `async for`, with one reader at a time. Dropping it,
    Ctrl-C, or cancelling the task that awaits it cancels the request."""

    __module__ = "plait"

    prompt_tokens: list[int]
    # Set with the last token.
    finish_reason: Literal["stop", "length"] | None = None

    def __init__(
        self,
        generator: _Generator,
        prompt: list[int],
        is_reply: bool,
        options: Mapping[str, Any],
        chain: Any,
    ) -> None:
        self.prompt_tokens = prompt
        self._generator, self._options, self._chain = generator, options, chain
        self._remaining: int = options["max_tokens"]
        generator._relay.start()
        self._ticket = next(generator._relay.tickets)
        if chain:
            generator._relay.chains[self._ticket] = chain
        self._tokens = generator._engine.start(prompt, dict(options), bool(chain), self._ticket)
        weakref.finalize(self, self._tokens.close)
        # A reply is a text of its own, which some tokenizers start with a space that they drop.
        self._detokenizer = Detokenizer(generator.tokenizer, [] if is_reply else prompt)
        self._stops = StopStrings(options.get("stop", ()))

    @property
    def cached_tokens(self) -> int:
        """How many of the prompt's tokens were reused and not computed, from the first token on."""
        return self._tokens.cached_tokens()

    def cancel(self) -> None:
        """From any thread. The reader gets the tokens that were ready, and then an `Error`."""
        self._tokens.cancel()

    def text(self) -> str:
        """Waits for all the tokens that have not been read."""
        return "".join(token.text for token in self)

    def __iter__(self) -> "Generation":
        return self

    def __aiter__(self) -> "Generation":
        return self

    def __next__(self) -> Token:
        if self.finish_reason:
            raise StopIteration
        try:
            found = self._tokens.next()
        except KeyboardInterrupt:
            self.cancel()
            raise
        except Error as error:
            # To the engine, all of a request's Python processors are one.
            raise Error(str(error).removeprefix("processor 'python': "), error.code) from None
        if found is None:
            raise Error("the request ended before its last token", "internal")
        token, log_probability, likeliest = found
        return Token(token, self._text_of(token), log_probability, likeliest)

    async def __anext__(self) -> Token:
        import asyncio  # Slow to import, and loaded already if anything awaits.

        if self.finish_reason:
            raise StopAsyncIteration
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        wakers = self._generator._relay.wakers
        wakers[self._ticket] = lambda: loop.call_soon_threadsafe(ready.set)
        try:
            while not self._tokens.is_ready():
                await ready.wait()
                ready.clear()
        except asyncio.CancelledError:
            self.cancel()
            raise
        finally:
            wakers.pop(self._ticket, None)
        return next(self)

    def _text_of(self, token: int) -> str:
        self._remaining -= 1
        is_stop = token in self._options["stop_tokens"]
        is_last = is_stop or self._remaining == 0
        piece = "" if is_stop else self._detokenizer.add(token)
        piece = self._stops.add(piece + (self._detokenizer.rest() if is_last else ""), is_last)
        is_cut_short = self._remaining == 0 and self._options["forces_end"]
        if (is_stop and not is_cut_short) or self._stops.found:
            self.finish_reason = "stop"
            self.cancel()
        elif is_last:
            self.finish_reason = "length"
        return piece
