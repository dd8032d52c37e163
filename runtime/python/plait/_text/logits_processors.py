"""Logits processors in Python: finding their classes, and making and calling a request's own."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from plait import _checks
from plait._error import Error

Processor: TypeAlias = Callable[[NDArray[np.int64], NDArray[np.float32]], Any]
Factories: TypeAlias = Mapping[str, Callable[..., Processor]]


def imported(arguments: Iterable[str]) -> Factories:
    """Each is `[NAME=]module:Class`. The current folder is searched last."""
    factories: dict[str, Any] = {}
    for argument in arguments:
        name, _, place = argument.rpartition("=")
        module, _, attribute = place.partition(":")
        if not module or not attribute:
            raise _checks.wrong("--logits-processor", argument, "[NAME=]module:Class")
        if (name := name or attribute) in factories:
            raise Error(f"two processors are called {name!r}: name them with NAME=module:Class")
        sys.path.append(os.curdir)
        try:
            factories[name] = getattr(importlib.import_module(module), attribute)
        except Exception as error:
            raise Error(f"cannot import the processor {place}: {error!r}") from None
    return factories


class Chain:
    """One request's processors, in its order, between the model's constraints and a schema's."""

    def __init__(
        self,
        factories: Factories,
        asked: Mapping[str, Any],
        tokenizer: object,
        constraints: Processor | None,
        grammar: Processor | None,
    ) -> None:
        self._steps = [("generation_config.json", constraints)] if constraints else []
        for name, given in asked.items():
            if name not in factories:
                known = ", ".join(factories) or "none"
                raise Error(f"there is no processor {name!r}; those registered are: {known}")
            parameters = _checks.mapping(f"what the processor {name!r} is given", given)
            try:
                wants = "tokenizer" in inspect.signature(factories[name]).parameters
                extra = {"tokenizer": tokenizer} if wants else {}
                self._steps.append((name, factories[name](**parameters, **extra)))
            except (Exception, SystemExit) as error:
                raise Error(f"the processor {name!r} refuses its parameters: {error!r}") from error
        self._steps += [("json_schema", grammar)] if grammar else []

    def run(self, tokens: NDArray[np.int64], logits: NDArray[np.float32]) -> str:
        """Returns the cause of a failure, or nothing."""
        tokens.flags.writeable = False
        for name, step in self._steps:
            try:
                if (result := step(tokens, logits)) is None:
                    continue
                if (shape := np.shape(result)) != logits.shape:
                    return f"the processor {name!r} returned the shape {shape}, not {logits.shape}"
                logits[:] = result
            except BaseException as error:
                return f"the processor {name!r} failed: {error!r}"
        return ""
