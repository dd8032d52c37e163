"""A random graph that grows node by node, along with its values for several requests.

A node stays only if both peers run it and agree, so no operator's rules are written down here.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

REQUESTS = 4
MOST_ELEMENTS = 20_000
OPSETS = [9, 11, 12, 13, 14, 16, 17, 18, 18, 19, 20, 21, 22, 23, 23, 24, 24]
OUTLIERS = [np.nan, np.inf, -np.inf, 1e6, -1e12, 1e-20, -1e-30, 0.0]
HUGE_OUTLIERS = [1e20, -1e30, 1.5e38]

onnxruntime.set_default_logger_severity(4)

# A size is one number, or one for each request.
Size = int | tuple[int, ...]


class UnsuitableError(Exception):
    """The peers refuse the node, disagree on it, or rounding decides its result."""


def per_request(size: Size) -> tuple[int, ...]:
    return size if isinstance(size, tuple) else (int(size),) * REQUESTS


def model_of(
    opset: int, nodes: Any, inputs: Any, outputs: Any, constants: Any = ()
) -> onnx.ModelProto:
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "random", inputs, results, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def session_of(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class MaxRoiPool(OpRun):
    """The evaluator lacks it, so ONNX Runtime alone decides."""

    def _run(self, *operands: np.ndarray, **_: Any) -> tuple[np.ndarray, ...]:
        node = self.onnx_node
        inputs = [helper.make_tensor_value_info(name, 1, None) for name in node.input]
        session = session_of(model_of(18, [node], inputs, node.output))
        return tuple(session.run(None, dict(zip(node.input, operands, strict=True))))


def evaluator_of(model: onnx.ModelProto) -> ReferenceEvaluator:
    return ReferenceEvaluator(model, new_ops=[MaxRoiPool])


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By element: 0 between equal infinities or two NaN, and infinite from those to any other."""
    if a.dtype.kind != "f":
        return np.where(a == b, 0.0, np.inf)
    gap = np.abs(a.astype(np.float64) - b)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(gap >= 0, gap, np.inf))


def magnitude(a: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.abs(a.astype(np.float64)), posinf=0)


@dataclass
class Value:
    name: str
    # For each request: the value, and then two more with opposite rounding errors planted in every
    # step that led to it. They show how far a correct runtime may stray.
    runs: list[list[np.ndarray]]

    @property
    def dtype(self) -> np.dtype:
        return self.runs[0][0].dtype

    @property
    def rank(self) -> int:
        return self.runs[0][0].ndim

    @property
    def shape(self) -> list[Size]:
        sizes = zip(*(run[0].shape for run in self.runs), strict=True)
        return [size if len(set(size)) > 1 else size[0] for size in sizes]

    def spread(self, request: int) -> np.ndarray:
        plain, up, down = self.runs[request]
        return np.maximum(distance(plain, up), distance(plain, down))

    def tolerance(self, request: int) -> np.ndarray:
        """How far apart the peers may be, and still agree."""
        if self.dtype.kind != "f":
            return np.zeros(self.runs[request][0].shape)
        step = {2: 5e-4, 4: 4e-6, 8: 1e-7}[self.dtype.itemsize]
        return step * (magnitude(self.runs[request][0]) + 0.25) + 2 * self.spread(request)


