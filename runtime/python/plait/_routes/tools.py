"""A chat's tools: how the model is told of them, and how its calls are found in what it writes."""

import json
import re
import uuid
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from plait import _checks
from plait._error import Error
from plait._routes import requests
from plait._text.generator import Generator
from plait._text.task import Json

_MOST_TOOLS = 128
_NO_PARAMETERS = {"type": "object", "additionalProperties": False}
_INSTRUCTION = """These functions are available:
{}
To call one, write <tool_call>{{"name": NAME, "arguments": ARGUMENTS}}</tool_call>"""


@dataclass(frozen=True)
class Notation:
    """A call is `opening`, a JSON object with a name and with its arguments at `key`, `closing`."""

    opening: str = "<tool_call>"
    closing: str = "</tool_call>"
    key: str = "arguments"
    # Whether it is the chat template's, which then gets the tools and the calls.
    is_own: bool = False


_notations: weakref.WeakKeyDictionary[Generator, Notation] = weakref.WeakKeyDictionary()


def _own_notation(generator: Generator) -> Notation | None:
    """From what the template makes of a tool and a call."""
    function = {
        "name": "probe",
        "description": "probed",
        "parameters": {"type": "object", "properties": {}},
    }
    variables = {"tools": [{"type": "function", "function": function}]}
    question = {"role": "user", "content": "a"}
    call = {"id": "a" * 9, "type": "function", "function": {"name": "probe", "arguments": {"b": 1}}}
    answer = {"role": "assistant", "content": "", "tool_calls": [call]}
    render = generator._prompts.render
    try:
        asked = render([question], variables)
        whole = render([question, answer], variables | {"add_generation_prompt": False})
    except Error:
        return None
    written = r'(.*?)\{\s*"name": ?"probe",\s*"(\w+)": ?\{\s*"b": ?1\s*\}\s*\}(.*)'
    found = re.fullmatch(written, whole.removeprefix(asked), re.DOTALL)
    if "probed" not in asked or not whole.startswith(asked) or not found:
        return None
    return Notation(found[1], found[3], found[2], is_own=True)


def _visible(generator: Generator, text: str) -> str:
    """Its last line, without the special tokens, which a reply's text lacks."""
    ids = generator.tokenizer.encode(text, add_special_tokens=False).ids
    return str(generator.tokenizer.decode(ids)).strip().rpartition("\n")[2]


def _functions(name: str, value: object) -> dict[str, Mapping[str, Any]]:
    functions = {}
    for index, tool in enumerate([] if value == [] else requests.items(name, value, _MOST_TOOLS)):
        tool = _checks.mapping(f"tool {index}", tool)
        _checks.choice(f"the type of tool {index}", tool.get("type"), ("function",))
        function = _checks.mapping(f"the function of tool {index}", tool.get("function"))
        _checks.mapping(f"the parameters of tool {index}", function.get("parameters") or {})
        if (called := _checks.text(f"the name of tool {index}", function.get("name"))) in functions:
            raise Error(f"two tools are called {called!r}")
        functions[called] = function
    return functions


