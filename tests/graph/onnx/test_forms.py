"""Forms that ONNX's node cases leave out: dynamic sizes, older opsets, and sweeps of attributes.

Each test is one model with many outputs, run at several sizes against ONNX Runtime or NumPy.
"""

import itertools

import numpy as np
import onnx
import pytest

from tests.graph.onnx.graphs import Graph, floats, random
from tests.graph.onnx.runner import (
    FailureError,
    assert_matches,
    onnx_reference,
    onnx_runtime,
    parse,
)

INT64_MAX = 2**63 - 1


@pytest.mark.parametrize("size", [0, 1, 5])
def test_slice_clamps_its_bounds(infer, size):
    graph = Graph()
    bounds = [-INT64_MAX - 1, -7, -2, 0, 3, 7]
    for start, end, step in itertools.product([*bounds, INT64_MAX], bounds, [1, 2, -1, -3]):
        graph.add("Slice", "x", [start], [end], [0], [step])
    graph.add("Slice", "x", [1], [2**31 - 1], [0], [INT64_MAX])
    graph.check(infer, onnx_runtime, x=random(size))


@pytest.mark.parametrize(("size", "other"), [(6, 2), (3, 5), (4, 0)])
def test_sizes_flow_through_shape_arithmetic(infer, size, other):
    graph = Graph()
    n, k = graph.add("Shape", "x"), graph.add("Shape", "z")
    difference = graph.add("Sub", k, n)
    graph.add("Slice", "x", graph.add("Neg", k), [INT64_MAX])
    graph.add("Slice", "x", difference, k)
    graph.add("Pad", "x", graph.add("Concat", k, difference, axis=0))
    graph.add("Tile", "x", k)
    graph.add("Expand", graph.add("Unsqueeze", "x", [1]), k)
    graph.add("Mod", difference, [4])
    graph.add("Div", difference, [3])
    length = graph.add("Squeeze", n, [0])
    graph.add("Range", length, graph.add("Squeeze", k, [0]), -2)
    real = graph.add("Cast", length, to=onnx.TensorProto.FLOAT)
    graph.add("Range", floats(1), real, floats(2))
    graph.add("Sqrt", real)
    scaled = graph.add("Ceil", graph.add("Div", graph.add("Mul", real, floats([2.5])), floats(3)))
    graph.add("ConstantOfShape", graph.add("Cast", scaled, to=onnx.TensorProto.INT64))
    graph.check(infer, onnx_runtime, x=random(size), z=random(other))


@pytest.mark.parametrize("shape", [(1, 4, 7, 8), (2, 4, 6, 11)])
def test_windows_pad_for_any_size(infer, shape):
    graph = Graph(19)
    for pad, strides in itertools.product(["SAME_UPPER", "SAME_LOWER", "VALID"], [[1, 1], [2, 3]]):
        graph.add("Conv", "x", random(6, 2, 2, 3), group=2, auto_pad=pad, strides=strides)
        for pool in ["MaxPool", "AveragePool", "LpPool"]:
            graph.add(pool, "x", kernel_shape=[2, 3], auto_pad=pad, strides=strides)
    for pool, ceil_mode in itertools.product(["MaxPool", "AveragePool", "LpPool"], [0, 1]):
        graph.add(
            pool, "x", kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 0, 1], ceil_mode=ceil_mode
        )
    graph.add("GlobalLpPool", "x", p=3)
    graph.add("LRN", "x", size=3, alpha=0.5)
    graph.check(infer, onnx_runtime, x=random(*shape))


@pytest.mark.parametrize("shape", [(1, 4, 3, 4), (2, 4, 5, 6)])
def test_transposed_convolutions(infer, shape):
    graph = Graph()
    weights, bias = random(4, 3, 3, 2), random(6)
    for form in [
        {},
        {"pads": [1, 0, 0, 1], "output_padding": [1, 2]},
        {"pads": [3, 2, 0, 3]},
        {"dilations": [2, 3]},
        {"auto_pad": "SAME_UPPER", "dilations": [1, 3]},
        {"auto_pad": "SAME_LOWER", "dilations": [1, 3]},
    ]:
        graph.add("ConvTranspose", "x", weights, bias, group=2, strides=[2, 3], **form)
    graph.check(infer, onnx_runtime, x=random(*shape))


