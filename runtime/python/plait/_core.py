"""Devices, and compiling."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from plait import _native
from plait._arrays import ELEMENT_TYPES, as_array
from plait._device_arrays import DeviceArray, on_device
from plait._error import Error
from plait._model import Model
from plait._recipe import Recipe
from plait._signature import from_native

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview

# In the order of the C++ enumeration.
_PRECISIONS = ("f32", "tf32", "f16", "bf16")


class _ForkGate:
    """Makes a fork wait for other threads' compiles, whose locks the child would inherit."""

    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(
            before=self._close,
            after_in_parent=lambda: self._changed.release(),
            after_in_child=self._reset,
        )

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._inside: set[int] = set()
        self._forks = 0

    def _close(self) -> None:
        self._changed.acquire()
        self._forks += 1
        try:
            self._changed.wait_for(lambda: self._inside <= {threading.get_ident()})
        finally:
            self._forks -= 1
            self._changed.notify_all()

    @contextlib.contextmanager
    def holding_forks(self) -> Iterator[None]:
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._forks == 0)
                self._inside.add(threading.get_ident())
            yield
        finally:
            with self._changed:
                self._inside.discard(threading.get_ident())
                self._changed.notify_all()


_gate = _ForkGate()


@dataclass(frozen=True)
class DeviceInfo:
    """`description` names the hardware, or says why the device cannot be used."""

    name: str
    description: str
    available: bool


def _count(option: str, value: object) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**31:
        raise Error(f"{option} is {value!r}, but must be a count, or 0 for the default")
    return int(value)


def _bounds(dimensions: object) -> list[tuple[str, int, int]]:
    if not isinstance(dimensions, Mapping):
        raise Error(f"dimensions is {dimensions!r}, but must map names to sizes")
    bounds = []
    for name, given in dimensions.items():
        ends = given if isinstance(given, tuple | list) else (given, given)
        if len(ends) != 2 or not all(isinstance(n, Integral) and 0 <= int(n) < 2**63 for n in ends):
            raise Error(f"dimension {name!r} is {given!r}, but must be a size or (least, most)")
        bounds.append((str(name), int(ends[0]), int(ends[1])))
    return bounds


def _names(outputs: object) -> list[str]:
    if not isinstance(outputs, list | tuple) or not all(isinstance(n, str) for n in outputs):
        raise Error(f"outputs is {outputs!r}, but must be a list of names")
    return list(outputs)


def _cache(folder: object, most: object) -> tuple[bytes, int]:
    if not isinstance(folder, str | os.PathLike | None):
        raise Error(f"cache_dir is {folder!r}, but must be a path")
    if not isinstance(most, Integral) or not 0 < int(most) < 2**63:
        raise Error(f"cache_dir_bytes is {most!r}, but must be a number of bytes above 0")
    return os.fsencode(Path(folder).absolute()) if folder else b"", int(most)


def _encode(source: Source) -> tuple[bytes | memoryview, bool]:
    """The bytes to hand over, and whether they are a path."""
    if isinstance(source, bytes | bytearray | memoryview):
        view = memoryview(source)
        return view if view.c_contiguous else view.tobytes(), False
    if not isinstance(source, str | os.PathLike):
        found = type(source).__name__
        raise Error(f"the model must be a path or the bytes of an ONNX file, not {found}")
    if b"\0" in (path := os.fsencode(source)):
        raise Error(f"the path {source!r} holds a null character; pass a file's content as bytes")
    return path, True


class Core:
    """Finds plugins and compiles models. Any thread may use it, and models outlive it."""

    __module__ = "plait"

    def __init__(self) -> None:
        with _gate.holding_forks():
            self._core = _native.Core()

    def __reduce__(self) -> tuple[type["Core"], tuple[()]]:
        return Core, ()

    def devices(self) -> list[DeviceInfo]:
        return [DeviceInfo(*device) for device in self._core.devices()]

    def compile(
        self,
        model: Source,
        *,
        device: str = "auto",
        fallback: bool = True,
        hint: Literal["latency", "throughput"] = "latency",
        threads: int = 0,
        streams: int = 0,
        precision: Literal["f32", "tf32", "f16", "bf16"] = "f32",
        dimensions: Mapping[str, int | tuple[int, int]] | None = None,
        outputs: Sequence[str] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_dir_bytes: int = 32 << 30,
    ) -> Model:
        """Compiles a path, `hf:OWNER/REPO[/FILE]` or the bytes of an ONNX file, for every shape.

        "latency" gives each request all `threads`; "throughput" runs a stream on each, and weaves
        queued requests. `threads=0` is one per physical core, and `streams=0` follows the hint.
        `precision` is what the device may round the operands of f32 products and convolutions to.
        `dimensions` gives dynamic dimensions a fixed size, or a least and a most. `outputs` names
        the values to compute, if not the model's outputs. Without `fallback`, a node that the
        device declines is an error. `cache_dir` keeps compiled models, up to `cache_dir_bytes`, so
        that later loads are quick and processes share the weights.
        """
        if not isinstance(device, str):
            raise Error(f"device is {device!r}, but must be a name such as 'cpu'")
        if hint not in ("latency", "throughput"):
            raise Error(f"hint is {hint!r}, but must be 'latency' or 'throughput'")
        if precision not in _PRECISIONS:
            raise Error(f"precision is {precision!r}, but must be one of {', '.join(_PRECISIONS)}")
        goals = bool(fallback), hint == "throughput", _PRECISIONS.index(precision)
        counts = _count("threads", threads), _count("streams", streams)
        choices = _bounds(dimensions or {}), _names(outputs or [])
        folder, most = _cache(cache_dir, cache_dir_bytes)
        source, is_path = _encode(model)
        recipe = Recipe.of(
            source,
            is_path,
            device=device,
            fallback=bool(fallback),
            hint=hint,
            threads=threads,
            streams=streams,
            precision=precision,
            dimensions={name: (least, most) for name, least, most in choices[0]},
            outputs=choices[1],
            cache_dir=os.fsdecode(folder) or None,
            cache_dir_bytes=most,
        )
        with _gate.holding_forks():
            compiled = self._core.compile(source, is_path, device, *goals, *counts, *choices, folder, most)
        return Model(compiled, recipe)

    def copy(self, array: object, device: str) -> Any:
        """A copy in a GPU's memory, as a `DeviceArray`, or with "cpu" as a NumPy array."""
        if not isinstance(device, str):
            raise Error(f"device is {device!r}, but must be a name such as 'cuda:0'")
        remote = on_device("the array", array)
        source = np.asarray(array) if remote is None else remote
        dtype = source.dtype.newbyteorder("=") if not source.dtype.isnative else source.dtype
        if dtype not in ELEMENT_TYPES or dtype.kind == "O":
            raise Error(f"an array of {dtype} cannot be copied between devices")
        value = (
            source._borrowed() if isinstance(source, DeviceArray) else as_array("", source, dtype)
        )
        with _gate.holding_forks():
            return from_native(self._core.copy([("", ELEMENT_TYPES[dtype].number, value)], device))
