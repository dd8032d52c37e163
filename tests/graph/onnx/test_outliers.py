"""NaN, infinity, and very large or small numbers give what ONNX's formulas give."""

import numpy as np
import pytest

import plait
from tests.graph.onnx.graphs import Nodes, floats, random
from tests.graph.onnx.runner import assert_matches, onnx_reference, onnx_runtime


@pytest.fixture(scope="module", params=["cpu", "reference", "opencl"])
def check(request):
    """Compares the last node's output with a peer's, for each of the inputs."""
    core = plait.Core()

    def compare(nodes, *requests, oracle=onnx_runtime, **tolerances):
        model = nodes.build(requests[0], lambda x: [None, *x.shape[1:]], nodes.nodes[-1].output)
        ready = core.compile(model.SerializeToString(), device=request.param)
        for inputs in requests:
            with np.errstate(all="ignore"):
                (expected,) = oracle(model, inputs)
            assert_matches(*ready.infer(inputs).values(), expected, **tolerances)

    return compare


@pytest.mark.parametrize("queries", [1, 70])
@pytest.mark.parametrize("selects", [False, True], ids=["added", "selected"])
def test_a_mask_hides_outliers_exactly_as_its_formula_does(check, queries, selects):
    seen, hidden = np.arange(40) < 25, np.float32(-3e38)
    g = Nodes()
    scores = g.add("MatMul", "q", g.add("Transpose", "k", perm=[0, 2, 1]))
    if selects:
        scores = g.add("Where", seen, scores, hidden)
    else:
        scores = g.add("Add", scores, np.where(seen, np.float32(0), hidden))
    g.add("MatMul", g.add("Softmax", scores), "v")
    plain = {"q": np.abs(random(1, queries, 8)), "k": random(1, 40, 8), "v": random(1, 40, 3)}
    requests = []
    for name, keys, value in [
        ("v", 39, np.nan),
        ("v", 30, np.inf),
        ("k", 39, np.nan),
        ("k", 30, np.inf),
        ("k", slice(25), -np.inf),
    ]:
        requests.append(plain | {name: plain[name].copy()})
        requests[-1][name][0, keys, 1] = value
    check(g, *requests, oracle=onnx_reference, atol=1e-5)


def test_weights_that_are_guarded_against_nan_still_meet_every_value(check):
    g = Nodes()
    weights = g.add("Softmax", g.add("Add", g.add("MatMul", "q", "k"), floats([-np.inf] * 2)))
    g.add("MatMul", g.add("Where", g.add("IsNaN", weights), np.float32(0), weights), "v")
    check(g, {"q": random(1, 3, 4), "k": random(1, 4, 2), "v": floats([[[1, 2], [3, np.inf]]])})