@pytest.mark.parametrize("shape", [(1, 2, 4, 7), (2, 1, 9, 3)])
def test_resize_follows_the_input_size(infer, shape):
    graph = Graph()
    transforms = [
        "half_pixel",
        "pytorch_half_pixel",
        "half_pixel_symmetric",
        "align_corners",
        "asymmetric",
    ]
    for mode, transform in itertools.product(["nearest", "linear", "cubic"], transforms):
        form = {"mode": mode, "coordinate_transformation_mode": transform}
        graph.add("Resize", "x", "", floats([1, 1, 2, 0.75]), **form)
        graph.add("Resize", "x", "", "", [5, 1], axes=[2, 3], **form)
    graph.check(infer, onnx_runtime, x=random(*shape))


def test_a_rounded_scale_gives_the_size_that_was_meant(infer):
    graph = Graph()
    graph.add("Resize", "x", "", floats([0.7, 1 / 3]))
    inputs = {"x": random(10, 9)}
    assert infer(graph.model(inputs), inputs)[0].shape == (7, 3)


def test_einsum(infer):
    graph = Graph()
    for equation, operands in {
        "bij,bjk->bik": "ab",
        "bij,bjk": "ab",
        "...ij,...jk->k...i": "ab",
        "bij,jj->ib": "as",
        "bij,bjk,jl->lk": "abs",
        "ii": "s",
        "Ba,...->...aB": "sa",
        "bij,bij->b": "aa",
    }.items():
        graph.add("Einsum", *operands, equation=equation)
    graph.check(infer, onnx_reference, a=random(2, 3, 4), b=random(2, 4, 5), s=random(4, 4))


def test_matmul_takes_vectors(infer):
    graph = Graph()
    for operands in ["vv", "vs", "sv", "av", "vb"]:
        graph.add("MatMul", *operands)
    graph.check(
        infer, onnx_runtime, v=random(4), s=random(4, 4), a=random(2, 3, 4), b=random(2, 4, 5)
    )


def test_normalisations(infer):
    graph = Graph()
    scale, shift, variance = random(4), random(5)[1:], abs(random(6)[2:])
    graph.add("BatchNormalization", "x", scale, shift, scale, variance)
    graph.add("InstanceNormalization", "x", scale, shift)
    graph.add("GroupNormalization", "x", scale, shift, num_groups=2)
    graph.add("LayerNormalization", "x", random(3, 5), axis=2)
    graph.add("LayerNormalization", "x", random(5), random(3, 1), axis=-2)
    for axes in [[0, 2, 3], [3], [1, 3], [-1, -2]]:
        graph.add("MeanVarianceNormalization", "x", axes=axes)
    graph.check(infer, onnx_runtime, x=random(2, 4, 3, 5))


@pytest.mark.parametrize("opset", [7, 9, 10, 12])
def test_older_opsets_keep_their_meaning(infer, opset):
    graph = Graph(opset)
    for op_type in ["Softmax", "LogSoftmax", "Hardmax"]:
        graph.add(op_type, "x")
        graph.add(op_type, "x", axis=2)
    graph.add("Squeeze", graph.add("Unsqueeze", "x", axes=[4, 0]), axes=[0])
    graph.add("ReduceSum", "x", axes=[3, 1], keepdims=0)
    graph.add("Split", "x", axis=1, split=[3])
    if opset < 11:
        graph.add("Clip", "x", min=-0.5)
        graph.add("Pad", "x", pads=[0, 0, 1, -1, 0, 0, 0, 2], value=1.5)
    if opset < 10:
        graph.add("Slice", "x", starts=[1, -3], ends=[9, -1], axes=[1, 3])
    for mode in ["nearest", "linear"]:
        if opset == 7:
            graph.add("Upsample", "x", scales=[1.0, 1.0, 2.0, 1.5], mode=mode)
        elif opset == 9:
            graph.add("Upsample", "x", floats([1, 1, 2, 1.5]), mode=mode)
        elif opset == 10:
            graph.add("Resize", "x", floats([1, 1, 2, 0.75]), mode=mode)
        else:
            graph.add("Resize", "x", floats([]), floats([]), [2, 3, 7, 3], mode=mode)
    graph.check(infer, onnx_runtime, x=random(2, 3, 4, 6))


