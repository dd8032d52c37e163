"""Rejects the ways around `const` in kernel code. clang-tidy finds its changeable statics."""

import re
from pathlib import Path

COMMENT_OR_STRING = re.compile(r'//.*|"(?:\\.|[^"\\])*"')
ESCAPE = re.compile(r"\b(?:mutable|const_cast|const_pointer_cast)\b")


def check(file: Path, text: str) -> list[tuple[int, str]]:
    """The line and the message of each finding in `file`, a path from the project's root."""
    if file.parts[0] not in ("kernels", "plugins") or file.is_relative_to("plugins/sdk"):
        return []
    return [
        (number, f"'{word}' in kernel code: keep what changes in Params or in the Workspace")
        for number, line in enumerate(text.split("\n"), 1)
        for word in ESCAPE.findall(COMMENT_OR_STRING.sub("", line))
    ]
