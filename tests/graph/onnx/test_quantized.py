"""Quantised graphs in the forms that quantisers write: their values, and the kernels they get."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

from tests.graph.onnx import graphs
from tests.graph.onnx.runner import FailureError, assert_matches, onnx_reference, onnx_runtime

MICROSOFT = "com.microsoft."


def reals(*shape, low=-2.0, high=2.0):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


def scales(*shape):
    return reals(*shape, low=0.01, high=0.03)


def levels(dtype, *shape, limit=255):
    """ONNX Runtime's sums saturate on AVX2 unless signed weights stay within 64."""
    info = ml_dtypes.iinfo(dtype)
    low, high = max(int(info.min), -limit), min(int(info.max), limit)
    return np.random.default_rng([1, *shape]).integers(low, high + 1, shape).astype(dtype)


class Graph(graphs.Nodes):
    def __init__(self, **inputs):
        super().__init__(opset=21)
        self.inputs = inputs

    def rounded(self, x, scale, zero):
        q = self.add("QuantizeLinear", x, np.float32(scale), zero)
        return self.add("DequantizeLinear", q, np.float32(scale), zero)

    def model(self):
        """The first axis of each input is dynamic, and the last node gives the output."""
        return self.build(self.inputs, lambda x: ["n", *x.shape[1:]], self.nodes[-1].output[:1])


@pytest.fixture
def check(infer, plait, tmp_path):
    def compare(graph, kernel=None, oracle=onnx_runtime):
        model = graph.model()
        (actual,) = infer(model, graph.inputs)
        (expected,) = oracle(model, graph.inputs)
        if expected.dtype.itemsize == 1:
            # A sum that lands near a half may round either way.
            difference = np.abs(actual.astype(int) - expected)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            assert difference.max() <= 1
            assert difference.mean() <= 0.02
        else:
            share = 2e-3 if expected.dtype == np.float16 else 1e-5
            assert_matches(actual, expected, 0, share * np.abs(expected).max())
        if kernel:
            onnx.save(model, tmp_path / "model.onnx")
            command = [plait, "inspect", tmp_path / "model.onnx", "-d", "cpu"]
            report = subprocess.check_output(command, text=True)
            assert kernel in report
            assert "reference " not in report

    return compare


@pytest.mark.parametrize(("dtype", "shape"), [(np.int8, (50,)), (np.uint8, ())])
def test_dynamic_quantisation_is_one_integer_product(check, dtype, shape):
    g = Graph(x=reals(2, 5, 37))
    q, scale, zero = g.add("DynamicQuantizeLinear", "x", outputs=3)
    weights = levels(dtype, 37, 50, limit=64 if dtype == np.int8 else 255)
    sums = g.add("MatMulInteger", q, weights, zero, levels(dtype, *shape, limit=60))
    y = g.add("Mul", g.add("Cast", sums, to=1), g.add("Mul", scale, scales(*shape)))
    g.add("Add", y, reals(50))
    check(g, "int8 linear+bias")


def test_zeros_quantise_to_zeros(infer):
    g = Graph(x=np.zeros((2, 3), np.float32))
    g.add("DequantizeLinear", *g.add("DynamicQuantizeLinear", "x", outputs=3))
    assert_matches(infer(g.model(), g.inputs)[0], g.inputs["x"])


@pytest.mark.parametrize("zero", [np.uint8(120), np.int8(-7)])
def test_a_gemm_between_q_and_dq_is_an_integer_product(check, zero):
    g = Graph(x=reals(7, 40))
    weights = g.add("DequantizeLinear", levels(np.int8, 30, 40), scales(30), axis=0)
    bias = g.add("DequantizeLinear", levels(np.int32, 30), scales(30), axis=0)
    y = g.add("Gemm", g.rounded("x", 0.013, zero), weights, bias, transB=1)
    g.add("QuantizeLinear", y, np.float32(0.2), zero)
    check(g, "int8 linear+bias")


