"""Graphs whose meaning an optimisation could change."""

import numpy as np
import pytest

from tests.graph.onnx.runner import assert_matches, onnx_runtime, parse


def test_every_reader_of_a_floored_f16_sees_the_same_number(infer):
    model = parse("""(float16[n] x, float16[1] scale) => (float16[n] y) {
        scaled = Mul(x, scale) whole = Floor(scaled) y = Sub(scaled, whole)
    }""")
    x, scale = np.float16([10, 30, 70, 33]), np.float16([0.1])
    (y,) = infer(model, {"x": x, "scale": scale})
    np.testing.assert_array_equal(y, x * scale - np.floor(x * scale))


@pytest.mark.parametrize("queries", [1, 20])
def test_a_key_that_is_selected_away_may_be_nan(infer, queries):
    model = parse("""(float[1, n, 8] q, float[1, 8, 5] k, float[1, 5, 3] v, bool[5] seen)
        => (float[1, n, 3] y) <float hidden = {-3e38}> {
        scores = MatMul(q, k) masked = Where(seen, scores, hidden)
        weights = Softmax(masked) y = MatMul(weights, v)
    }""")
    q, k = np.ones((1, queries, 8), np.float32), np.ones((1, 8, 5), np.float32)
    v, seen = np.arange(15, dtype=np.float32).reshape(1, 5, 3), np.arange(5) != 1
    k[..., 1] = np.nan
    (y,) = infer(model, {"q": q, "k": k, "v": v, "seen": seen})
    assert_matches(y, np.broadcast_to(v[0, seen].mean(0), (1, queries, 3)))


def test_an_empty_volume_is_padded_before_its_convolution(infer):
    model = parse("""(float[1, 1, d, 2, 2] x) => (float[1, 1, e, 2, 2] y)
        <int64[10] pads = {0, 0, 1, 0, 0, 0, 0, 0, 0, 0},
         float[1, 1, 1, 1, 1] w = {2}, float[1] b = {3}> {
        padded = Pad(x, pads) y = Conv(padded, w, b)
    }""")
    (y,) = infer(model, {"x": np.zeros((1, 1, 0, 2, 2), np.float32)})
    assert_matches(y, np.full((1, 1, 1, 2, 2), 3, np.float32))


def test_an_infinite_scale_stays_out_of_the_weights(infer):
    model = parse("""(float[1, 2, n] x) => (float[1, 1, n] y)
        <float[1, 2, 1] w = {2, -1}, float large = {1e38}> {
        sum = Conv(x, w) infinite = Mul(large, large) y = Mul(sum, infinite)
    }""")
    (y,) = infer(model, {"x": np.ones((1, 2, 3), np.float32)})
    assert np.isposinf(y).all()


def test_an_f64_gelu_keeps_its_rounded_constant(infer):
    model = parse("""(double[n] x) => (double[n] y)
        <double c = {0.797885}, double a = {0.044715}, double one = {1}, double half = {0.5}> {
        square = Mul(x, x) cube = Mul(square, x) term = Mul(cube, a) sum = Add(x, term)
        inner = Mul(sum, c) curve = Tanh(inner) gate = Add(curve, one)
        halved = Mul(x, half) y = Mul(halved, gate)
    }""")
    x = np.linspace(-2, 2, 9)
    expected = x / 2 * (1 + np.tanh(0.797885 * (x + 0.044715 * x**3)))
    assert_matches(infer(model, {"x": x})[0], expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("odd", [1, np.inf])
def test_one_hot_rows_pick_weights_unless_zeros_times_them_show(infer, odd):
    model = parse(
        f"""(int64[n] ids) => (float[n, 2] y) {{
        depth = Constant<value_int=3>() values = Constant<value_floats=[0.0, 1.0]>()
        w = Constant<value = float[3, 2] {{1, 2, 3, 4, 5, {odd}}}>()
        rows = OneHot(ids, depth, values)
        y = MatMul(rows, w)
    }}"""
    )
    inputs = {"ids": np.array([0, 2, -1, 1, 3, -4, 2**40])}
    np.testing.assert_array_equal(infer(model, inputs)[0], onnx_runtime(model, inputs)[0])


def test_a_narrow_window_far_from_zero_keeps_its_digits(infer):
    model = parse(
        """(float[n, 1] x) => (float[n, 1] y) {
        w = Constant<value = float[1, 1] {1}>() level = Constant<value_float=1e6>()
        low = Constant<value_float=0.0>() high = Constant<value_float=1.0>()
        gain = Constant<value_float=0.1>()
        h = MatMul(x, w) d = Sub(h, level) c = Clip(d, low, high) y = Mul(c, gain)
    }"""
    )
    assert_matches(infer(model, {"x": np.float32([[1000000.5]])})[0], np.float32([[0.05]]))


def test_a_sine_keeps_the_sign_of_zero_and_takes_any_angle(infer):
    model = parse("(float[n] x) => (float[n] s, float[n] c) { s = Sin(x) c = Cos(x) }")
    x = np.float32([-0.0, *np.geomspace(1e-9, 1e30, 500), *np.linspace(-700, 700, 2001)])
    sines, cosines = infer(model, {"x": x})
    assert np.signbit(sines[0])
    assert_matches(sines, np.sin(x.astype(float)).astype(np.float32), rtol=1e-6, atol=1e-7)
    assert_matches(cosines, np.cos(x.astype(float)).astype(np.float32), rtol=1e-6, atol=1e-7)


def test_a_loop_that_never_runs_takes_no_memory_for_its_body(infer):
    model = parse(
        """(int64 count, float[n, 1] x, float start) => (float y) {
        y = Loop(count, "", start) <body = b (int64 i, bool c, float v) => (bool go, float w) {
            go = Identity(c) row = Transpose(x) all = MatMul(x, row)
            sum = ReduceSum<keepdims=0>(all) w = Add(v, sum)
        }>
    }"""
    )
    inputs = {"count": np.array(0), "x": np.ones((10**6, 1), "f4"), "start": np.array(7, "f4")}
    assert infer(model, inputs)[0] == 7


@pytest.mark.parametrize("halves", ["negated, low", "low, negated", "negated, high"])
@pytest.mark.parametrize("heads", ["0, 2, 1, 3", "1, 2, 0, 3"])
def test_only_a_rotary_embedding_is_shortened_as_one(infer, halves, heads):
    model = parse(f"""(float[b, n, 3, 8] q, float[1, 1, m, 8] c, float[1, 1, m, 8] s)
        => (float[i, j, k, 8] y) <int64[2] sizes = {{4, 4}}> {{
        x = Transpose <perm = [{heads}]> (q)  low, high = Split <axis = 3> (x, sizes)
        negated = Neg(high)  turned = Concat <axis = 3> ({halves})
        first = Mul(x, c)  second = Mul(turned, s)  y = Add(first, second)
    }}""")
    random = np.random.default_rng(0)
    shapes = {"q": (5, 5, 3, 8), "c": (1, 1, 5, 8), "s": (1, 1, 5, 8)}
    inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    assert_matches(infer(model, inputs)[0], onnx_runtime(model, inputs)[0])
