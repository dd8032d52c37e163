"""Forms that ONNX's specification has dropped or leaves open, and that ONNX Runtime runs."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import plait
from tests.graph.onnx.graphs import Graph, random
from tests.graph.onnx.runner import assert_matches, onnx_runtime, parse
from tests.runtime.execute.compiled import Compiled

F = np.float32


@pytest.mark.parametrize("declared", ["0, 0", "?, ?"])
@pytest.mark.parametrize("other", ["2, 2", "?, ?"])
@pytest.mark.parametrize("order", ["a, b", "b, a", "a, b, a"])
def test_an_empty_part_of_another_width_adds_nothing(infer, declared, other, order):
    graph = f"(float[{declared}] a, float[{other}] b) => (float[?, ?] y)"
    model = parse(f"{graph} {{ y = Concat<axis = 0>({order}) }}")
    b = F([[1, 2], [3, 4]])
    assert_matches(infer(model, {"a": np.zeros((0, 0), F), "b": b})[0], b)


def test_parts_with_elements_must_still_agree():
    model = Compiled(
        "(float[?, ?] a, float[?, ?] b) => (float[?, ?] y) { y = Concat<axis = 0>(a, b) }"
    )
    with pytest.raises(plait.Error, match="sizes 2 and 3 of axis 1 must be equal"):
        model(a=random(2, 2), b=random(2, 3))


SQUEEZE_IN_LOOP = """(float[n] x, int64 count) => (float total)
    <float start = {0}, int64[1] zero = {0}, int64[1] one = {1}> {
    total = Loop(count, , start) <body = step(int64 i, bool c, float sum) => (bool d, float next) {
        d = Identity(c)  end = Add(i, one)  part = Slice(x, zero, end)
        size = Shape(part)  is_one = Equal(size, one)
        squeezed = If(is_one) <
            then_branch = yes() => (a) { a = Squeeze(part, zero) },
            else_branch = no() => (b) { b = Identity(part) }>
        added = ReduceSum<keepdims = 0>(squeezed)  next = Add(sum, added) }> }"""


@pytest.mark.parametrize(("x", "total"), [([1, 2], 4), ([1], 1), ([1] * 2000, 2001000)])
def test_a_squeeze_in_a_loop_may_go_either_way(infer, x, total):
    inputs = {"x": F(x), "count": np.array(len(x))}
    assert infer(parse(SQUEEZE_IN_LOOP), inputs)[0] == total


def sparse_product(indices, as_node=False):
    model = parse("(float[1, 2] x) => (float[1, 2] y) { y = MatMul(x, w) }")
    values = numpy_helper.from_array(F([2, 3]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 2])
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("indices", [[0, 3], [[0, 0], [1, 1]]])
def test_a_sparse_constant_has_its_zeros(infer, indices, as_node):
    assert infer(sparse_product(indices, as_node), {"x": F([[1, 1]])})[0].tolist() == [[2, 3]]


@pytest.mark.parametrize("indices", [[0, 4], [-1, 0], [[0, 2], [1, 1]], [0]])
def test_a_sparse_constant_with_bad_indices_is_refused(indices):
    with pytest.raises(plait.Error, match="sparse tensor 'w'"):
        Compiled(sparse_product(indices))


def test_withdrawn_operators(infer):
    graph = Graph(7)
    graph.add("ImageScaler", "x", scale=0.5, bias=[1.0, 2.0])
    graph.add("Affine", "x", alpha=2.0, beta=3.0)
    graph.add("Scale", "x", scale=1.5)
    graph.add("ScaledTanh", "x", alpha=2.0, beta=3.0)
    graph.add("ParametricSoftplus", "x", alpha=2.0, beta=3.0)
    graph.add("ThresholdedRelu", "x", alpha=0.5)
    graph.add("Crop", "x", border=[1, 2, 0, 1])
    graph.add("Crop", "x", border=[1, 2, 0, 1], scale=[2, 3])
    graph.add("DynamicSlice", "x", [1], [3], [2])
    for across in 0, 1:
        for scales in 0, 1:
            settings = {"across_channels": across, "normalize_variance": scales}
            graph.add("MeanVarianceNormalization", "x", **settings)
    graph.check(infer, onnx_runtime, x=random(3, 2, 5, 6))


def test_reshape_before_opset_5(infer):
    model = parse("(float[?, 6] x) => (float[?, ?, ?] y) { y = Reshape<shape = [0, -1, 2]>(x) }", 4)
    assert_matches(infer(model, {"x": random(2, 6)})[0], random(2, 6).reshape(2, 3, 2))


def test_the_statistics_of_a_skip_layer_norm(infer):
    graph = Graph()
    graph.add("com.microsoft.SkipLayerNormalization", "x", "x", random(8), epsilon=1e-3, outputs=3)
    x = random(2, 3, 8)
    _, mean, inverse = infer(graph.model({"x": x}), {"x": x})
    assert_matches(mean, (2 * x).mean(-1, keepdims=True))
    assert_matches(inverse, 1 / np.sqrt((2 * x).var(-1, keepdims=True) + F(1e-3)))


@pytest.mark.parametrize("queries", [1, 3])
def test_optional_parts_of_attention(infer, queries):
    graph = Graph()
    for past in "", random(2, 2, 9, 4):
        operands = "x", "x", "x", "", "", "", past, past, np.int32([5])
        graph.add("com.microsoft.MultiHeadAttention", *operands, num_heads=2, outputs=3)
    weights = random(8, 24), random(24)
    graph.add("com.microsoft.Attention", "x", *weights, num_heads=2, rotary_embedding_dim=32)
    graph.check(infer, onnx_runtime, x=random(2, queries, 8))


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantised_lstm_is_as_close_to_f32_as_onnx_runtimes(per_channel, tmp_path):
    from onnxruntime import quantization

    graph = Graph(17)
    weights = [random(2, 64, 12) / 4, random(2, 64, 16) / 4, random(2, 128) / 4]
    graph.add("LSTM", "x", *weights, hidden_size=16, direction="bidirectional")
    inputs = {"x": random(9, 3, 12)}
    original = onnx.shape_inference.infer_shapes(graph.model(inputs))
    quantization.quantize_dynamic(original, tmp_path / "q.onnx", per_channel=per_channel)
    quantised = onnx.load(tmp_path / "q.onnx")
    assert [node.op_type for node in quantised.graph.node] == ["DynamicQuantizeLSTM"]
    model = Compiled(quantised)
    assert "lstm" in model.model.describe().split("IR after")[0]
    exact = onnx_runtime(original, inputs)[0]
    own, peer = model(**inputs)[0], onnx_runtime(quantised, inputs)[0]
    assert np.linalg.norm(own - exact) <= 1.1 * np.linalg.norm(peer - exact)


def test_a_file_in_the_nchwc_layout_is_refused_with_the_remedy():
    graph = Graph()
    graph.add("com.microsoft.nchwc.ReorderInput", "x")
    with pytest.raises(plait.Error, match="graph_optimization_level = ORT_ENABLE_EXTENDED"):
        Compiled(graph.model({"x": random(1, 8, 2, 2)}))


def test_a_bad_pattern_is_refused_at_load():
    with pytest.raises(plait.Error, match="pattern is not valid: missing"):
        Compiled('(string[n] x) => (bool[n] y) { y = RegexFullMatch<pattern = "(a">(x) }')
