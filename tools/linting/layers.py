"""Checks that includes point down the layers."""

import re
from pathlib import Path

# From the lowest up. A file belongs to the longest of these that its path starts with.
LAYERS = [
    "base",
    "graph",
    "graph/onnx",
    "kernels",
    "plugins",
    "runtime/include",
    "runtime/hub",
    "runtime/process",
    "runtime/loader",
    "runtime/profile",
    "runtime/compile",
    "runtime/cache",
    "runtime/execute",
    "runtime/schedule",
    "runtime/api",
    "runtime/generate",
    "runtime/conform",
    "runtime/options",
    "runtime/frames",
    "runtime/onnxruntime",
    "runtime/python",
    "runtime/server",
    "runtime/cli",
    "tests",
    "bench",
]
# These run models through the public API. Besides its headers, they may include only these.
CLIENTS = {
    "runtime/onnxruntime": ["base", "runtime/api/model_lookup.h", "runtime/api/named_options.h"],
    "runtime/python": [
        "runtime/api/model_lookup.h",
        "runtime/api/named_options.h",
        "runtime/frames",
        "runtime/process/fork_wait.h",
        "runtime/process/memory_limit.h",
    ],
    "runtime/server": [
        "base",
        "graph/ir/dtype.h",
        "graph/onnx/files",
        "graph/onnx/proto",
        "runtime/frames",
        "runtime/hub",
        "runtime/options",
        "runtime/process/memory_limit.h",
    ],
}
SDK_HEADERS = Path(__file__).parents[2] / "plugins/sdk/include"
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: Path) -> str | None:
    return max(filter(path.is_relative_to, LAYERS), key=len, default=None)


def objection(layer: str, header: Path) -> str | None:
    if ".." in header.parts:
        return f"include '{header}' by its path from the project's root"
    if header.parts[0] == "plait":
        owner: str | None = "plugins" if (SDK_HEADERS / header).is_file() else "runtime/include"
    else:
        owner = layer_of(header)
    if owner is None or owner == layer:
        return None
    if LAYERS.index(owner) > LAYERS.index(layer):
        return f"{layer}/ may not include '{header}', since {owner}/ is a higher layer"
    internal = layer in CLIENTS and owner != "runtime/include"
    if internal and not any(map(header.is_relative_to, CLIENTS[layer])):
        return f"{layer}/ uses the public API, and may not include '{header}'"
    return None


def check(file: Path, text: str) -> list[tuple[int, str]]:
    """The line and the message of each finding in `file`, a path from the project's root."""
    layer = layer_of(file)
    if layer is None:
        unplaced = file.parts[0] == "runtime"
        return [(1, "add its folder to tools/linting/layers.py")] if unplaced else []
    includes = enumerate(map(INCLUDE.match, text.splitlines()), start=1)
    return [
        (number, message)
        for number, match in includes
        if match and (message := objection(layer, Path(match[1])))
    ]