@pytest.mark.parametrize(
    ("op_type", "function"),
    [
        ("Sinh", np.sinh),
        ("Asin", np.arcsin),
        ("Acos", np.arccos),
        ("Atan", np.arctan),
        ("Cosh", np.cosh),
        ("Asinh", np.arcsinh),
        ("Acosh", np.arccosh),
        ("Atanh", np.arctanh),
        ("Log1p", np.log1p),
        ("Expm1", np.expm1),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
    ],
)
def test_formulas_are_accurate_over_the_whole_range(infer, op_type, function):
    magnitudes = floats(
        [0, 1e-20, 1e-8, 1e-4, 0.3, 0.999, 1, 1.001, 7, 60, 1e5, 1e30, np.inf, np.nan]
    )
    inputs = {"x": np.concatenate([magnitudes, -magnitudes])}
    graph = Graph(29)
    graph.add(op_type, "x")
    with np.errstate(all="ignore"):
        expected = function(inputs["x"].astype(np.float64)).astype(np.float32)
    assert_matches(infer(graph.model(inputs), inputs)[0], expected, rtol=2e-6, atol=1e-37)


@pytest.mark.parametrize("op_type", ["GatherElements", "GatherND", "ScatterElements", "ScatterND"])
def test_an_index_is_checked_against_its_own_axis(infer, op_type):
    graph = Graph()
    updates = {"ScatterElements": [floats([[1, 2]])], "ScatterND": [floats([1])]}.get(op_type, [])
    axis = {"axis": 1} if op_type.endswith("Elements") else {}
    graph.add(op_type, "x", [[0, 3]], *updates, **axis)
    inputs = {"x": random(4, 3)}
    with pytest.raises(FailureError, match=r"index 3 is out of range.*-3 to 2"):
        infer(graph.model(inputs), inputs)


def test_functions_take_attributes_and_defaults(infer):
    functions = """
        <domain: "local", opset_import: ["" : 22]>
        leak <slope: float = 0.5> (a, cap) => (b) {
            t = LeakyRelu<alpha: float = @slope>(a)
            b = Clip(t, , cap)
        }
        <domain: "local", opset_import: ["local" : 1]>
        twice <outer> (a) => (b) {
            t = local.leak<slope: float = @outer>(a)
            b = local.leak(t)
        }"""
    graph = """(float[n] x) => (y, z) <float one = {1}> {
        y = local.twice<outer = 0.25>(x)
        z = local.leak(x, one)
    }"""
    y, z = infer(parse(graph, functions=functions), {"x": floats([-8, 3])})
    assert_matches(y, floats([-1, 3]))
    assert_matches(z, floats([-4, 1]))


def test_a_condition_on_fixed_sizes_chooses_a_branch(infer):
    model = parse("""(float[n, 1] x) => (y) <int64[1] one = {1}> {
        width = Shape<start = 1>(x)
        narrow = Equal(width, one)
        y = If(narrow) <
            then_branch = squeeze () => (s) { s = Squeeze(negated, one) },
            else_branch = other () => (u) { u = NonZero(x) }>
        negated = Neg(x)
    }""")
    assert_matches(infer(model, {"x": floats([[1], [2]])})[0], floats([-1, -2]))
