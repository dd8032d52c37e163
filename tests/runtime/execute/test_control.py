"""If, Loop and Scan."""

import numpy as np
import pytest

import plait
from tests.runtime.execute.compiled import floats, ints

TRUE, FALSE = np.array(True), np.array(False)


def test_branches_may_differ_in_shape_and_only_the_taken_one_must_fit(build):
    model = build("""(bool c, float[n, m] x, float[k] b) => (float[p, q] y, float[n, m] z) {
        y, z = If(c) <
            then_branch = a () => (float[] r, float[] s) { r = Add(x, b) s = Identity(x) },
            else_branch = b () => (float[] r, float[] s) { r = Concat<axis=0>(x, x) s = Neg(x) }>
    }""")
    assert model.model.outputs[1].shape == ("n", "m")
    x = floats(2, 3)
    model.gives(x + floats(3), x, c=TRUE, x=x, b=floats(3))
    model.gives(np.vstack([x, x]), -x, c=FALSE, x=x, b=floats(5))
    with pytest.raises(plait.Error, match="input 'b' sets k = 5"):
        model(c=TRUE, x=x, b=floats(5))
    assert not np.shares_memory(model(c=TRUE, x=x, b=floats(3))[1], x)


def test_branches_may_differ_in_rank_in_every_layer(build):
    # What PyTorch writes for squeeze(0). More layers than a model may ask questions.
    layers = "".join(
        f"""shape{i} = Shape<end=1>(x) is_one{i} = Equal(shape{i}, one)
        s{i} = If(is_one{i}) <then_branch = a () => (float[] r) {{ r = Squeeze(x, zero) }},
                              else_branch = b () => (float[] r) {{ r = Identity(x) }}>
        y{i + 1} = Add(y{i}, s{i})\n"""
        for i in range(40)
    )
    model = build(f"""(float[n, 3] x) => (float[] y40) {{
        one = Constant<value_ints=[1]>() zero = Constant<value_ints=[0]>()
        y0 = Constant<value_float=0.0>() {layers}
    }}""")
    for x in floats(1, 3), floats(4, 3):
        model.matches_peer(x=x)


def test_a_loop_stops_by_count_or_by_condition(build):
    model = build("""(int64 count, bool start, float[n] x, float most)
        => (float[n] y, float[k] sums) {
        y, sums = Loop(count, start, x) <body = b (int64 i, bool c, float[n] v)
            => (bool go, float[n] w, float sum) {
            step = Cast<to=1>(i)
            w = Add(v, step)
            sum = ReduceSum<keepdims=0>(w)
            go = Less(sum, most)
        }>
    }""")
    for count, start, most in (
        (5, TRUE, 1e9),
        (99, TRUE, 30),
        (0, TRUE, 9),
        (4, FALSE, 9),
        (-2, TRUE, 9),
    ):
        model.matches_peer(count=ints(count), start=start, x=floats(3), most=np.array(most, "f4"))


def test_a_carried_cache_grows(build):
    model = build("""(int64 count, float[n, 4] past, float[4, 4] w)
        => (float[k, 4] cache, float[c, 1, 4] news) {
        cache, news = Loop(count, "", past) <body = b (int64 i, bool c, float[] keys)
            => (bool go, float[] more, float[] new) {
            go = Identity(c)
            axes = Constant<value_ints=[0]>()
            sum = ReduceSum(keys, axes)
            raw = MatMul(sum, w)
            new = Sigmoid(raw)
            more = Concat<axis=0>(keys, new)
        }>
    }""")
    for count, rows in (1, 2), (6, 0), (20, 3):
        model.matches_peer(count=ints(count), past=floats(rows, 4), w=floats(4, 4))


