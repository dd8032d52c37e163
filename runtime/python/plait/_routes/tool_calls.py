"""How a model writes calls of tools, and how they are found in its replies."""

import json
import re
import uuid
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from plait._error import Error
from plait._text.detokenizer import StopStrings
from plait._text.prompts import Prompts
from plait._text.task import Json

# Some templates take back only ids of this many letters and digits.
ID_LENGTH = 9
_PROBE = r'(.*?)\{\s*"name": ?"probe",\s*"(\w+)": ?\{\s*"b": ?1\s*\}[^{}]*\}(.*)'


@dataclass(frozen=True)
class Notation:
    """A call is `opening`, a JSON object with a name and with its arguments at `key`, `closing`."""

    opening: str = "<tool_call>"
    closing: str = "</tool_call>"
    key: str = "arguments"
    # Whether it is the chat template's, which then gets the tools and the calls.
    is_own: bool = False
    # Whether a message may have several calls.
    is_parallel: bool = True


def notation_of(prompts: Prompts, given: Mapping[str, Any]) -> Notation:
    """From what the template makes of a tool and a call, with a request's variables."""
    parameters = {"type": "object", "properties": {}}
    function = {"name": "probe", "description": "probed", "parameters": parameters}
    variables = {**given, "tools": [{"type": "function", "function": function}]}
    called = {"name": "probe", "arguments": {"b": 1}}
    call = {"id": "a" * ID_LENGTH, "type": "function", "function": called}

    def render(count: int) -> str:
        answer = {"role": "assistant", "content": "", "tool_calls": [call] * count}
        messages = [{"role": "user", "content": "a"}, answer][: 2 if count else 1]
        try:
            return prompts.render(messages, variables | {"add_generation_prompt": not count})
        except Error:
            return ""

    asked, whole = render(0), render(1)
    found = re.fullmatch(_PROBE, whole.removeprefix(asked), re.DOTALL)
    if "probed" not in asked or not whole.startswith(asked) or not found:
        return notation_of(prompts, {}) if given else Notation()
    return Notation(found[1], found[3], found[2], True, len(render(2)) > len(whole))


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)


# Numbers stay text, since Python refuses very long ones.
_decode = json.JSONDecoder(parse_int=str, parse_constant=_refuse).raw_decode


class CallReader:
    """Holds back what may be a call. If it turns out not to be one, it is text after all."""

    def __init__(
        self, opening: str, closing: str, *, key: str, names: Collection[str], most: int | None
    ) -> None:
        """The marks are as a reply's text has them, which is without special tokens."""
        self._key, self._names, self._most = key, names, most
        # Any text may have a bracket, so without a mark only a reply that starts so is a call.
        self._mark = opening if opening.strip("[") else ""
        self._start = opening + "{"
        self._search = StopStrings([self._mark])
        self._before = re.compile(rf"\s*(?:{re.escape(opening)})?[\s\[]*")
        self._after = re.compile(rf"[\s\]]*(?:{re.escape(closing)})?[\s,;]*")
        self._held: list[str] = []
        self._is_holding = self._is_text = False

    def add(self, piece: str) -> str:
        """Returns what is certain to be text."""
        if self._is_text:
            return piece
        if self._mark and not self._is_holding:
            text = self._search.add(piece, False)
            self._held, self._is_holding = [self._search.held], self._search.found
            return text
        self._held.append(piece)
        if not self._is_holding:
            start = "".join("".join(self._held).split())
            self._is_holding = start.startswith(self._start)
            self._is_text = not self._is_holding and not self._start.startswith(start)
        return "".join(self._held) if self._is_text else ""

    def finish(self) -> tuple[str, list[Json]]:
        """The rest of the text, and the calls."""
        text, calls, rest = "", [], "" if self._is_text else "".join(self._held)
        while rest:
            try:
                function, rest = self._call(rest)
            except (ValueError, TypeError, KeyError, RecursionError):
                at = rest.find(self._mark, 1) if self._mark else -1
                text, rest = (text + rest, "") if at < 0 else (text + rest[:at], rest[at:])
                continue
            id = uuid.uuid4().hex[:ID_LENGTH]
            calls.append({"id": id, "type": "function", "function": function})
        return text, calls[: self._most]

    def _call(self, text: str) -> tuple[Json, str]:
        """The call that the text starts with, and what follows it. Raises if there is none."""
        text = text[_end_of(self._before, text) :]
        call, end = _decode(text)
        name, arguments = call["name"], call[self._key]
        if name in self._names and isinstance(arguments, dict):
            # As the model wrote them: through floats, their numbers could change.
            for key in re.finditer(rf'"{self._key}"\s*:\s*', text[:end]):
                value, stop = _decode(text, key.end())
                if value == arguments:
                    function = {"name": name, "arguments": text[key.end() : stop]}
                    return function, text[end + _end_of(self._after, text[end:]) :]
        raise ValueError(name)


def _end_of(pattern: re.Pattern[str], text: str) -> int:
    return found.end() if (found := pattern.match(text)) else 0
