"""Turns what users pass into arrays that the runtime can read."""

from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from plait import _native
from plait._error import Error

Array: TypeAlias = NDArray[Any]
# Nearly always arrays. A sequence is a list of them, a map a dict, and an empty optional None.
Outputs: TypeAlias = dict[str, Any]


class ElementType(NamedTuple):
    number: int
    onnx_name: str


ELEMENT_TYPES: dict[np.dtype[Any], ElementType] = {
    np.dtype(np.float32): ElementType(1, "float"),
    np.dtype(np.uint8): ElementType(2, "uint8"),
    np.dtype(np.int8): ElementType(3, "int8"),
    np.dtype(np.uint16): ElementType(4, "uint16"),
    np.dtype(np.int16): ElementType(5, "int16"),
    np.dtype(np.int32): ElementType(6, "int32"),
    np.dtype(np.int64): ElementType(7, "int64"),
    np.dtype(object): ElementType(8, "string"),
    np.dtype(np.bool_): ElementType(9, "bool"),
    np.dtype(np.float16): ElementType(10, "float16"),
    np.dtype(np.float64): ElementType(11, "double"),
    np.dtype(np.uint32): ElementType(12, "uint32"),
    np.dtype(np.uint64): ElementType(13, "uint64"),
    np.dtype(ml_dtypes.bfloat16): ElementType(16, "bfloat16"),
    np.dtype(ml_dtypes.float8_e4m3fn): ElementType(17, "float8e4m3fn"),
    np.dtype(ml_dtypes.float8_e4m3fnuz): ElementType(18, "float8e4m3fnuz"),
    np.dtype(ml_dtypes.float8_e5m2): ElementType(19, "float8e5m2"),
    np.dtype(ml_dtypes.float8_e5m2fnuz): ElementType(20, "float8e5m2fnuz"),
    np.dtype(ml_dtypes.uint4): ElementType(21, "uint4"),
    np.dtype(ml_dtypes.int4): ElementType(22, "int4"),
    np.dtype(ml_dtypes.float4_e2m1fn): ElementType(23, "float4e2m1"),
    np.dtype(ml_dtypes.float8_e8m0fnu): ElementType(24, "float8e8m0"),
    np.dtype(ml_dtypes.uint2): ElementType(25, "uint2"),
    np.dtype(ml_dtypes.int2): ElementType(26, "int2"),
    np.dtype(ml_dtypes.float6_e2m3fn): ElementType(27, "float6e2m3"),
    np.dtype(ml_dtypes.float6_e3m2fn): ElementType(28, "float6e3m2"),
}


DTYPES = {element.number: dtype for dtype, element in ELEMENT_TYPES.items()}


def _from_dlpack(tensor: Any) -> Array:
    try:
        array: Array = np.from_dlpack(tensor)
    except (BufferError, RuntimeError):
        if (bits := _native.bfloat16_bits(tensor)) is None:
            raise
        array = bits.view(ml_dtypes.bfloat16)
    return array


def _from_numbers(numbers: object, dtype: np.dtype[Any]) -> Array:
    """Python's numbers have no width, so they take the model's, unless that would change kind."""
    array = np.asarray(numbers)
    is_integer = "int" in dtype.name
    kinds = "biu" if is_integer else "b" if dtype.kind == "b" else "biuf"
    if array.dtype.kind not in kinds and array.size > 0:
        return array
    converted = array.astype(dtype)
    if is_integer and array.size > 0:
        limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
        for end in int(array.min()), int(array.max()):
            if not limits.min <= end <= limits.max:
                raise OverflowError(f"{end} is out of bounds for {dtype}")
    return converted


def _as_utf8(name: str, value: object) -> Array:
    """An array of `bytes`."""
    array = np.array(value, object, order="C")
    for index, item in enumerate(array.flat):
        if not isinstance(item, str | bytes):
            raise Error(f"input '{name}' must hold strings, not {type(item).__name__}")
        try:
            text = item if isinstance(item, bytes) else item.encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise Error(f"input '{name}' cannot be written as UTF-8: {error}") from error
        array.flat[index] = bytes(text)
    return array


def as_array(name: str, value: object, dtype: np.dtype[Any], *, shares: bool = True) -> Array:
    """If it `shares`, an array that is contiguous, aligned and in native order is not copied."""
    if dtype.kind == "O":
        return _as_utf8(name, value)
    try:
        if isinstance(value, np.ndarray | np.generic):
            array = np.asarray(value)
        elif hasattr(value, "__dlpack__"):
            array = _from_dlpack(value)
        elif isinstance(value, int | float | list | tuple):
            array, shares = _from_numbers(value, dtype), True  # It is new.
        else:
            array = np.asarray(value)
    except (BufferError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"input '{name}' cannot be read as an array: {error}") from error

    found = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if found != dtype:
        raise Error(f"input '{name}' has type {found}, but the model takes {dtype}")
    if shares and array.dtype.isnative and array.flags.c_contiguous and array.flags.aligned:
        return array
    return array.astype(found, order="C")