def test_weights_behind_a_quantize_are_integers_too(check):
    g = Graph(x=reals(7, 40))
    weights = g.rounded(reals(40, 30), 0.02, np.int8(0))
    g.add("MatMul", g.rounded("x", 0.02, np.uint8(99)), weights)
    check(g, "int8 linear")


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("dtype", "depth", "block"),
    [(np.int8, 37, 0), (np.uint8, 64, 16), (ml_dtypes.int4, 72, 32), (ml_dtypes.uint4, 37, 0)],
)
def test_weights_alone_stay_packed(check, dtype, depth, block, transposed):
    g = Graph(x=reals(3, depth))
    shape = (-(-depth // block), 21) if block else (21,)
    operands = [levels(dtype, depth, 21), scales(*shape), levels(dtype, *shape)]
    axis = (0 if block else 1) ^ transposed
    operands = [each.T if transposed else each for each in operands]
    weights = g.add("DequantizeLinear", *operands, axis=axis, block_size=block)
    g.add("Gemm", "x", weights, transB=transposed)
    check(g, f"{ml_dtypes.iinfo(dtype).bits}-bit linear", onnx_reference)


def test_scales_that_vary_along_the_depth_are_not_taken_for_columns(check):
    g = Graph(x=reals(3, 16))
    g.add("MatMul", "x", g.add("DequantizeLinear", levels(np.int8, 16, 16), scales(16), axis=0))
    check(g)


@pytest.mark.parametrize(
    ("bits", "zeros", "dtype"),
    [
        (4, None, np.float32),
        (4, "packed", np.float16),
        (4, "real", np.float32),
        (8, "packed", np.float32),
        (2, None, np.float32),
    ],
)
def test_matmul_n_bits(check, bits, zeros, dtype):
    g = Graph(x=reals(2, 3, 80).astype(dtype))
    zero = {None: "", "packed": levels(np.uint8, 35, -(-3 * bits // 8)), "real": reals(35, 3) + 8}
    operands = levels(np.uint8, 35, 3, 4 * bits), scales(35, 3).astype(dtype), zero[zeros]
    sizes = {"K": 80, "N": 35, "bits": bits, "block_size": 32}
    g.add(MICROSOFT + "MatMulNBits", "x", *operands, "", reals(35).astype(dtype), **sizes)
    check(g, f"{bits}-bit linear+bias")


@pytest.mark.parametrize("bits", [4, 8])
def test_accuracy_level_4_multiplies_in_integers(check, bits):
    # Every block is on a grid of 8 bits already, so the product in f32 is the right one.
    x = levels(np.int8, 2, 3, 96, limit=127).astype(np.float32)
    x[..., ::32] = 127
    g = Graph(x=x / 64)
    operands = (
        levels(np.uint8, 35, 3, 4 * bits),
        scales(35, 3),
        levels(np.uint8, 35, -(-3 * bits // 8)),
    )
    sizes = {"K": 96, "N": 35, "bits": bits, "block_size": 32}
    g.add(MICROSOFT + "MatMulNBits", "x", *operands, **sizes)
    exact = onnx_runtime(g.model(), g.inputs)
    g.nodes[-1].attribute.append(helper.make_attribute("accuracy_level", 4))
    check(g, f"{bits}-bit integer linear", lambda *_: exact)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, np.uint8])
def test_a_table_is_dequantised_only_where_it_is_read(check, dtype):
    g = Graph(ids=np.array([[3, 49, -1], [0, 7, 3]]))
    packed = dtype == np.uint8
    table, zeros = levels(dtype, 50, 32 if packed else 64), levels(dtype, 50, 2 if packed else 4)
    g.add(MICROSOFT + "GatherBlockQuantized", table, "ids", scales(50, 4), zeros, block_size=16)
    check(g, "u8[50, 32]" if packed else "u8[50, 4, 8]")


def test_quantised_attention(check):
    g = Graph(x=reals(2, 5, 16), mask=np.array([[1, 1, 1, 0, 0], [1] * 5], np.int32))
    q, scale, zero = g.add("DynamicQuantizeLinear", "x", outputs=3)
    weights = levels(np.int8, 16, 48, limit=64), reals(48), scale, scales(48) / 4
    g.add(MICROSOFT + "QAttention", q, *weights, "mask", zero, np.zeros(48, np.int8), num_heads=2)
    check(g)


@pytest.mark.parametrize(("groups", "kernel"), [(1, "int8 conv+bias"), (2, " conv+bias")])
def test_quantised_convolutions_run_in_integers_unless_grouped(check, groups, kernel):
    g = Graph(x=reals(2, 8 * groups, 9, 9))
    grid = np.float32(0.02), np.uint8(128)
    weights = levels(np.int8, 6, 8, 3, 3, limit=64), scales(6), np.zeros(6, np.int8)
    out = np.float32(0.3), np.uint8(100)
    q = g.add("QuantizeLinear", "x", *grid)
    bias = levels(np.int32, 6)
    y = g.add("QLinearConv", q, *grid, *weights, *out, bias, strides=[2, 2], group=groups)
    y = g.add("DequantizeLinear", g.add("MaxPool", y, kernel_shape=[2, 2]), *out)
    g.add("QuantizeLinear", y, *out)
    check(g, kernel)


@pytest.mark.parametrize("window", [(3, 3), (1, 1), (5,)])
def test_a_dynamically_quantised_convolution_runs_in_integers(check, window):
    g = Graph(x=reals(2, 8, *[9] * len(window)))
    q, scale, zero = g.add("DynamicQuantizeLinear", "x", outputs=3)
    weights = levels(np.uint8, 6, 8, *window)
    pads = [size // 2 for size in window] * 2
    sums = g.add("ConvInteger", q, weights, zero, np.uint8(121), pads=pads)
    g.add("Mul", g.add("Cast", sums, to=1), g.add("Mul", scale, np.float32(0.02)))
    check(g, "int8 conv")

    g = Graph(x=reals(2, 8, 9, 9))
    q, scale, zero = g.add("DynamicQuantizeLinear", "x", outputs=3)
    sums = g.add("ConvInteger", q, levels(np.uint8, 6, 8, 3, 3), zero, np.uint8(9), pads=[1] * 4)
    g.add("Mul", g.add("Cast", sums, to=1), g.add("Mul", scale, scales()))
    check(g)


def test_an_f16_layer_is_one_product_with_its_gelu(check):
    g = Graph(x=reals(5, 40).astype(np.float16))
    y = g.add("MatMul", "x", reals(40, 30).astype(np.float16))
    curve = g.add("Add", g.add("Erf", g.add("Div", y, np.float16(2**0.5))), np.float16(1))
    g.add("Mul", g.add("Mul", y, curve), np.float16(0.5))
    check(g, "f16-weight linear+gelu")


A, B = (np.float32(0.02), np.uint8(120)), (np.float32(0.031), np.uint8(30))
WEIGHTS = levels(np.int8, 12, 9, limit=64)
FUSED = {
    "DynamicQuantizeMatMul": (["x", WEIGHTS, scales(9), "", reals(9)], {}),
    "MatMulIntegerToFloat": (["q", WEIGHTS, A[0], scales(9), A[1], "", reals(9)], {}),
    "QGemm": (
        ["q", *A, WEIGHTS.T, scales(9), np.zeros(9, np.int8), levels(np.int32, 9), B[0] * 4, A[1]],
        {"transB": 1, "alpha": 0.5},
    ),
    "QLinearAdd": (["q", *A, levels(np.uint8, 12), *B, np.float32(0.0437), A[1]], {}),
    "QLinearMul": (["q", *A, levels(np.uint8, 12), *B, np.float32(0.1137), A[1]], {}),
    "QLinearAveragePool": (["image", *A, *B], {"channels_last": 1, "kernel_shape": [2, 3]}),
    "QLinearConcat": ([*A, "q", *A, "q", np.float32(0.0137), B[1]], {"axis": -1}),
    "QLinearGlobalAveragePool": (["image", *A, *B], {"channels_last": 1}),
    "QLinearLeakyRelu": (["q", *A, *B], {"alpha": 0.3}),
    "QLinearSigmoid": (["q", *A, np.float32(1 / 256), np.uint8(0)], {}),
    "QLinearSoftmax": (["q", *A, np.float32(1 / 256), np.uint8(0)], {"opset": 13, "axis": -1}),
    "QLinearWhere": ([reals(12) > 0, "q", *A, "q", *B, np.float32(0.0437), A[1]], {}),
    "QuantizeLinear": (["x", *A], {}),
    "DequantizeLinear": (["q", *A], {}),
}


@pytest.mark.parametrize("name", FUSED)
def test_onnx_runtimes_own_operators(check, name):
    operands, attributes = FUSED[name]
    g = Graph(x=reals(20, 12), q=levels(np.uint8, 20, 12), image=levels(np.uint8, 20, 3, 5, 4))
    g.add(MICROSOFT + name, *operands, **attributes)
    check(g)


@pytest.mark.parametrize(
    "dtype",
    [
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e4m3fnuz,
        ml_dtypes.float8_e5m2,
        ml_dtypes.float8_e5m2fnuz,
        ml_dtypes.float6_e2m3fn,
        ml_dtypes.float6_e3m2fn,
        ml_dtypes.float4_e2m1fn,
    ],
)
def test_every_f16_rounds_as_in_ml_dtypes(infer, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = x[~np.isnan(x)]
    g = Graph(x=x)
    g.add("Cast", "x", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), saturate=0)
    assert_matches(infer(g.model(), g.inputs)[0], x.astype(dtype).astype(np.float32), 0, 0)


@pytest.mark.parametrize(
    ("mode", "saturate", "expected"),
    [
        ("up", 1, [2**-127, 2, 2, 4, 2**127]),
        ("down", 1, [2**-127, 1, 1, 4, 2**127]),
        ("nearest", 0, [np.nan, 1, 2, 4, np.nan]),
    ],
)
def test_casts_to_powers_of_two(infer, mode, saturate, expected):
    g = Graph(x=np.array([0, 1.1, 1.5, 4, np.inf], np.float32))
    g.add("Cast", "x", to=onnx.TensorProto.FLOAT8E8M0, round_mode=mode, saturate=saturate)
    model = g.model()
    model.opset_import[0].version = 24
    assert_matches(infer(model, g.inputs)[0], np.array(expected, np.float32), 0, 0)


@pytest.mark.parametrize(
    ("operands", "attributes", "cause"),
    [
        ([scales(), np.int8(0)], {}, "its zero point is i8, but must be u8"),
        ([scales(2, 3)], {}, "needs a 'block_size'"),
        ([scales(2, 3)], {"block_size": -2}, "must be positive"),
        ([scales(2, 3)], {"block_size": 4}, "has size 3, and must have size 2"),
    ],
)
def test_bad_parameters_are_named(infer, operands, attributes, cause):
    g = Graph(q=levels(np.uint8, 2, 6))
    g.add("DequantizeLinear", "q", *operands, **attributes)
    with pytest.raises(FailureError, match=cause):
        infer(g.model(), g.inputs)
