"""Devices, and compiling."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from plait import _native, _options
from plait._arrays import ELEMENT_TYPES, as_array
from plait._device_arrays import DeviceArray, on_device
from plait._error import Error
from plait._model import Model
from plait._recipe import Recipe
from plait._signature import from_native

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


@dataclass(frozen=True)
class DeviceInfo:
    """`description` names the hardware, or says why the device cannot be used."""

    __module__ = "plait"

    name: str
    description: str
    available: bool


def plain_source(source: Source) -> str | bytes:
    """A path or a name, or else a content that cannot change."""
    if isinstance(source, bytes | bytearray | memoryview):
        view = memoryview(source)
        is_whole = (
            view.c_contiguous and isinstance(view.obj, bytes) and len(view.obj) == view.nbytes
        )
        return cast(bytes, view.obj) if is_whole else view.tobytes()
    if not isinstance(source, str | os.PathLike):
        found = type(source).__name__
        raise Error(f"the model must be a path or the bytes of an ONNX file, not {found}")
    if "\0" in (path := os.fsdecode(source)):
        raise Error(f"the path {source!r} holds a null character; pass a file's content as bytes")
    return path


class Core:
    """Finds plugins and compiles models. Any thread may use it, and models outlive it."""

    __module__ = "plait"

    def __init__(self) -> None:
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
        hint: _options.Hint = "latency",
        precision: _options.Precision = "f32",
        threads: int = 0,
        streams: int = 0,
        group_wait: float = 0,
        dimensions: Mapping[str, int | tuple[int, int]] | None = None,
        outputs: Sequence[str] | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_dir_bytes: int = _options.CACHE_DIR_BYTES,
        profile: bool = False,
        disabled_passes: Sequence[str] | None = None,
        skip_padding: bool = False,
    ) -> Model:
        """Compiles a path, an `hf:` name or the bytes of an ONNX file, for every shape.

        "latency" gives each request all `threads`; "throughput" runs a stream on each, and weaves
        queued requests. `threads=0` is one per physical core, and `streams=0` follows the hint.
        `precision` is what the device may round the operands of f32 matmuls and convolutions to.
        `dimensions` gives dynamic dimensions a fixed size, or a least and a most. `outputs` names
        the values to compute, if not the model's outputs. Without `fallback`, a node that the
        device declines is an error. `cache_dir` keeps compiled models, up to `cache_dir_bytes`, so
        that later loads are quick and processes share the weights. With "throughput", a request may
        wait `group_wait` seconds for others to fill its group. `profile` times every step.
        `disabled_passes` leaves out optimisations, by the names in `Model.describe`, or ["all"].
        With `skip_padding`, outputs may be zero at the positions that an attention mask hides.
        """
        options = _options.checked(
            device=device,
            fallback=fallback,
            hint=hint,
            precision=precision,
            threads=threads,
            streams=streams,
            group_wait=group_wait,
            dimensions=dimensions,
            outputs=outputs,
            cache_dir=cache_dir,
            cache_dir_bytes=cache_dir_bytes,
            profile=profile,
            disabled_passes=disabled_passes,
            skip_padding=skip_padding,
        )
        return Model(*Recipe(plain_source(model), options).compile(self._core))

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
        return from_native(self._core.copy([("", ELEMENT_TYPES[dtype].number, value)], device))