@pytest.mark.parametrize(("bits", "accuracy"), [(2, 0), (4, 0), (4, 4), (8, 0)])
def test_infinity_times_quantised_weights_has_their_signs(check, bits, accuracy):
    levels = np.random.default_rng(0).integers(0, 2**bits, (70, 64))
    levels[0] = 2 ** (bits - 1)
    packed = (levels.reshape(70, 2, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1)
    g = Nodes()
    attributes = {"K": 64, "N": 70, "bits": bits, "block_size": 32, "accuracy_level": accuracy}
    scales = np.full(140, 0.003, np.float32)
    g.add("com.microsoft.MatMulNBits", "x", packed.astype(np.uint8), scales, **attributes)
    x = np.zeros((9, 64), np.float32)
    x[range(9), range(33, 42)] = [np.inf, -np.inf, 3e38] * 3

    def formula(_, inputs):
        weights = (levels - 2 ** (bits - 1)) * np.float64(scales[0])
        return [(inputs["x"][:, None] * weights).sum(-1).astype(np.float32)]

    check(g, {"x": x}, {"x": x[:1]}, oracle=formula)


@pytest.mark.parametrize("zero", [np.uint8(100), np.int8(3)], ids=["u8", "i8"])
@pytest.mark.parametrize("multiplies", [False, True])
def test_nan_is_quantised_to_the_lowest_level(check, zero, multiplies):
    g, scale = Nodes(21), np.float32(0.5)
    y = g.add("DequantizeLinear", g.add("QuantizeLinear", "x", scale, zero), scale, zero)
    if multiplies:
        g.add("MatMul", y, g.add("DequantizeLinear", np.eye(4, dtype=np.int8), scale))
    check(g, {"x": floats([[np.nan, 1, np.inf, -np.inf]])})


def test_mean_variance_normalization_adds_epsilon_to_the_deviation(check):
    g = Nodes()
    g.add("MeanVarianceNormalization", "x", axes=[1])
    x = floats([[-1e-9, 1e-9], [7, 7]])
    check(g, {"x": x}, oracle=lambda *_: [floats([[-0.5, 0.5], [0, 0]])])


def test_batch_normalization_takes_off_a_large_mean_first(check):
    g = Nodes()
    g.add("BatchNormalization", "x", *floats([[0.3], [0], [1e6], [1]]), epsilon=0.0)
    x = floats([[1e6], [1e6 + 1]])
    check(g, {"x": x}, oracle=lambda *_: [floats([[0], [0.3]])])


@pytest.mark.parametrize(
    ("dtype", "x", "weight", "scale"),
    [
        (np.float32, 1e-30, 1e20, 1e20),
        (np.float32, 1e38, 1e-20, 1e-30),
        (np.float16, 0.01, 300, 300),
    ],
)
def test_a_scale_stays_out_of_weights_that_could_not_hold_it(check, dtype, x, weight, scale):
    g = Nodes()
    g.add("Mul", g.add("Conv", "x", np.full((1, 1, 1), weight, dtype)), dtype(scale))
    check(g, {"x": np.full((1, 1, 2), x, dtype)}, oracle=onnx_reference, rtol=2e-3, atol=0)


def test_an_infinite_scale_after_a_norm_does_not_meet_its_shift(check):
    g = Nodes()
    g.add("Mul", g.add("LayerNormalization", "x", floats([1, 1])), floats([np.inf, np.inf]))
    check(g, {"x": floats([[1, 2]])})


def test_scales_that_overflow_together_stay_out_of_attention(check):
    g, large = Nodes(), np.float32(1e25)
    scores = g.add("MatMul", g.add("Mul", "q", large), g.add("Mul", "k", large))
    g.add("MatMul", g.add("Softmax", scores), "v")
    check(g, {"q": random(1, 2, 4) / large, "k": random(1, 4, 3) / large, "v": random(1, 3, 2)})


def test_the_limits_of_an_old_clip_default_to_the_largest_f32(check):
    g = Nodes(9)
    g.add("Clip", "x", max=1.0)
    check(g, {"x": floats([-np.inf, np.inf, np.nan])})


@pytest.mark.parametrize("op", ["Min", "Max"])
def test_of_two_zeros_the_second_is_taken(check, op):
    g = Nodes()
    g.add("Reciprocal", g.add(op, "a", "b"))
    # ONNX Runtime's choice depends on an element's place in its vectors.
    zeros = {"a": floats([0.0, -0.0] * 33), "b": floats([-0.0, 0.0] * 33)}
    check(g, zeros, oracle=lambda _, inputs: [1 / inputs["b"]])


def test_an_integer_product_by_variable_weights_cancels_exactly(check):
    g = Nodes()
    levels, scale, zero = g.add("DynamicQuantizeLinear", "x", outputs=3)
    sums = g.add("Cast", g.add("MatMulInteger", levels, "w", zero, np.uint8(9)), to=1)
    g.add("Mul", sums, g.add("Mul", scale, np.float32(0.037)))
    check(g, {"x": floats([[0.7, 0.7, 0.7]]), "w": np.uint8([[12], [8], [7]])}, atol=0)


def test_a_huge_first_element_is_normalised_as_any_other(check):
    g = Nodes()
    g.add("LayerNormalization", "x", np.ones(4, np.float32))
    check(g, {"x": floats([[-3e38, 1, 2, 3], [1, 2, -3e38, 3]])}, oracle=onnx_reference)
