"""/v1/completions and /v1/chat/completions."""

import asyncio
import json
import time
import uuid
from collections.abc import Awaitable, Iterable
from functools import partial
from typing import Any, TypeVar

from plait import _checks
from plait._error import Error, RequestError
from plait._routes import requests
from plait._routes.call import Call
from plait._routes.requests import Fields
from plait._routes.tool_calls import CallReader
from plait._routes.tools import Tools
from plait._text.generation import Generation, Token
from plait._text.generator import Generator
from plait._text.prompts import has_messages
from plait._text.task import Json

_Result = TypeVar("_Result")

_MOST_CHOICES = 128
_MOST_LIKELIEST = 20
# Not the whole context, for which the cache may have no room.
_CHAT_TOKENS = 4096
# JSON has no infinity. OpenAI writes this for a token that is out of the question.
_IMPOSSIBLE = -9999.0


async def all_of(work: Iterable[Awaitable[_Result]]) -> list[_Result]:
    """The first failure cancels the rest."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


class Completion:
    """One call, whose choices are requests of their own."""

    _kind = _chunk_kind = "text_completion"
    _prefix, _prompt_field = "cmpl", "prompt"
    _schema_field = "response_format"

    def __init__(self, generator: Generator, call: Call) -> None:
        self._generator, self._call, fields = generator, call, call.fields
        self._head = {
            "id": f"{self._prefix}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": call.model,
        }
        self._options = fields.options()
        if self._options["temperature"] is None:
            self._options["temperature"] = generator._defaults.get("temperature", 1)
        # By timing, one client could otherwise probe for another's prompt.
        self._keeps_prompt = bool(self._options["cache_salt"]) or generator._shares_prefixes
        if not self._keeps_prompt:
            self._options["cache_salt"] = uuid.uuid4().hex
        self._prompts = self._read(fields)
        self._copies = fields.take(
            "n", _checks.integer, 1, _MOST_CHOICES // len(self._prompts), default=1
        )
        self._streams = fields.take("stream", _checks.flag)
        self._counts = fields.take("stream_options", _checks.mapping, default={}).get(
            "include_usage"
        )
        fields.refuse_rest()
        # A token alone would lose the space that some tokenizers drop at the start of a text.
        self._anchor = generator.tokenizer.encode("a", add_special_tokens=False).ids

    def _read(self, fields: Fields) -> list[Any]:
        """Takes the fields of this kind of call, and returns the prompts."""
        options = self._options
        options["log_probabilities"] = fields.take("logprobs", _checks.integer, 0, _MOST_LIKELIEST)
        if options["max_tokens"] is None:
            options["max_tokens"] = 16
        return list(fields.need("prompt", requests.texts, _MOST_CHOICES))

    def _prepare(self) -> str:
        """Work on the prompts that may take a while. Returns what the replies start from."""
        return ""

    def _reader(self) -> CallReader | None:
        return None

    def _content(self, text: str, calls: list[Json], is_first: bool) -> Json:
        return {"text": text}

    def _scores(self, tokens: list[Token], offset: int) -> Json:
        offsets = [offset]
        for token in tokens[:-1]:
            offsets.append(offsets[-1] + len(token.text))
        return {
            "tokens": [self._word(token.id) for token in tokens],
            "token_logprobs": [_finite(token.log_probability) for token in tokens],
            "top_logprobs": [
                {self._word(id): _finite(score) for id, score in reversed(token.likeliest)}
                for token in tokens
            ],
            "text_offset": offsets,
        }

    def _word(self, token: int) -> str:
        decode = self._generator.tokenizer.decode
        text: str = decode([*self._anchor, token], skip_special_tokens=False)
        return text[len(decode(self._anchor, skip_special_tokens=False)) :]

    def _choice(
        self, index: int, source: Generation, tokens: list[Token], offset: int, content: Json
    ) -> Json:
        is_scored = self._options["log_probabilities"] is not None
        has_calls = any("tool_calls" in part for part in content.values() if isinstance(part, dict))
        reason = source.finish_reason
        return {
            "index": index,
            **content,
            "logprobs": self._scores(tokens, offset) if is_scored else None,
            "finish_reason": "tool_calls" if has_calls and reason == "stop" else reason,
        }

    def _event(self, choices: list[Json], usage: Json | None = None) -> str:
        chunk = {**self._head, "object": self._chunk_kind, "choices": choices}
        return f"data: {json.dumps(chunk | {'usage': usage} if self._counts else chunk)}\n\n"

    def _start(self) -> list[Generation]:
        started: list[Generation] = []
        start = partial(self._generator._start, cache_prompt=self._keeps_prompt)
        try:
            opening = self._prepare()
            for prompt in self._prompts:
                for copy in range(self._copies):
                    options = dict(self._options)
                    if copy > 0 and options["seed"] is not None:
                        options["seed"] = (int(options["seed"]) + copy) % 2**64
                    given = started[-1].prompt_tokens if copy > 0 else prompt
                    started.append(start(given, has_messages(prompt), options, opening))
        except Error as error:
            for source in started:
                source.cancel()
            # A check's message starts with the name of its option.
            is_prompt = isinstance(error, RequestError)
            word = self._prompt_field if is_prompt else str(error).partition(" ")[0]
            field = word if is_prompt or word in self._options else ""
            with requests.blaming(self._schema_field if field == "json_schema" else field):
                if field == "json_schema" and self._schema_field == "tools":
                    cause = str(error).removeprefix(field)
                    raise Error(f"the schema of the tools{cause}", error.code) from None
                raise
        return started

    async def _follow(self, index: int, source: Generation) -> tuple[Json, int]:
        """The choice, unless it is streamed, and its number of tokens."""
        reader = self._reader()
        unsent: list[Token] = []
        calls: list[Json] = []
        text, count, offset = "", 0, 0
        async for token in source:
            unsent.append(token)
            count += 1
            text += reader.add(token.text) if reader else token.text
            if reader and source.finish_reason:
                rest, calls = reader.finish()
                # A forced call that was cut short is nothing to show.
                text += "" if self._schema_field == "tools" else rest
            if self._streams and (text or source.finish_reason):
                content = self._content(text, calls, offset == 0)
                self._call.emit(self._event([self._choice(index, source, unsent, offset, content)]))
                unsent, offset, text = [], offset + len(text), ""
        return self._choice(index, source, unsent, offset, self._content(text, calls, True)), count

    def _usage(self, sources: list[Generation], made: int) -> Json:
        """A prompt counts once, and as cached as far as none of its choices computed it."""
        groups = [sources[at : at + self._copies] for at in range(0, len(sources), self._copies)]
        read = sum(len(group[0].prompt_tokens) for group in groups)
        cached = sum(min(source.cached_tokens for source in group) for group in groups)
        return {
            "prompt_tokens": read,
            "completion_tokens": made,
            "total_tokens": read + made,
            "prompt_tokens_details": {"cached_tokens": cached},
        }

    async def run(self) -> str:
        """Returns the body, or the end of the stream."""
        # Tokenizers, templates and the processors' constructors may take their time.
        sources = await self._call.compute(self._start, may_wait=True)
        try:
            results = await all_of(self._follow(*each) for each in enumerate(sources))
        finally:
            for source in sources:
                source.cancel()
        usage = self._usage(sources, sum(count for _, count in results))
        if self._streams:
            return (self._event([], usage) if self._counts else "") + "data: [DONE]\n\n"
        choices = [choice for choice, _ in results]
        return json.dumps({**self._head, "object": self._kind, "choices": choices, "usage": usage})


class ChatCompletion(Completion):
    _kind, _chunk_kind = "chat.completion", "chat.completion.chunk"
    _prefix, _prompt_field = "chatcmpl", "messages"

    def _read(self, fields: Fields) -> list[Any]:
        options = self._options
        likeliest = fields.take("top_logprobs", _checks.integer, 0, _MOST_LIKELIEST, default=0)
        is_scored = fields.take("logprobs", _checks.flag)
        if likeliest and not is_scored:
            raise Error("top_logprobs needs logprobs to be true")
        options["log_probabilities"] = likeliest if is_scored else None
        most = fields.take(
            "max_completion_tokens", _checks.integer, 1, default=options["max_tokens"]
        )
        options["max_tokens"] = _CHAT_TOKENS if most is None else most
        options["chat_template_kwargs"] = fields.take(
            "chat_template_kwargs", _checks.mapping, default={}
        )
        self._tools = Tools(
            self._generator, fields, options["chat_template_kwargs"], options["json_schema"]
        )
        return [fields.need("messages", requests.messages)]

    def _prepare(self) -> str:
        options = self._options
        self._prompts[0], options["chat_template_kwargs"] = self._tools.conversation(
            self._prompts[0]
        )
        if self._tools.forced:
            # A stop string would leave the call unfinished.
            options["stop"], self._schema_field = [], "tools"
        options["json_schema"] = self._tools.schema()
        return self._tools.opening

    def _reader(self) -> CallReader | None:
        return self._tools.reader()

    def _content(self, text: str, calls: list[Json], is_first: bool) -> Json:
        message: Json = {"role": "assistant", "content": text} if is_first else {"content": text}
        if calls:
            numbered = [call | {"index": index} for index, call in enumerate(calls)]
            message |= {"content": text or None, "tool_calls": numbered if self._streams else calls}
        return {"delta" if self._streams else "message": message}

    def _scores(self, tokens: list[Token], offset: int) -> Json:
        def entry(token: int, score: float | None) -> Json:
            word = self._word(token)
            whole = None if "\ufffd" in word else list(word.encode())
            return {"token": word, "logprob": _finite(score), "bytes": whole}

        return {
            "content": [
                entry(token.id, token.log_probability)
                | {"top_logprobs": [entry(*each) for each in token.likeliest]}
                for token in tokens
            ]
        }


def _finite(score: float | None) -> float:
    return score if score is not None and score > _IMPOSSIBLE else _IMPOSSIBLE
