"""Sequences and optionals."""

import numpy as np
import pytest

import plait
from tests.runtime.execute.compiled import floats, ints

ITEMS = [floats(2, 3), floats(0, 4), floats(1, 1), floats(3, 2)]


def test_items_of_any_shape_go_in_and_come_out(build):
    model = build(
        "(seq(float[]) s) => (seq(float[]) t, int64 n) { t = Identity(s) n = SequenceLength(s) }"
    )
    assert model.model.outputs[0] == plait.TensorInfo("t", np.dtype("f4"), None, is_sequence=True)
    for items in [], [floats()], [*ITEMS, floats(5)]:
        model.gives(items, ints(len(items)), s=items)
    given = [floats(3)]
    assert not np.shares_memory(model(s=given)[0][0], given[0])


def test_positions_may_come_at_run_time(build):
    model = build("""(seq(float[a, b]) s, int64 p, float[n, 2] x)
        => (float[] at, seq(float[]) more, seq(float[]) less) {
        at = SequenceAt(s, p)
        more = SequenceInsert(s, x, p)
        less = SequenceErase(s, p)
    }""")
    for position in range(-4, 4):
        model.matches_peer(s=ITEMS, p=ints(position), x=floats(4, 2))
    for position in -5, 4, 2**63 - 1:
        with pytest.raises(plait.Error) as caught:
            model(s=ITEMS, p=ints(position), x=floats(4, 2))
        assert caught.value.code == "invalid_argument"


def test_an_item_of_undeclared_rank_can_be_used(build):
    model = build("(seq(float[]) s, int64 p) => (float[] y) { x = SequenceAt(s, p) y = Neg(x) }")
    items = [floats(2), floats(), floats(2, 3)]
    for position, item in enumerate(items):
        model.gives(np.asarray(-item), s=items, p=ints(position))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("split", ["keepdims=0>(x)", "keepdims=1>(x)", "keepdims=1>(x, two)"])
def test_a_dynamic_axis_splits(build, axis, split):
    model = build(f"""(float[a, b, c] x) => (seq(float[]) s) {{
        two = Constant<value_int=2>()
        s = SplitToSequence<axis={axis}, {split}
    }}""")
    for x in floats(3, 4, 5), floats(1, 1, 1):
        model.matches_peer(x=x)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_uneven_items_are_joined(build, axis):
    model = build(
        f"(seq(float[a, b, c]) s) => (float[] y) {{ y = ConcatFromSequence<axis={axis}>(s) }}"
    )
    items = np.split(floats(7, 7, 7), [0, 2, 2, 3], axis)
    model.gives(floats(7, 7, 7), s=items)
    with pytest.raises(plait.Error, match="shapes differ"):
        model(s=[floats(1, 2, 3), floats(3, 1, 2)])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_loop_appends_and_the_items_are_stacked(build, axis):
    model = build(f"""(int64 count, float[n, 2] x) => (float[] y) {{
        empty = SequenceEmpty()
        all = Loop(count, "", empty) <body = b (int64 i, bool c, seq(float[]) s)
            => (bool go, seq(float[]) t) {{
            go = Identity(c) k = Cast<to=1>(i) item = Mul(x, k)
            t = SequenceInsert(s, item)
        }}>
        y = ConcatFromSequence<axis={axis}, new_axis=1>(all)
    }}""")
    for count in 1, 5:
        x = floats(3, 2)
        model.gives(np.stack([x * i for i in range(count)], axis), count=ints(count), x=x)


def test_an_optional_input_may_be_none_or_left_out(build):
    model = build("""(float[n] x, optional(float[n]) bias)
        => (float[n] y, optional(float[n]) same) {
        same = Identity(bias)
        given = OptionalHasElement(bias)
        y = If(given) <then_branch = a () => (float[] r) { b = OptionalGetElement(bias)
            r = Add(x, b) },
                       else_branch = b () => (float[] r) { r = Identity(x) }>
    }""")
    x, bias = floats(3), floats(3, seed=1)
    model.gives(x + bias, bias, x=x, bias=bias)
    model.gives(x, None, x=x, bias=None)
    model.gives(x, None, x=x)
    with pytest.raises(plait.Error, match="declared rank"):
        model(x=x, bias=floats(1, 3))
    with pytest.raises(plait.Error, match="input 'x' is not optional"):
        model(x=None)


def test_the_element_of_an_empty_optional_is_an_error(build):
    model = build("(optional(float[2]) o) => (float[2] y) { y = OptionalGetElement(o) }")
    with pytest.raises(plait.Error, match="the optional is empty"):
        model()


def test_a_sequence_is_a_list_of_the_right_type(build):
    model = build("(seq(float[]) s) => (int64 n) { n = SequenceLength(s) }")
    with pytest.raises(plait.Error, match="must be a list of arrays, not ndarray"):
        model(s=floats(2, 2))
    with pytest.raises(plait.Error, match="int64, but the model takes float32"):
        model(s=[floats(2), ints([1])])