class Draft:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.opset = self.pick(OPSETS)
        self.outlier_rate = self.pick([0, 0, 0.01, 0.1])
        self._outliers = OUTLIERS + HUGE_OUTLIERS * self.chance(0.4)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[tuple[onnx.ValueInfoProto, Value]] = []
        self.values: list[Value] = []
        # The requests that every node so far takes.
        self.requests = list(range(REQUESTS))
        self._names = 0
        self._may_lose_requests = False

    def pick(self, options: Sequence[Any]) -> Any:
        return options[self.random.integers(len(options))]

    def chance(self, probability: float = 0.5) -> bool:
        return bool(self.random.random() < probability)

    def number(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def numbers(self, count: int, low: int, high: int) -> list[int]:
        return [self.number(low, high) for _ in range(count)]

    def size(self, low: int = 1, high: int = 7) -> Size:
        """Often it varies; the last request then tends to have 0 or 1."""
        if high >= 7 and self.chance(0.08):
            # Past the widths of vectors and tiles.
            high = 70
        if self.chance(0.4):
            return self.number(low, high)
        return (*self.numbers(REQUESTS - 1, low, high), self.pick([0, 1, 1, low, high]))

    def elements(self, dtype: Any, shape: Sequence[int], outlier_rate: float = 0) -> np.ndarray:
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.6)
        if dtype.kind == "f":
            values = self.random.normal(0, self.pick([1, 1, 3]), shape)
            values = np.round(values * 2) / 2 if self.chance(0.25) else values
            outliers = self.random.choice(self._outliers, shape) * self.random.uniform(1, 2, shape)
        else:
            limits = np.iinfo(dtype)
            values = self.random.integers(max(limits.min, -9), 10, shape, dtype)
            outliers = self.random.integers(limits.min + 1, limits.max, shape, dtype)
        return np.where(self.random.random(shape) < outlier_rate, outliers, values).astype(dtype)

    def input(
        self, dtype: Any, shape: Sequence[Size], fill: Callable[..., Any] | None = None
    ) -> Value:
        """`fill` takes a shape and the number of the request."""
        arrays = []
        for request in range(REQUESTS):
            sizes = [per_request(size)[request] for size in shape]
            if np.prod(sizes) > MOST_ELEMENTS:
                raise UnsuitableError
            array = fill(sizes, request) if fill else self.elements(dtype, sizes, self.outlier_rate)
            arrays.append(np.array(array, dtype).reshape(sizes))
        value = Value(self._name("x"), [[array] * 3 for array in arrays])
        declared = [
            None
            if self.chance(0.1)
            else "n" + "_".join(map(str, size))
            if isinstance(size, tuple)
            else int(size)
            for size in shape
        ]
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.inputs.append((helper.make_tensor_value_info(value.name, element, declared), value))
        return value

    def constant(self, values: Any, dtype: Any = np.int64) -> Value:
        array = np.array(values).astype(dtype)
        value = Value(self._name("c"), [[array] * 3] * REQUESTS)
        self.constants.append(numpy_helper.from_array(array, value.name))
        return value

    def add(
        self,
        op_type: str,
        *operands: Value | None,
        outputs: int = 1,
        rounds: bool = False,
        captures: Sequence[Value] = (),
        **attributes: Any,
    ) -> Value:
        """Returns the first output. With `rounds`, runtimes may differ in its last bits.

        `captures` are the values that its subgraphs read.
        """
        names = [self._name("v") for _ in range(outputs)]
        given = [operand.name if operand else "" for operand in operands]
        while given and not given[-1]:
            given.pop()
        node = helper.make_node(op_type, given, names, names[0], **attributes)
        sources = {operand.name: operand for operand in [*operands, *captures] if operand}
        results = self._evaluate(node, list(sources.values()), rounds)
        self.nodes.append(node)
        self.values += reversed(results)
        return results[0]

    def keep_requests(self, x: Value, suits: Callable[[np.ndarray], Any]) -> None:
        """Gives up the requests in which `x` does not suit what is to be added."""
        self.requests = [request for request in self.requests if suits(x.runs[request][0])]
        if len(self.requests) < 2:
            raise UnsuitableError

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Takes back all that was added, if some of it is unsuitable."""
        lists = self.nodes, self.constants, self.inputs, self.values
        lengths, requests = [len(items) for items in lists], self.requests
        self._may_lose_requests = self.chance(0.4)
        try:
            yield
        except UnsuitableError:
            self.requests = requests
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]

    def model(self, outputs: Sequence[Value]) -> onnx.ModelProto:
        declared = [info for info, _ in self.inputs]
        return model_of(self.opset, self.nodes, declared, [y.name for y in outputs], self.constants)

    def feed(self, request: int) -> dict[str, np.ndarray]:
        return {value.name: value.runs[request][0] for _, value in self.inputs}

    def _name(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"

    def _shaken(self, runs: list[np.ndarray]) -> list[np.ndarray]:
        plain, up, down = runs
        if plain.dtype.kind != "f":
            return runs
        steps = 1 if plain.dtype == np.float16 else self.random.integers(2, 9, plain.shape)
        # A new error must not undo an earlier one.
        earlier = np.sign(np.nan_to_num(magnitude(up) - magnitude(down)))
        signs = np.where(earlier == 0, self.random.choice([-1, 1], plain.shape), earlier)
        error = signs * steps * float(np.finfo(plain.dtype).eps)
        # What is too small for a normal f32 may be flushed to 0.
        down = np.where(np.abs(down) < np.float32(1.2e-38), 0, down)
        return [plain] + [
            np.asarray(run * (1 + sign * error)).astype(plain.dtype)
            for run, sign in [(up, 1), (down, -1)]
        ]

    def _evaluate(self, node: onnx.NodeProto, sources: list[Value], rounds: bool) -> list[Value]:
        declared = [
            helper.make_tensor_value_info(x.name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for x in sources
        ]
        model = model_of(self.opset, [node], declared, node.output)
        try:
            peers = session_of(model), evaluator_of(model)
        except Exception as error:
            raise UnsuitableError from error
        taken = {}
        for request in self.requests:
            try:
                taken[request] = self._run(peers, sources, request, rounds)
            except UnsuitableError:
                if not self._may_lose_requests:
                    raise
        if len(taken) < 2 or len({tuple(y[0].ndim for y in ys) for ys in taken.values()}) > 1:
            raise UnsuitableError
        self.requests = list(taken)
        runs = [taken.get(request, taken[self.requests[0]]) for request in range(REQUESTS)]
        return [Value(name, [run[i] for run in runs]) for i, name in enumerate(node.output)]

    def _run(
        self, peers: Any, sources: list[Value], request: int, rounds: bool
    ) -> list[list[np.ndarray]]:
        feeds: list[dict[str, np.ndarray]] = [{}, {}, {}]
        for x in sources:
            shakes = rounds and not x.name.startswith("c")
            runs = self._shaken(x.runs[request]) if shakes else x.runs[request]
            for feed, array in zip(feeds, runs, strict=True):
                feed[x.name] = array
        try:
            results = [peers[0].run(None, feed) for feed in feeds]
            if any(y.size > MOST_ELEMENTS or y.ndim > 5 for y in results[0]):
                raise UnsuitableError
            others = peers[1].run(None, {name: x.copy() for name, x in feeds[0].items()})
        except Exception as error:
            raise UnsuitableError from error
        outputs = []
        for *runs, other in zip(*results, map(np.asarray, others), strict=False):
            if any((y.shape, y.dtype) != (other.shape, other.dtype) for y in runs):
                raise UnsuitableError
            y = Value("", [self._shaken(runs) if rounds else runs])
            is_stable = y.spread(0) <= 0.1 * (magnitude(other) + 1)
            if not np.all(is_stable & (distance(runs[0], other) <= y.tolerance(0))):
                raise UnsuitableError
            outputs.append(y.runs[0])
        if len(outputs) != len(results[0]):
            raise UnsuitableError
        return outputs
