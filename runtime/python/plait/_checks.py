"""Checks of values that may have come from JSON. Each returns the value, or raises by its name."""

import reprlib
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from plait._error import Error


def wrong(name: str, value: object, wanted: str) -> Error:
    return Error(f"{name} is {reprlib.repr(value)}, but must be {wanted}")


def integer(name: str, value: object, least: int = -(2**63), most: int = 2**63 - 1) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise wrong(name, value, "a whole number")
    if int(value) < least:
        raise wrong(name, value, f"at least {least}")
    if int(value) > most:
        raise wrong(name, value, f"at most {most}")
    return int(value)


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise wrong(name, value, "a number")
    try:
        return float(value)
    except OverflowError:
        raise wrong(name, value, "a smaller number") from None


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong(name, value, "true or false")
    return value


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(name, value, "a string")
    try:
        value.encode()
    except UnicodeError as error:
        raise Error(f"{name} is not valid Unicode: {error}") from None
    return value


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise wrong(name, value, f"one of {', '.join(map(repr, choices))}")
    return value


def mapping(name: str, value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise wrong(name, value, "a mapping (in JSON, an object)")
    return value


def several(value: object) -> list[Any]:
    """One item may stand for a list of it."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    return list(value) if isinstance(value, list | tuple) else [value]


def tokens(name: str, value: object) -> list[int]:
    return [integer(f"a token of {name}", token, 0) for token in several(value)]
