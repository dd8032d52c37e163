"""Checks that includes point down the layers."""

import re
from pathlib import Path

LAYERS = ["graph", "kernels", "plugins", "runtime"]
# The public headers, "plait/...", are the runtime's. No layer may use what stands on all of them.
HEIGHTS = {name: height for height, name in enumerate(LAYERS)} | {
    "plait": LAYERS.index("runtime"),
    "tests": len(LAYERS),
    "bench": len(LAYERS),
}
# But those that plugins are written against are the SDK's.
SDK_HEADERS = Path(__file__).parents[2] / "plugins/sdk/include"
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def check(file: Path, text: str) -> list[tuple[int, str]]:
    """The line and the message of each finding in `file`, a path from the project's root."""
    layer = file.parts[0]
    if layer not in LAYERS:
        return []
    findings = []
    for number, line in enumerate(text.splitlines(), start=1):
        if not (match := INCLUDE.match(line)):
            continue
        header = Path(match[1])
        owner = "plugins" if (SDK_HEADERS / header).is_file() else header.parts[0]
        if ".." in header.parts:
            findings.append((number, f"include '{header}' by its path from the project's root"))
        elif HEIGHTS.get(owner, 0) > HEIGHTS[layer]:
            order = " > ".join(reversed(LAYERS))
            findings.append((number, f"{layer}/ may not include '{header}' ({order})"))
    return findings
