"""The bodies of OpenAI's requests."""

import json
from collections.abc import Callable
from typing import Any, NoReturn

from plait import _checks
from plait._error import Error

# Fields for OpenAI's own books, which change no result.
_IGNORED = {"user", "metadata", "store", "service_tier", "prompt_cache_key", "safety_identifier"}
# What is not built, with the values that ask for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "best_of": (1,),
    "echo": (False,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "modalities": (["text"],),
    "parallel_tool_calls": (False, True),
    "response_format": ({"type": "text"},),
    "suffix": ("",),
    "tool_choice": ("none", "auto"),
    "tools": ([],),
}
# Options of `Generator.generate` under their own names.
_OPTIONS = (
    "max_tokens stop stop_tokens repetition_penalty temperature top_k top_p min_p seed priority"
)


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"it has {word}")


class Fields:
    """A JSON object, from which each field is taken once. A null is as good as no field."""

    def __init__(self, body: bytes) -> None:
        try:
            content = json.loads(body, parse_constant=_not_json)
        except (ValueError, RecursionError) as error:
            raise Error(f"the body is not JSON: {error}") from None
        self._left = {
            k: v for k, v in _checks.mapping("the body", content).items() if v is not None
        }

    def take(
        self, name: str, check: Callable[..., Any] | None = None, *limits: int, default: Any = None
    ) -> Any:
        if name not in self._left:
            return default
        value = self._left.pop(name)
        return check(name, value, *limits) if check else value

    def need(self, name: str, check: Callable[..., Any] | None = None) -> Any:
        if name not in self._left:
            raise Error(f"the body has no '{name}'")
        return self.take(name, check)

    def refuse_rest(self) -> None:
        for name, value in self._left.items():
            if name not in _IGNORED and value not in _NEUTRAL.get(name, ()):
                raise Error(f"the field {name!r} is not supported", "unsupported")

    def options(self) -> dict[str, Any]:
        """Those that both kinds of completion have, for `Generator.generate`."""
        options = {name: self.take(name) for name in _OPTIONS.split()}
        biases = self.take("logit_bias", _checks.mapping, default={})
        for key in biases:
            if not key.isdecimal() or len(key) > 18:
                raise _checks.wrong("a key of logit_bias", key, "a token's id")
        options["logit_bias"] = {int(key): bias for key, bias in biases.items()}
        options["logits_processors"] = self.take("logits_processors", _checks.mapping)
        return options


def texts(name: str, value: object, most: int) -> list[Any]:
    """A text or a list of token ids, or a list of those."""
    if isinstance(value, str) or (isinstance(value, list) and value and isinstance(value[0], int)):
        return [value]
    if not isinstance(value, list) or not 0 < len(value) <= most:
        raise _checks.wrong(name, value, f"a text, token ids, or a list of 1 to {most} of those")
    for item in value:
        if not isinstance(item, str | list) or (item and isinstance(item[0], dict)):
            raise _checks.wrong(f"an item of {name}", item, "a text or a list of token ids")
    return value


def messages(name: str, value: object) -> list[dict[str, Any]]:
    """As chat templates expect them: each content is one string."""
    if not isinstance(value, list) or not value:
        raise _checks.wrong(name, value, "a list of one or more messages")
    plain = []
    for index, given in enumerate(value):
        message = {
            k: v for k, v in _checks.mapping(f"message {index}", given).items() if v is not None
        }
        if message.get("role") == "developer":
            message["role"] = "system"
        if isinstance(parts := message.get("content"), list):
            if not all(isinstance(part, dict) and part.get("type") == "text" for part in parts):
                raise Error(f"message {index} has a part that is not text", "unsupported")
            words = [_checks.text(f"a text of message {index}", part.get("text")) for part in parts]
            message["content"] = "\n".join(words)
        plain.append(message)
    return plain