def test_loops_and_branches_nest_and_see_all_outer_names(build):
    model = build("""(float[n, m] x) => (float total, int64[r] counts) {
        size = Shape(x) zero = Constant<value_int=0>() start = Constant<value_float=0.0>()
        rows = Gather(size, zero)
        total, counts = Loop(rows, "", start) <body = outer (int64 i, bool c, float before)
            => (bool go, float after, int64 count) {
            go = Identity(c)
            row = Gather(x, i)
            is_positive = Greater(row, start)
            kept = Compress(row, is_positive)
            count = Size(kept)
            after = Loop(count, "", before) <body = inner (int64 j, bool d, float sum)
                => (bool on, float next) {
                on = Identity(d)
                item = Gather(kept, j)
                early = Less(j, i)
                next = If(early) <then_branch = a () => (float r) { r = Add(sum, item) },
                                  else_branch = b () => (float r) { r = Sub(sum, item) }>
            }>
        }>
    }""")
    for x in floats(1, 1), floats(5, 6), -abs(floats(2, 2)):
        model.matches_peer(x=x)


def test_a_scan_output_must_keep_its_shape(build):
    model = build("""(int64 count) => (int64[a, b] y) {
        y = Loop(count, "") <body = b (int64 i, bool c) => (bool go, int64[] row) {
            go = Identity(c) zero = Constant<value_int=0>() one = Constant<value_int=1>()
            row = Range(zero, i, one)
        }>
    }""")
    model.gives(np.zeros((0, 0), np.int64), count=ints(0))
    model.gives(np.zeros((1, 0), np.int64), count=ints(1))
    with pytest.raises(plait.Error, match=r"shape \[0\] in the first iteration, and \[1\]"):
        model(count=ints(2))


def test_a_carried_value_may_gain_an_axis(build):
    model = build("""(int64 count, float[2] x) => (float[] y) {
        y = Loop(count, "", x) <body = b (int64 i, bool c, float[] v) => (bool go, float[] w) {
            go = Identity(c) axes = Constant<value_ints=[0]>()
            w = Unsqueeze(v, axes)
        }>
    }""")
    for count in 0, 3:
        model.gives(floats(2).reshape(*[1] * count, 2), count=ints(count), x=floats(2))


def test_an_endless_loop_can_be_cancelled(build):
    model = build(
        """(bool endless) => (bool y) {
        y = Loop("", endless, endless) <body = b (int64 i, bool c, bool v) => (bool go, bool w) {
            go = Identity(c) w = Not(v)
        }>
    }""",
        streams=1,
    ).model
    running = model.submit({"endless": TRUE})
    queued = model.submit({"endless": FALSE})
    with pytest.raises(TimeoutError):
        queued.result(0.05)
    assert running.cancel()
    assert not queued.result(60)["y"]


@pytest.mark.parametrize("backwards", [0, 1])
def test_scan_follows_its_axes_and_directions(build, backwards):
    model = build(f"""(float[3] start, float[3, t] a, float[t, 3] b)
        => (float[3] end, float[3, t] y) {{
        end, y = Scan(start, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [{backwards}, 0], scan_output_axes = [1],
            scan_output_directions = [{backwards}],
            body = b (float[3] s, float[3] u, float[3] v) => (float[3] next, float[3] out) {{
                product = Mul(s, u) next = Add(product, v) out = Neg(next)
            }}>
    }}""")
    for length in 1, 5:
        model.matches_peer(start=floats(3), a=floats(3, length), b=floats(length, 3))
    model.gives(floats(3), floats(3, 0), start=floats(3), a=floats(3, 0), b=floats(0, 3))


def test_deeply_nested_loops_are_refused_rather_than_imported_without_end(build):
    body = "w0 = Concat<axis=0>(v0, v0)"
    for depth in range(1, 30):
        body = f"""start{depth} = Constant<value_floats=[1.0]>()
            grown{depth} = Loop(count, "", start{depth}) <body = b (int64 i{depth}, bool c{depth},
                float[] v{depth - 1}) => (bool c{depth}, float[] w{depth - 1}) {{ {body} }}>
            w{depth} = Concat<axis=0>(v{depth}, grown{depth})"""
    with pytest.raises(plait.Error, match="expand to over"):
        build(f"(int64 count, float[1] v29) => (float[n] w29) {{ {body} }}")


