"""Small graphs that other runtimes have got wrong. The values follow from ONNX's specification."""

import numpy as np
import pytest

from tests.graph.onnx.runner import assert_matches, parse

INT64_MIN = -(2**63)


def floats(values):
    return np.array(values, np.float32)


def declare(name, array, dynamic):
    sizes = ",".join("?" if dynamic else str(size) for size in array.shape)
    return f"{'float' if array.dtype == np.float32 else 'int64'}[{sizes}] {name}"


def slicing(start, end):
    constants = {"start": start, "end": end, "axis": 0, "step": -1}
    lines = [f"{name} = Constant<value_ints = [{value}]>()" for name, value in constants.items()]
    return "\n".join(lines) + "\ny = Slice(x, start, end, axis, step)"


LAYER_NORM = "one = Constant<value_floats = [1.0]>()  y = LayerNormalization(x, one)"

CASES = {
    "large mean": (
        LAYER_NORM,
        {"x": floats([40000, 40001, 40002, 40003])},
        floats(np.array([-1.5, -0.5, 0.5, 1.5]) / np.sqrt(1.25 + 1e-5)),
    ),
    "no variance": (LAYER_NORM, {"x": floats([1234] * 256)}, floats([0] * 256)),
    "slice to the lowest end": (
        slicing(-1, INT64_MIN),
        {"x": floats([1, 2, 3, 4])},
        floats([4, 3, 2, 1]),
    ),
    "slice nothing backwards": (slicing(-1, INT64_MIN), {"x": floats([])}, floats([])),
    "slice backwards": (slicing(9, 2), {"x": floats(range(10))}, floats(range(9, 2, -1))),
    "resize ties": (
        """size = Constant<value_ints = [6]>()
           y = Resize<nearest_mode = "round_prefer_ceil">(x, , , size)""",
        {"x": floats(range(20))},
        floats([1, 5, 8, 11, 15, 18]),
    ),
    "window in the padding": (
        """y = AveragePool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1],
                           ceil_mode = 1>(x)""",
        {"x": floats(np.ones((1, 1, 17, 17)))},
        floats(np.ones((1, 1, 9, 9))),
    ),
    "two reshapes": (
        """first = Constant<value_ints = [4, 2, -1]>()  second = Constant<value_ints = [0, 0, 4]>()
           t = Reshape(x, first)  y = Reshape<allowzero = 1>(t, second)""",
        {"x": floats(np.zeros((0, 8, 2)))},
        floats(np.zeros((0, 0, 4))),
    ),
    "pad before max pool": (
        """pads = Constant<value_ints = [0, 0, 1, 1, 0, 0, 1, 1]>()
           t = Pad(x, pads)  y = MaxPool<kernel_shape = [3, 3]>(t)""",
        {"x": floats(-np.ones((1, 1, 2, 2)))},
        floats(np.zeros((1, 1, 2, 2))),
    ),
    "matmul of no depth": (
        "y = MatMul(a, b)",
        {"a": floats(np.zeros((4, 0))), "b": floats(np.zeros((0, 4)))},
        floats(np.zeros((4, 4))),
    ),
    "matmul of no rows": (
        "y = MatMul(a, b)",
        {"a": floats(np.zeros((0, 2))), "b": floats([1, 2])},
        floats([]),
    ),
    "LRN of no pixels": (
        "y = LRN<size = 3>(x)",
        {"x": floats(np.zeros((1, 2, 0, 4)))},
        floats(np.zeros((1, 2, 0, 4))),
    ),
    "large integers": (
        "y = Add(a, b)",
        {"a": np.array([5 * 10**9, 7 * 10**9]), "b": np.array([3 * 10**9, 2 * 10**9])},
        np.array([8 * 10**9, 9 * 10**9]),
    ),
}


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("name", CASES)
def test_the_result_is_the_specified_one(infer, name, dynamic):
    body, inputs, expected = CASES[name]
    declared = ", ".join(declare(key, array, dynamic) for key, array in inputs.items())
    (actual,) = infer(parse(f"({declared}) => (y) {{ {body} }}"), inputs)
    assert_matches(actual, expected)


def test_an_input_or_an_initializer_may_be_an_output(infer):
    model = parse("(float[n] x) => (x, w) <float[2] w = {5, 6}> {}")
    same, weights = infer(model, {"x": floats([1, 2, 3])})
    assert_matches(same, floats([1, 2, 3]))
    assert_matches(weights, floats([5, 6]))
