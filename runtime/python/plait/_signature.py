"""A model's inputs and outputs, and the way of a request's arrays in and out."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from plait import _native
from plait._arrays import DTYPES, ELEMENT_TYPES, Array, Outputs, as_array
from plait._error import Error


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model. A size that varies is a symbol, or an expression of them.

    `shape` is None where the rank is open, and for sequences and optionals. `dtype` is None only
    for an output whose type the file leaves open.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    is_sequence: bool = False
    is_optional: bool = False


def _describe(
    name: str, number: int, shape: list[int | str] | None, is_sequence: bool, is_optional: bool
) -> TensorInfo:
    sizes = None if shape is None else tuple(shape)
    return TensorInfo(name, DTYPES.get(number), sizes, is_sequence, is_optional)


def _as_value(
    value: object, wanted: TensorInfo, dtype: np.dtype[Any]
) -> Array | list[Array] | None:
    if value is None:
        return None
    if not wanted.is_sequence:
        return as_array(wanted.name, value, dtype)
    if not isinstance(value, list | tuple):
        raise Error(f"input '{wanted.name}' must be a list of arrays, not {type(value).__name__}")
    return [as_array(wanted.name, item, dtype) for item in value]


def _buffer_type(name: str, buffer: object) -> int:
    if (
        isinstance(buffer, np.ndarray)
        and buffer.dtype in ELEMENT_TYPES
        and buffer.dtype.kind != "O"
    ):
        flags = buffer.flags
        if flags.c_contiguous and flags.aligned and flags.writeable:
            return ELEMENT_TYPES[buffer.dtype].number
    raise Error(f"the buffer for output {name!r} must be a writable, C-contiguous NumPy array")


def _from_native(value: Any) -> Any:
    if isinstance(value, tuple):
        number, shape, data = value
        if isinstance(data, list):
            texts = [text.decode(errors="surrogateescape") for text in data]
            return np.array(texts, object).reshape(shape)
        return np.ndarray(shape, DTYPES[number], data)
    return value and [_from_native(item) for item in value]


class Signature:
    def __init__(self, model: _native.Model) -> None:
        self.inputs = {port[0]: _describe(*port) for port in model.inputs()}
        self.outputs = [_describe(*port) for port in model.outputs()]


class Call:
    """One request's arguments, as the runtime takes them."""

    def __init__(
        self, signature: Signature, inputs: Mapping[str, object], out: Mapping[str, Array] | None
    ) -> None:
        known = signature.inputs
        if not isinstance(inputs, Mapping):
            found = type(inputs).__name__
            raise Error(f"the inputs must map the names {list(known)} to arrays, not {found}")
        if out is not None and not isinstance(out, Mapping):
            raise Error(f"out must map the names of outputs to arrays, not {type(out).__name__}")
        self._outputs = signature.outputs
        self._out = {str(name): array for name, array in (out or {}).items()}
        self.inputs: _native._Inputs = []
        for name, value in inputs.items():
            if (wanted := known.get(name)) is None or (dtype := wanted.dtype) is None:
                raise Error(f"the model has no input {name!r}; its inputs are {list(known)}")
            self.inputs.append((name, ELEMENT_TYPES[dtype].number, _as_value(value, wanted, dtype)))
        self.buffers: _native._Inputs = [
            (name, _buffer_type(name, array), array) for name, array in self._out.items()
        ]

    def unpack(self, values: "_native._Outputs") -> Outputs:
        outputs = {
            info.name: _from_native(value)
            for info, value in zip(self._outputs, values, strict=True)
        }
        # As views of the caller's arrays, which they then keep alive.
        for name, array in self._out.items():
            shape = outputs[name].shape
            outputs[name] = np.asarray(array).reshape(-1)[: math.prod(shape)].reshape(shape)
        return outputs
