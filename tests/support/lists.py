"""Committed lists, such as of the cases that a device declines, which tests keep exact."""

import os
from pathlib import Path


def assert_current(path: Path, text: str) -> None:
    if os.environ.get("PLAIT_REWRITE"):
        path.write_text(text)
    assert path.read_text().splitlines() == text.splitlines(), "rerun with PLAIT_REWRITE=1"
