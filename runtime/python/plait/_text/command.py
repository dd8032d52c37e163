"""What the commands for text share. runtime/cli/text_command.cpp gives them NAME=TEXT."""

import signal
import sys
from collections.abc import Callable
from typing import Any

from plait import _options
from plait._error import Error


class Arguments:
    def __init__(self, words: list[str]) -> None:
        # Those that have not been taken.
        self.left: dict[str, list[str]] = {}
        for name, _, text in (word.partition("=") for word in words):
            self.left.setdefault(name.replace("-", "_"), []).append(text)

    def take(self, name: str) -> str:
        """Its last value, or an empty one."""
        return self.left.pop(name, [""])[-1]

    def compile_options(self) -> dict[str, Any]:
        return {
            "device": self.take("device"),
            "threads": int(self.take("threads")),
            "precision": _options.PRECISIONS[int(self.take("precision"))],
            "fallback": self.take("fallback") == "1",
            "cache_dir": self.take("cache_dir") or None,
            "cache_dir_bytes": int(self.take("cache_dir_bytes")),
        }


def run(command: Callable[[Arguments], None]) -> int:
    # As any other command: Ctrl-C, or a reader that has gone, ends it without a word.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        command(Arguments(sys.argv[1:]))
    except (Error, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
