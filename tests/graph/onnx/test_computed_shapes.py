"""Sizes with a special meaning, such as Reshape's 0 and -1, where only a request decides them."""

import numpy as np
import pytest

from tests.graph.onnx.runner import FailureError, assert_matches, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("sign", [-1, 0])
def test_a_sign_may_be_computed_from_the_inputs_own_shape(infer, sign):
    model = parse(f"""(float[a, b] x) => (y) <int64 two = {{2}}, int64 sign = {{{sign}}}> {{
        own = Shape(x) large = Greater(own, two) shape = Where(large, sign, own)
        y = Reshape(x, shape)
    }}""")
    for x in [X, X.T.copy(), X[:, :2].copy()]:
        assert_matches(infer(model, {"x": x})[0], x)


def test_two_computed_open_sizes_fail_the_request(infer):
    model = parse("""(float[a, b] x) => (y) <int64 three = {3}> {
        own = Shape(x) shape = Sub(own, three) y = Reshape(x, shape)
    }""")
    with pytest.raises(FailureError, match="may have -1 only once"):
        infer(model, {"x": X[:, :2].copy()})


@pytest.mark.parametrize("declared", ["a, b", "2, 3"])
def test_a_zero_in_anothers_shape_copies_the_size(infer, declared):
    model = parse(f"""(float[{declared}] x, float[c, d] like) => (y) {{
        shape = Shape(like) y = Reshape(x, shape)
    }}""")
    for like, shape in [((0, 3), (2, 3)), ((0, 0), (2, 3)), ((6, 1), (6, 1))]:
        (y,) = infer(model, {"x": X, "like": np.zeros(like, np.float32)})
        assert_matches(y, X.reshape(shape))


def test_with_allowzero_a_zero_in_anothers_shape_stays(infer):
    model = parse("""(float[a, b] x, float[c, d] like) => (y) {
        shape = Shape(like) y = Reshape<allowzero = 1>(x, shape)
    }""")
    like = np.zeros((0, 3), np.float32)
    assert_matches(infer(model, {"x": np.zeros((2, 0), np.float32), "like": like})[0], like)


def test_an_open_size_beside_a_copied_zero_keeps_its_elements(infer):
    model = parse("(float[a, b, c] x, int64[2] shape) => (y) { y = Reshape(x, shape) }")
    (y,) = infer(model, {"x": np.zeros((0, 2, 3), np.float32), "shape": np.array([0, -1])})
    assert y.shape == (0, 6)
