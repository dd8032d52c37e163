"""Finds or makes the operands of a random node."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tests.graph.onnx.differential.draft import (
    Draft,
    Size,
    UnsuitableError,
    Value,
    magnitude,
    per_request,
)

REALS = ["float32"] * 6 + ["float16", "float64"]
INTEGERS = ["int64", "int32"] * 2 + ["int8", "uint8", "int16", "uint16", "uint32", "uint64"]
NUMBERS = REALS * 2 + INTEGERS
ANY = [*NUMBERS, "bool", "bool"]
ODD_SCALES = [0.1, 0.2, 0.3, 1 / 3, 0.5, 0.6, 0.7, 1.0, 1.1, 1.5, 1.7, 2.0, 2.3, 3.0]


def tensor(g: Draft, types: Sequence[str] = ANY, ranks: Sequence[int] = (1, 2, 3, 4)) -> Value:
    """Mostly the latest value that suits, so that graphs grow deep."""
    found = [x for x in g.values if x.dtype.name in types and x.rank in ranks]
    if found and g.chance(0.95):
        return found[-1] if g.chance(0.75) else g.pick(found)
    return g.input(g.pick(types), [g.size() for _ in range(g.pick(ranks))])


def fixed(size: Size) -> int:
    if isinstance(size, tuple):
        raise UnsuitableError
    return size


def not_empty(g: Draft, x: Value) -> Value:
    """For the operators in which ONNX Runtime dies of an empty tensor, or reads past its end."""
    g.keep_requests(x, np.size)
    return x


def bounded(g: Draft, x: Value, limit: float = 1e15) -> Value:
    """For sums of products, where the method decides whether a term overflows."""
    g.keep_requests(x, lambda array: magnitude(array).max(initial=0) < limit)
    return x


def finite(g: Draft, x: Value) -> Value:
    g.keep_requests(x, lambda array: np.isfinite(array).all())
    return x


def without_nan(g: Draft, x: Value) -> Value:
    """For maxima and orders, where ONNX says nothing of NaN and the peers agree only by chance."""
    g.keep_requests(x, lambda array: not np.isnan(array).any())
    return x


def image(g: Draft, axes: int, types: Sequence[str] = REALS) -> Value:
    """[N, C, spatial...], with a fixed number of channels."""
    x = tensor(g, types, [axes + 2])
    if isinstance(x.shape[1], int) and x.shape[1] > 0 and g.chance(0.8):
        return x
    spatial = [g.size(3, [0, 20, 9, 5][axes]) for _ in range(axes)]
    return g.input(x.dtype, [g.size(1, 2), g.pick([1, 2, 3, 4, 6, 16]), *spatial])


def weights(g: Draft, dtype: Any, shape: Sequence[Size]) -> Value:
    """Without outliers. Mostly a constant, if the shape is fixed."""
    if all(isinstance(size, int) for size in shape) and g.chance(0.8):
        return g.constant(g.elements(dtype, shape), dtype)
    return g.input(dtype, shape, lambda sizes, _: g.elements(dtype, sizes))


def partner(g: Draft, x: Value, dtype: Any = None) -> Value:
    """An operand that broadcasts with `x`."""
    dtype = np.dtype(dtype or x.dtype)
    alike = [y for y in g.values if y.dtype == dtype and y.shape == x.shape]
    if alike and g.chance(0.3):
        return g.pick(alike)
    if dtype.kind == "f" and g.chance(0.3):
        return g.constant(g.pick([*ODD_SCALES, -1, 0, 4, 1e-30, 1e30, np.inf, -np.inf]), dtype)
    shape = [size if g.chance(0.6) else 1 for size in x.shape[g.number(0, x.rank) :]]
    if g.chance():
        shape = [size if isinstance(size, int) else 1 for size in shape]
        return g.constant(g.elements(dtype, shape, g.outlier_rate), dtype)
    return g.input(dtype, [g.size() if size == 1 and g.chance(0.2) else size for size in shape])


def parameter(g: Draft, values: Any, dtype: Any = np.int64) -> Value:
    """Numbers that are the same in each request, which the model may not know."""
    if g.chance(0.85):
        return g.constant(values, dtype)
    return g.input(dtype, np.shape(values), lambda *_: values)


def listed(g: Draft, sizes: Sequence[Size]) -> Value:
    """A list of sizes, taken from the shapes of other values where one has them."""
    if all(isinstance(size, int) for size in sizes):
        return parameter(g, sizes)
    parts = []
    for size in sizes:
        owners = [x for x in g.values + [x for _, x in g.inputs] if size in x.shape]
        if isinstance(size, int):
            parts.append(g.constant([size]))
        elif owners and g.chance(0.9):
            x = g.pick(owners)
            parts.append(g.add("Gather", g.add("Shape", x), g.constant([x.shape.index(size)])))
        else:
            parts.append(g.input(np.int64, [1], lambda _, request, size=size: size[request]))
    return g.add("Concat", *parts, axis=0)


def computed(g: Draft, x: Value, count: int | None = None) -> Value:
    """Arithmetic on the shape of `x`, or on `count` of its sizes. It may be 0 or negative."""
    sizes = g.add("Shape", x)
    if count is not None:
        sizes = g.add("Gather", sizes, g.constant(g.numbers(count, -x.rank, x.rank - 1)))
    for _ in range(g.number(0, 2)):
        op = g.pick(["Sub", "Sub", "Add", "Div", "Mod", "Min", "Max", "Neg", "Where", "Real"])
        number = g.constant(g.number(1, 4))
        if op == "Neg":
            sizes = g.add(op, sizes)
        elif op == "Where":
            test = g.add(g.pick(["Greater", "Equal", "Less"]), sizes, number)
            sizes = g.add(op, test, g.constant(g.number(-1, 1)), sizes)
        elif op == "Real":
            scale = g.constant(g.pick(ODD_SCALES), np.float32)
            real = g.add(g.pick(["Mul", "Div"]), g.add("Cast", sizes, to=1), scale)
            sizes = g.add("Cast", g.add(g.pick(["Floor", "Ceil", "Identity"]), real), to=7)
        else:
            sizes = g.add(op, sizes, number)
    if any(np.abs(run[0]).max(initial=0) > 40 for run in sizes.runs):
        raise UnsuitableError
    return sizes


def axis_of(g: Draft, x: Value) -> int:
    return g.number(-x.rank if g.opset >= 11 else 0, x.rank - 1)


def axes_of(g: Draft, x: Value) -> list[int]:
    axes = g.random.permutation(x.rank)[: g.number(1, x.rank)]
    return [int(axis) - x.rank * (g.opset >= 11 and g.chance(0.3)) for axis in axes]


def indices(g: Draft, shape: Sequence[Size], size: Size) -> Value:
    def fill(sizes: list[int], request: int) -> np.ndarray:
        limit = max(per_request(size)[request], 1)
        return g.random.integers(-limit * (g.opset >= 11), limit, sizes)

    return g.input(g.pick([np.int64, np.int64, np.int32]), shape, fill)


def some(g: Draft, **attributes: Any) -> dict[str, Any]:
    """About half of the attributes; the others keep their defaults."""
    return {name: value for name, value in attributes.items() if g.chance()}


def with_list(
    g: Draft, op: str, x: Value, since: int, name: str, values: Any, **rest: Any
) -> Value:
    """A node whose list `name` is an attribute before that opset, and then an input."""
    if g.opset < since:
        return g.add(op, x, **{name: values}, **rest)
    return g.add(op, x, parameter(g, values), **rest)
