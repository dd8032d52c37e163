"""Shapes, axes and ranks that depend on a request's elements."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from tests.runtime.execute.compiled import floats, ints

NON_ZERO = """(float[n, m] x) => (int64[2, k] at, float[1] total) {
    positive = Relu(x)
    at = NonZero(positive)
    pairs = Transpose(at)
    picked = GatherND(x, pairs)
    total = ReduceSum(picked)
}"""
SUM_ALONG = (
    "(float[n, 3, 4] x, int64[k] axes) => (float[] y) { y = ReduceSum<keepdims=0>(x, axes) }"
)


def test_later_nodes_use_a_size_that_elements_decide(build):
    model = build(NON_ZERO)
    for x in floats(3, 4), floats(1, 1), -abs(floats(2, 2)), floats(0, 3), floats(40, 50):
        model.gives(np.array(np.nonzero(x > 0)), x[x > 0].sum(keepdims=True), x=x)


def test_requests_in_flight_each_get_their_own_size(build):
    model = build(NON_ZERO, hint="throughput", threads=2).model
    inputs = [floats(n % 7, 5, seed=n) for n in range(200)]
    for x, future in [(x, model.submit({"x": x})) for x in inputs]:
        np.testing.assert_array_equal(future.result()["at"], np.nonzero(x > 0))


def test_reshape_resolves_zero_and_minus_one_at_run_time(build):
    model = build("(float[n, 6] x, int64[3] to) => (float[a, b, c] y) { y = Reshape(x, to) }")
    for to in [2, 3, 4], [0, -1, 2], [-1, 0, 1], [24, 1, 1]:
        model.matches_peer(x=floats(4, 6), to=ints(to))
    for to in [5, 5, 1], [-2, 3, 4], [-1, -1, 2], [2**62, 2**62, 1]:
        with pytest.raises(plait.Error) as caught:
            model(x=floats(4, 6), to=ints(to))
        assert caught.value.code == "invalid_argument"


def test_sizes_that_are_known_stay_known_beside_those_that_are_not(build):
    model = build("""(float[n, 6] x, int64[1] rows) => (float[a, b, c] y) {
        rest = Constant<value_ints=[-1, 3]>()
        to = Concat<axis=0>(rows, rest)
        y = Reshape(x, to)
    }""")
    assert model.model.outputs[0].shape[2] == 3
    model.matches_peer(x=floats(4, 6), rows=ints([2]))


def test_slice_takes_any_bounds(build):
    model = build("""(float[n] x, int64[1] a, int64[1] b, int64[1] step) => (float[k] y) {
        axes = Constant<value_ints=[0]>()
        y = Slice(x, a, b, axes, step)
    }""")
    x = floats(7)
    bounds = [-7, -3, 0, 2, 6, 9, 2**63 - 1]
    for step, a, b in itertools.product([1, 2, -1, -3], bounds, [-(2**63), -9, *bounds]):
        model.gives(x[a:b:step], x=x, a=ints([a]), b=ints([b]), step=ints([step]))


def test_pads_may_be_negative(build):
    model = build("(float[n, m] x, int64[4] pads) => (float[a, b] y) { y = Pad(x, pads) }")
    for pads in [1, 0, 2, 3], [-1, 2, 0, -2], [0, 0, 0, 0]:
        model.matches_peer(x=floats(3, 4), pads=ints(pads))


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("int32", np.int32)])
def test_range_counts_at_run_time(build, name, dtype):
    model = build(f"({name} a, {name} b, {name} d) => ({name}[n] y) {{ y = Range(a, b, d) }}")
    for a, b, d in (
        (1, 8, 2),
        (1, 7, 2),
        (5, -4, -3),
        (3, 3, 1),
        (3, 2, 4),
        (2, 3, -4),
        (0, 5, 2**31 - 1),
    ):
        model.gives(np.arange(a, b, d, dtype), a=dtype(a), b=dtype(b), d=dtype(d))
    with pytest.raises(plait.Error, match="'delta' must not be 0"):
        model(a=dtype(0), b=dtype(1), d=dtype(0))


def test_a_bad_size_fails_only_its_request(build):
    model = build("(int64[2] size) => (float[a, b] y) { [fill] y = ConstantOfShape(size) }")
    with pytest.raises(plait.Error, match=r"node 'fill' gets -3 for a size"):
        model(size=ints([2, -3]))
    with pytest.raises(plait.Error):
        model(size=ints([2**40, 2**40]))
    model.gives(np.zeros((2, 3), np.float32), size=ints([2, 3]))


def test_axes_may_change_between_requests_past_what_is_kept(build):
    model = build(SUM_ALONG, hint="throughput", threads=2)
    choices = [
        tuple(axis - 3 * negative for axis in axes)
        for count in (1, 2, 3)
        for axes in itertools.permutations(range(3), count)
        for negative in (0, 1)
    ]
    assert len(choices) > 16

    def check(index):
        axes, x = choices[index % len(choices)], floats(index % 4, 3, 4)
        model.gives(np.asarray(x.sum(axes)), x=x, axes=ints(axes))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(90)))


def test_bad_axes_fail_only_their_request(build):
    model = build(SUM_ALONG)
    with pytest.raises(plait.Error, match=r"input 'axes'.*axis 7 is out of range") as caught:
        model(x=floats(2, 3, 4), axes=ints([7]))
    assert caught.value.code == "invalid_argument"
    model.matches_peer(x=floats(2, 3, 4), axes=ints([1]))


def test_squeeze_drops_whichever_sizes_are_one(build):
    model = build("(float[n, 1, m] x) => (float[] y) { y = Squeeze(x) }")
    for x in floats(1, 1, 1), floats(3, 1, 1), floats(1, 1, 2), floats(5, 1, 2), floats(0, 1, 1):
        model.gives(x.squeeze(), x=x)


def test_an_input_may_have_any_rank(build):
    model = build("(float[] x) => (float[] y) { y = Neg(x) }")
    assert model.model.inputs[0].shape is None
    for x in floats(), floats(3), floats(2, 0), floats(2, 3, 4), floats(5):
        model.gives(np.asarray(-x), x=x)
    with pytest.raises(plait.Error, match="13 axes, and the limit is 12"):
        model(x=floats(*[1] * 13))


def test_an_unknown_operator_after_run_time_axes_is_refused_at_once(build):
    with pytest.raises(plait.Error, match="Mystery"):
        build("""(float[3] x, int64[1] axes, bool c) => (float[] y) {
            wide = Unsqueeze(x, axes)
            y = If(c) <then_branch = a () => (float[] r) { r = Mystery(wide) },
                       else_branch = b () => (float[] r) { r = Neg(wide) }>
        }""")
