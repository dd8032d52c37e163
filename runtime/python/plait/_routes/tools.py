"""A chat's tools: how the model is told of them, and what it is allowed to answer."""

import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from plait import _checks
from plait._error import Error
from plait._routes import requests
from plait._routes.tool_calls import ID_LENGTH, CallReader, Notation, notation_of
from plait._text.generator import Generator
from plait._text.task import Json

_MOST_TOOLS = 128
_CLOSED = {"type": "object", "additionalProperties": False}
_INSTRUCTION = """These functions are available:
{}
To call one, write <tool_call>{{"name": NAME, "arguments": ARGUMENTS}}</tool_call>"""


def _functions(name: str, value: object) -> dict[str, Json]:
    functions = {}
    for index, tool in enumerate([] if value == [] else requests.items(name, value, _MOST_TOOLS)):
        tool = _checks.mapping(f"tool {index}", tool)
        _checks.choice(f"the type of tool {index}", tool.get("type"), ("function",))
        given = _checks.mapping(f"the function of tool {index}", tool.get("function"))
        function = {key: each for key, each in given.items() if each is not None}
        # Templates count on both.
        _checks.text(f"the description of tool {index}", function.setdefault("description", ""))
        what = f"the parameters of tool {index}"
        parameters = _checks.mapping(what, function.get("parameters", {}))
        _checks.choice(f"the type of {what}", parameters.get("type", "object"), ("object",))
        function["parameters"] = parameters or _CLOSED | {"properties": {}}
        if (called := _checks.text(f"the name of tool {index}", function.get("name"))) in functions:
            raise Error(f"two tools are called {called!r}")
        if not called or not called.isprintable():
            raise _checks.wrong(f"the name of tool {index}", called, "printable and not empty")
        functions[called] = function
    return functions


def _closed(parameters: Json) -> Json:
    """A function takes no arguments but those that it lists, unless its schema says more."""
    listed, required = parameters.get("properties"), parameters.get("required", [])
    is_plain = (
        parameters.keys() <= {"type", "title", "description", "properties", "required", "$defs"}
        and isinstance(listed, dict)
        and isinstance(required, list)
        and all(isinstance(name, str) and name in listed for name in required)
    )
    return parameters | _CLOSED if is_plain else parameters


def _with_short_ids(message: Json) -> Json:
    """A conversation may have begun at another service, whose ids some templates refuse."""

    def short(item: Json, key: str) -> Json:
        if not isinstance(id := item.get(key), str) or len(id) == ID_LENGTH:
            return item
        return item | {key: hashlib.sha256(ascii(id).encode()).hexdigest()[:ID_LENGTH]}

    if calls := message.get("tool_calls"):
        return message | {"tool_calls": [short(call, "id") for call in calls]}
    return short(message, "tool_call_id")


def _as_text(messages: list[Json], functions: list[Json]) -> list[Json]:
    """For a template that knows no tools."""
    plain: list[Json] = []
    follows_result = False
    for index, message in enumerate(messages):
        role = message["role"]
        content = _checks.text(f"the content of message {index}", message.get("content"))
        for call in message.get("tool_calls", ()):
            content += f"<tool_call>{json.dumps(call['function'], ensure_ascii=False)}</tool_call>"
        if role == "tool":
            role, content = "user", f"<tool_response>{content}</tool_response>"
        # Some templates insist that the roles alternate.
        if follows_result and role == "user":
            content = f"{plain.pop()['content']}\n{content}"
        plain.append({"role": role, "content": content})
        follows_result = message["role"] == "tool"
    if functions:
        listed = "\n".join(json.dumps(function, ensure_ascii=False) for function in functions)
        # Some refuse a system message, so the first of any role gets it.
        plain[0]["content"] = f"{_INSTRUCTION.format(listed)}\n\n{plain[0]['content']}"
    return plain


class Tools:
    """Those of one call."""

    def __init__(
        self,
        generator: Generator,
        fields: requests.Fields,
        variables: Mapping[str, Any],
        answer: Json | None,
    ) -> None:
        """`variables` are for the template. `answer` is the schema of a reply without a call."""
        self._generator, self._variables, self._answer = generator, variables, answer
        self._functions = fields.take("tools", _functions, default={})
        # The functions of which one must be called.
        self.forced: list[str] = fields.take("tool_choice", self._choose, default=[])
        self._is_parallel = fields.take("parallel_tool_calls", _checks.flag, default=True)

    def _choose(self, name: str, choice: object) -> list[str]:
        if isinstance(choice, Mapping):
            _checks.choice(f"the type of {name}", choice.get("type", "function"), ("function",))
        elif _checks.choice(name, choice, ("none", "auto", "required")) != "required":
            self._functions = {} if choice == "none" else self._functions
            return []
        if not self._functions:
            raise Error(f"{name} asks for a call, but there are no tools")
        if not isinstance(choice, Mapping):
            return list(self._functions)
        called = _checks.mapping(f"the function of {name}", choice.get("function")).get("name")
        return [_checks.choice(f"the function of {name}", called, self._functions)]

    @functools.cached_property
    def _notation(self) -> Notation:
        return notation_of(self._generator._prompts, self._variables)

    @property
    def opening(self) -> str:
        """What a forced call starts from."""
        return self._notation.opening if self.forced else ""

    @property
    def _is_constrained(self) -> bool:
        return bool(self.forced or (self._functions and self._answer is not None))

    def schema(self) -> Json | None:
        """Of the reply. Each given one is a resource of its own, where its `$ref`s resolve."""
        if not self._is_constrained:
            return self._answer
        key = self._notation.key
        replies = [] if self.forced else [{"$id": "urn:answer", **(self._answer or {})}]
        for index, name in enumerate(self.forced or self._functions):
            given = _closed(self._functions[name]["parameters"])
            arguments = {"type": "object", "$id": f"urn:tool:{index}", **given}
            properties = {"name": {"const": name}, key: arguments}
            replies.append(_CLOSED | {"properties": properties, "required": ["name", key]})
        return {"anyOf": replies}

    def conversation(self, messages: list[Json]) -> tuple[list[Json], Mapping[str, Any]]:
        """The messages and the variables for the template."""
        if not self._functions and not any("tool_calls" in message for message in messages):
            return messages, self._variables
        functions = list(self._functions.values())
        if not self._notation.is_own or (not functions and self._generator._prompts.has_tool_use):
            return _as_text(messages, functions), self._variables
        tools = [{"type": "function", "function": function} for function in functions]
        return [*map(_with_short_ids, messages)], {**self._variables, "tools": tools or None}

    def reader(self) -> CallReader | None:
        if not self._functions:
            return None
        notation = self._notation
        marks = ("", "") if self._is_constrained else (notation.opening, notation.closing)
        most = None if self._is_parallel and notation.is_parallel else 1
        return CallReader(
            *map(self._visible, marks), key=notation.key, names=self._functions, most=most
        )

    def _visible(self, mark: str) -> str:
        """Its last line, without the special tokens, which a reply's text lacks."""
        tokenizer = self._generator.tokenizer
        ids = tokenizer.encode(mark, add_special_tokens=False).ids
        return str(tokenizer.decode(ids)).strip().rpartition("\n")[2]