class Tools:
    """Those of one call."""

    def __init__(self, generator: Generator, fields: requests.Fields) -> None:
        self._generator = generator
        self._functions = fields.take("tools", _functions, default={})
        # The functions of which one must be called.
        self.forced: list[str] = fields.take("tool_choice", self._choose, default=[])
        self._is_parallel = fields.take("parallel_tool_calls", _checks.flag, default=True)

    def _choose(self, name: str, choice: object) -> list[str]:
        if isinstance(choice, Mapping):
            called = _checks.mapping(f"the function of {name}", choice.get("function")).get("name")
            return [_checks.choice(f"the function of {name}", called, self._functions)]
        if _checks.choice(name, choice, ("none", "auto", "required")) == "none":
            self._functions = {}
        if choice == "required" and not self._functions:
            raise Error(f"{name} is 'required', but there are no tools")
        return list(self._functions) if choice == "required" else []

    @property
    def _notation(self) -> Notation:
        if self._generator not in _notations:
            _notations[self._generator] = _own_notation(self._generator) or Notation()
        return _notations[self._generator]

    @property
    def opening(self) -> str:
        """What a forced call starts from."""
        return self._notation.opening if self.forced else ""

    def schema(self) -> Json:
        """Of a forced call. Each function's is a resource of its own, where its `$ref`s resolve."""
        key, calls = self._notation.key, []
        for index, name in enumerate(self.forced):
            given = self._functions[name].get("parameters") or _NO_PARAMETERS
            arguments = {"type": "object", "$id": f"urn:tool:{index}", **given}
            properties = {"name": {"const": name}, key: arguments}
            calls.append(_NO_PARAMETERS | {"properties": properties, "required": ["name", key]})
        return {"anyOf": calls}

    def conversation(self, messages: list[Json]) -> tuple[list[Json], Json]:
        """The messages and the variables for the template."""
        if not self._functions and not any("tool_calls" in message for message in messages):
            return messages, {}
        functions = list(self._functions.values())
        if self._notation.is_own:
            return messages, {
                "tools": [{"type": "function", "function": f} for f in functions] or None
            }
        plain = []
        for message in messages:
            role, content = message["role"], _checks.text("a content", message.get("content"))
            for call in message.get("tool_calls", ()):
                content += (
                    f"<tool_call>{json.dumps(call['function'], ensure_ascii=False)}</tool_call>"
                )
            if role == "tool":
                role, content = "user", f"<tool_response>{content}</tool_response>"
            plain.append({"role": role, "content": content})
        if functions:
            listed = "\n".join(json.dumps(function, ensure_ascii=False) for function in functions)
            # Some templates refuse a system message, so the first of any role gets it.
            plain[0]["content"] = f"{_INSTRUCTION.format(listed)}\n\n{plain[0]['content']}"
        return plain, {}

    def reader(self) -> "CallReader | None":
        if not self._functions:
            return None
        notation = self._notation
        marks = (_visible(self._generator, each) for each in (notation.opening, notation.closing))
        most = None if self._is_parallel else 1
        return CallReader(
            *marks, key=notation.key, names=self._functions, most=most, is_forced=bool(self.forced)
        )


class CallReader:
    """Holds back what may be a call. If it turns out not to be one, it is text after all."""

    def __init__(
        self,
        opening: str,
        closing: str,
        *,
        key: str,
        names: Mapping[str, Any],
        most: int | None,
        is_forced: bool,
    ) -> None:
        self._opening, self._closing, self._key, self._names = opening, closing, key, names
        self._most, self._is_holding = most, is_forced
        self._held = ""
        self._has_text = False

    def add(self, piece: str) -> str:
        """Returns what is certain to be text."""
        text = self._held + piece
        cut = 0
        if self._opening:
            while (
                not self._is_holding
                and cut < len(text)
                and not self._opening.startswith(text[cut:])
            ):
                self._is_holding = text.startswith(self._opening, cut)
                cut += not self._is_holding
        elif not self._is_holding:
            # Without a mark, only a reply that starts as JSON may be a call.
            self._is_holding = not self._has_text and text.lstrip().startswith("{")
            self._has_text |= bool(text.strip())
            cut = 0 if self._is_holding else len(text)
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> tuple[str, list[Json]]:
        """The rest of the text, and the calls."""
        calls, rest = [], self._held
        while self._is_holding:
            try:
                text = rest.lstrip().removeprefix(self._opening).lstrip()
                call, end = json.JSONDecoder().raw_decode(text)
                name, arguments = call["name"], call[self._key]
                if name not in self._names or not isinstance(arguments, dict):
                    break
                function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
            except (ValueError, TypeError, KeyError, RecursionError):
                break
            # Some templates take back only ids of nine letters and digits.
            calls.append({"id": uuid.uuid4().hex[:9], "type": "function", "function": function})
            rest = text[end:].lstrip().removeprefix(self._closing).lstrip()
        return rest, calls[: self._most]
