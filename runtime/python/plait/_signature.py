"""A model's inputs and outputs, and the way of a request's arrays in and out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plait import _native
from plait._arrays import DTYPES, ELEMENT_TYPES, Outputs, as_array
from plait._device_arrays import DeviceArray, on_device
from plait._error import Error


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model. A size that varies is a symbol, or an expression of them.

    It is empty where the inputs' shapes do not decide it.
    `shape` is None where the rank is open, and for all but plain tensors. `dtype` is None only
    for an output whose type the file leaves open. `key_dtype` is set for a map, or a sequence of
    maps.
    """

    __module__ = "plait"

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    is_sequence: bool = False
    is_optional: bool = False
    key_dtype: np.dtype[Any] | None = None


def _describe(
    name: str,
    number: int,
    shape: list[int | str] | None,
    is_sequence: bool,
    is_optional: bool,
    keys: int,
) -> TensorInfo:
    sizes = None if shape is None else tuple(shape)
    return TensorInfo(name, DTYPES.get(number), sizes, is_sequence, is_optional, DTYPES.get(keys))


def _as_value(
    value: object, wanted: TensorInfo, dtype: np.dtype[Any], shares: bool
) -> "_native._Value":
    if value is None:
        return None
    if wanted.key_dtype is not None:
        if not isinstance(value, Mapping):
            raise Error(f"input '{wanted.name}' must be a dict, not {type(value).__name__}")
        keys = as_array(wanted.name, list(value), wanted.key_dtype)
        values = as_array(wanted.name, list(value.values()), dtype)
        return {"keys": (ELEMENT_TYPES[wanted.key_dtype].number, keys), "values": values}
    if not wanted.is_sequence:
        if (remote := on_device(f"input '{wanted.name}'", value)) is None:
            return as_array(wanted.name, value, dtype, shares=shares)
        if remote.dtype != dtype:
            found = f"input '{wanted.name}' has type {remote.dtype}"
            raise Error(f"{found}, but the model takes {dtype}")
        return remote._borrowed()
    if not isinstance(value, list | tuple):
        raise Error(f"input '{wanted.name}' must be a list of arrays, not {type(value).__name__}")
    return [as_array(wanted.name, item, dtype, shares=shares) for item in value]


def _as_buffer(name: str, buffer: object) -> tuple[str, int, "_native._Value"]:
    if isinstance(buffer, DeviceArray) and buffer._writable:
        return name, ELEMENT_TYPES[buffer.dtype].number, buffer._borrowed()
    if (
        isinstance(buffer, np.ndarray)
        and buffer.dtype in ELEMENT_TYPES
        and buffer.dtype.kind != "O"
    ):
        flags = buffer.flags
        if flags.c_contiguous and flags.aligned and flags.writeable:
            return name, ELEMENT_TYPES[buffer.dtype].number, buffer
    wanted = "a writable, C-contiguous NumPy array, or such an array on a GPU"
    raise Error(f"the buffer for output {name!r} must be {wanted}")


def from_native(value: Any) -> Any:
    if isinstance(value, tuple):
        number, shape, data = value
        if isinstance(data, list):
            texts = [text.decode(errors="surrogateescape") for text in data]
            return np.array(texts, object).reshape(shape)
        if isinstance(data, tuple):
            device, address, owner = data
            return DeviceArray(device, DTYPES[number], tuple(shape), address, owner)
        return np.ndarray(shape, DTYPES[number], data)
    if isinstance(value, dict):
        keys, values = from_native(value["keys"]).tolist(), from_native(value["values"])
        maps = [dict(zip(keys, row, strict=True)) for row in np.atleast_2d(values).tolist()]
        return maps if values.ndim == 2 else maps[0]
    return value and [from_native(item) for item in value]


class Signature:
    def __init__(self, model: _native.Model) -> None:
        self.inputs = {port[0]: _describe(*port) for port in model.inputs()}
        self.defaults = {port[0]: _describe(*port) for port in model.inputs_with_defaults()}
        self.outputs = [_describe(*port) for port in model.outputs()]


class Call:
    """One request's arguments, as the runtime takes them. Unless it `shares` the inputs on the
    host, it has copies of them."""

    def __init__(
        self,
        signature: Signature,
        inputs: Mapping[str, object],
        out: Mapping[str, object] | None,
        shares: bool,
    ) -> None:
        known = signature.inputs
        if not isinstance(inputs, Mapping):
            found = type(inputs).__name__
            raise Error(f"the inputs must map the names {list(known)} to arrays, not {found}")
        if out is not None and not isinstance(out, Mapping):
            raise Error(f"out must map the names of outputs to arrays, not {type(out).__name__}")
        self._outputs = signature.outputs
        self._out = {
            str(name): on_device(f"the buffer for output {name!r}", array) or array
            for name, array in (out or {}).items()
        }
        self.inputs: _native._Inputs = []
        for name, value in inputs.items():
            wanted = known.get(name) or signature.defaults.get(name)
            if wanted is None or (dtype := wanted.dtype) is None:
                raise Error(f"the model has no input {name!r}; its inputs are {list(known)}")
            self.inputs.append(
                (name, ELEMENT_TYPES[dtype].number, _as_value(value, wanted, dtype, shares))
            )
        self.buffers = [_as_buffer(name, array) for name, array in self._out.items()]

    def unpack(self, values: "_native._Outputs") -> Outputs:
        outputs = {
            info.name: from_native(value) for info, value in zip(self._outputs, values, strict=True)
        }
        # As views of the caller's arrays, which they then keep alive.
        for name, array in self._out.items():
            shape = outputs[name].shape
            if isinstance(array, DeviceArray):
                outputs[name] = replace(array, shape=shape)
            else:
                outputs[name] = np.asarray(array).reshape(-1)[: math.prod(shape)].reshape(shape)
        return outputs
