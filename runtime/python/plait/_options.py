"""The options of a compilation: their checks, and their way to runtime/python/options.h."""

import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from plait import _checks

# In the order of the C++ enumerations.
Hint: TypeAlias = Literal["latency", "throughput"]
Precision: TypeAlias = Literal["f32", "tf32", "f16", "bf16"]
HINTS, PRECISIONS = get_args(Hint), get_args(Precision)

CACHE_DIR_BYTES = 32 << 30
KV_CACHE_BYTES = 4 << 30


def _wait(value: object) -> float:
    if not 0 <= (seconds := _checks.number("group_wait", value)) <= 3600:
        raise _checks.wrong("group_wait", value, "from 0 to 3600 seconds")
    return seconds


def _bounds(dimensions: object) -> dict[str, tuple[int, int]]:
    bounds = {}
    for name, given in _checks.mapping("dimensions", dimensions).items():
        ends = given if isinstance(given, tuple | list) else (given, given)
        if len(ends) != 2 or not all(isinstance(n, Integral) and 0 <= int(n) < 2**63 for n in ends):
            raise _checks.wrong(f"dimension {name!r}", given, "a size or (least, most)")
        bounds[_checks.text("a name in dimensions", name)] = int(ends[0]), int(ends[1])
    return bounds


def _names(name: str, value: object) -> list[str]:
    if not isinstance(value, list | tuple):
        raise _checks.wrong(name, value, "a list of names")
    return [_checks.text(f"a name in {name}", each) for each in value]


def _folder(value: object) -> str | None:
    if not isinstance(value, str | os.PathLike | None):
        raise _checks.wrong("cache_dir", value, "a path")
    return str(Path(value).absolute()) if value else None


def checked(
    *,
    device: object = "auto",
    fallback: object = True,
    precision: object = "f32",
    threads: object = 0,
    cache_dir: object = None,
    cache_dir_bytes: object = CACHE_DIR_BYTES,
    hint: object = "latency",
    streams: object = 0,
    group_wait: object = 0,
    dimensions: object = None,
    outputs: object = None,
    profile: object = False,
    disabled_passes: object = None,
    skip_padding: object = False,
) -> dict[str, Any]:
    """Plain values, which `Core.compile` takes again in any process and folder."""
    return {
        "device": _checks.text("device", device),
        "fallback": _checks.flag("fallback", fallback),
        "hint": _checks.choice("hint", hint, HINTS),
        "precision": _checks.choice("precision", precision, PRECISIONS),
        "threads": _checks.integer("threads", threads, 0, 2**31 - 1),
        "streams": _checks.integer("streams", streams, 0, 2**31 - 1),
        "group_wait": _wait(group_wait),
        "dimensions": _bounds(dimensions or {}),
        "outputs": _names("outputs", outputs or []),
        "cache_dir": _folder(cache_dir),
        "cache_dir_bytes": _checks.integer("cache_dir_bytes", cache_dir_bytes, 1),
        "profile": _checks.flag("profile", profile),
        "disabled_passes": _names("disabled_passes", disabled_passes or []),
        "skip_padding": _checks.flag("skip_padding", skip_padding),
    }


def native(options: Mapping[str, Any]) -> dict[str, Any]:
    """What `checked` returned, in C++'s units."""
    return {
        **options,
        "hint": HINTS.index(options["hint"]),
        "precision": PRECISIONS.index(options["precision"]),
        "group_wait": round(options["group_wait"] * 1e6),
        "cache_dir": os.fsencode(options["cache_dir"] or ""),
    }