def while_loop(carried, body, outputs, results, before=""):
    """A loop with a condition of its own over the rows of x, whose first carried value is given."""
    return f"""(float[n, 3] x) => ({outputs}) {{
        zero = Constant<value_int=0>()
            one = Constant<value_int=1>() axes = Constant<value_ints=[0]>()
        size = Shape(x) rows = Gather(size, zero) some = Less(zero, rows) {before}
        {results} = Loop("", some, start) <body = b (int64 i, bool c, {carried}) => (bool go, {body}
            after = Add(i, one) go = Less(after, rows)
        }}>
    }}"""


def test_a_loop_reads_the_list_that_it_builds(build):
    body = """seq(float[]) t) {
        row = Gather(x, i) later = Less(zero, i)
        item = If(later) <then_branch = a () => (float[] r) {
                              last = Sub(i, one) old = SequenceAt(s, last) dot = MatMul(old, row)
                              r = Add(row, dot) },
                          else_branch = b () => (float[] r) { r = Identity(row) }>
        t = SequenceInsert(s, item)"""
    model = build(
        while_loop("seq(float[]) s", body, "seq(float[]) y", "y", "start = SequenceEmpty()")
    )
    for rows in 0, 1, 4:
        model.matches_peer(x=floats(rows, 3))


def test_a_scalar_sum_becomes_a_row_in_the_first_iteration(build):
    body = "float[] t, float[] seen) { row = Gather(x, i) t = Add(s, row) seen = Neg(t)"
    start = "start = Constant<value_float=0.0>()"
    model = build(while_loop("float[] s", body, "float[] y, float[] z", "y, z", start))
    for x in floats(1, 3), floats(1500, 3).round():
        model.gives(x.sum(0), -x.cumsum(0), x=x)
    model.gives(np.zeros((), np.float32), floats(0, 3), x=floats(0, 3))


def test_a_slice_of_one_row_is_squeezed_in_a_loop(build):
    body = """float[] t) {
        first = Unsqueeze(i, axes) ones = Constant<value_ints=[1]>() end = Add(first, ones)
        part = Slice(x, first, end) length = Shape<end=1>(part) is_one = Equal(length, ones)
        row = If(is_one) <then_branch = a () => (float[] r) { r = Squeeze(part, axes) },
                          else_branch = b () => (float[] r) { r = Identity(part) }>
        t = Add(s, row)"""
    start = "start = Constant<value_floats=[0.0, 0.0, 0.0]>()"
    build(while_loop("float[] s", body, "float[] y", "y", start)).matches_peer(x=floats(4, 3))


def test_the_counter_has_the_rank_that_the_body_declares(build):
    model = build("""(int64 count, float[n, 2] x) => (float[] y) {
        y = Loop(count, "") <body = b (int64[1] i, bool[1] c) => (bool[1] go, float[] row) {
            go = Identity(c) row = Gather(x, i)
        }>
    }""")
    model.gives(floats(3, 2)[:2, None], count=ints(2), x=floats(3, 2))


def test_a_branch_that_is_not_taken_asks_nothing_of_the_request(build):
    model = build("""(bool c, float[2, 3] x, int64[k] a) => (float[] y) {
        y = If(c) <then_branch = a () => (float[] r) {
                       one = Constant<value_ints=[1]>() axes = Reshape(a, one)
                       r = ReduceSum(x, axes) },
                   else_branch = b () => (float[] r) { r = Neg(x) }>
    }""")
    model.matches_peer(c=FALSE, x=floats(2, 3), a=ints([0, 1]))
    model.matches_peer(c=TRUE, x=floats(2, 3), a=ints([1]))


def test_a_variant_sees_the_random_numbers_that_chose_it(build):
    model = build("""(float[1] x) => (float[] y, bool heads) {
        draw = RandomUniformLike(x) half = Constant<value_float=0.5>() heads = Less(draw, half)
        y = If(heads) <then_branch = a () => (float[] r) { r = ReduceSum<keepdims=0>(x) },
                       else_branch = b () => (float[] r) { r = Identity(x) }>
    }""")
    runs = [model(x=floats(1)) for _ in range(100)]
    assert {(y.ndim, bool(heads[0])) for y, heads in runs} == {(0, True), (1, False)}
