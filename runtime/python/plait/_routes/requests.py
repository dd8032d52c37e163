"""The bodies of the text routes' requests."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from plait import _checks
from plait._error import Error, RequestError

# Fields for OpenAI's own books, which change no result.
_IGNORED = {"user", "metadata", "store", "service_tier", "prompt_cache_key", "safety_identifier"}
# The server itself reads these.
_IGNORED |= {"model", "priority", "timeout"}
# What is not built, with the values that ask for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "best_of": (1,),
    "echo": (False,),
    "max_chunks_per_doc": (1,),
    "rank_fields": (["text"],),
    "modalities": (["text"],),
    "parallel_tool_calls": (False, True),
    "suffix": ("",),
    "tool_choice": ("none", "auto"),
    "tools": ([],),
}
# Options of `Generator.generate` under their own names.
_OPTIONS = """max_tokens stop stop_tokens repetition_penalty presence_penalty frequency_penalty
    temperature top_k top_p min_p seed priority"""
# As in `plait/generate.h`.
_LONGEST_SALT = 1024
_ROLES = ("system", "developer", "user", "assistant", "tool")


@contextlib.contextmanager
def blaming(field: str) -> Iterator[None]:
    """Makes that the `param` of an error within, unless it has one."""
    try:
        yield
    except Error as error:
        known = error if isinstance(error, RequestError) else RequestError(str(error), error.code)
        known.field = known.field or field
        raise known from None


class Fields:
    """A JSON object, from which each field is taken once. A null is as good as no field."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._left = {name: value for name, value in content.items() if value is not None}

    def __contains__(self, name: str) -> bool:
        return name in self._left

    def take(
        self, name: str, check: Callable[..., Any] | None = None, *limits: Any, default: Any = None
    ) -> Any:
        if name not in self._left:
            return default
        value = self._left.pop(name)
        with blaming(name):
            return check(name, value, *limits) if check else value

    def need(self, name: str, check: Callable[..., Any] | None = None, *limits: Any) -> Any:
        if name not in self._left:
            raise RequestError(f"the body has no '{name}'", field=name)
        return self.take(name, check, *limits)

    def refuse_rest(self) -> None:
        for name, value in self._left.items():
            if name not in _IGNORED and value not in _NEUTRAL.get(name, ()):
                raise RequestError(
                    f"the field {name!r} is not supported", "unsupported", name[:100]
                )

    def options(self) -> dict[str, Any]:
        """Those that both kinds of completion have, for `Generator.generate`."""
        options = {name: self.take(name) for name in _OPTIONS.split()}
        options["logit_bias"] = self.take("logit_bias", _biases)
        options["json_schema"] = self.take("response_format", _schema)
        options["logits_processors"] = self.take("logits_processors", _checks.mapping)
        key = self.take("prompt_cache_key", _salt)
        options["cache_salt"] = self.take("cache_salt", _salt) or key
        return options


def _salt(name: str, value: object) -> str:
    salt = _checks.text(name, value)
    if (size := len(salt.encode())) > _LONGEST_SALT:
        raise Error(f"{name} has {size} bytes, and may have {_LONGEST_SALT}")
    return salt


def _biases(name: str, value: object) -> dict[int, object]:
    biases = _checks.mapping(name, value)
    for key in biases:
        if not key.isdecimal() or len(key) > 18:
            raise _checks.wrong(f"a key of {name}", key, "a token's id")
    return {int(key): bias for key, bias in biases.items()}


def _schema(name: str, value: object) -> object:
    form = _checks.mapping(name, value)
    kinds = "text", "json_object", "json_schema"
    kind = _checks.choice(f"the type of {name}", form.get("type"), kinds)
    for key in form.keys() - {"type", {"json_object": "value"}.get(kind, kind)}:
        if form[key] is not None:
            raise Error(f"{name} has {key!r}, which the type {kind!r} does not take", "unsupported")
    if kind != "json_schema":
        # Hugging Face's client sends its schema as the value.
        return (form.get("value") or {"type": "object"}) if kind == "json_object" else None
    described = _checks.mapping(f"json_schema of {name}", form.get("json_schema"))
    return _checks.mapping(f"the schema of {name}", described.get("schema"))


def _tool_call(name: str, value: object) -> dict[str, Any]:
    """Templates expect the arguments as an object."""
    call = _checks.mapping(name, value)
    function = _checks.mapping(f"the function of {name}", call.get("function"))
    arguments: Any = function.get("arguments") or {}
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        arguments = json.loads(arguments)
    called = _checks.text(f"the name of {name}", function.get("name"))
    return {**call, "type": "function", "function": {"name": called, "arguments": arguments}}


def items(name: str, value: object, most: int) -> list[Any]:
    if not isinstance(value, list):
        raise _checks.wrong(name, value, "a list")
    if not value:
        raise RequestError(f"{name} is an empty list", reason="no_inputs")
    if len(value) > most:
        cause = f"{name} has {len(value)} items, but may have at most {most}"
        raise RequestError(cause, reason="too_many_inputs")
    return value


def is_single(value: object) -> bool:
    """Whether it is one text, or one list of token ids."""
    return isinstance(value, str) or bool(
        isinstance(value, list) and value and isinstance(value[0], int)
    )


def texts(name: str, value: object, most: int) -> list[Any]:
    """A text or a list of token ids, or a list of those."""
    if is_single(value):
        return [value]
    if not isinstance(value, list):
        raise _checks.wrong(name, value, f"a text, token ids, or a list of 1 to {most} of those")
    for item in items(name, value, most):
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
        role = _checks.choice(f"the role of message {index}", message.get("role"), _ROLES)
        if role in ("assistant", "tool"):
            message.setdefault("content", "")
        if calls := message.pop("tool_calls", None):
            what = f"a tool call of message {index}"
            message["tool_calls"] = [_tool_call(what, call) for call in _checks.several(calls)]
        plain.append(message)
    return plain
