"""A failed requirement names the ONNX node and the sizes, in words and numbers."""

import re

import numpy as np
import pytest

import plait
from tests.runtime.execute.compiled import Compiled, floats, ints


def case(name, inputs, nodes, message, constants="", **given):
    """A tuple in `given` is the shape of an input. Without any, the compile must fail."""
    graph = f"({inputs}) => (y) {f'<{constants}>' if constants else ''} {{ {nodes} }}"
    arrays = {k: floats(*v) if isinstance(v, tuple) else v for k, v in given.items()}
    return pytest.param(graph, arrays, message, id=name)


AXIS = "int64[1] zero = {0}"
TABLE = "float[4] table = {1, 2, 3, 4}, int64[1] zero = {0}"
POOL = "<kernel_shape = [3], strides = [2]>"

# fmt: off
CASES = [
    case("squeeze", "float[n, 3] x", "[q] y = Squeeze(x, zero)",
         "node 'q' (Squeeze): axis 0 has size 2, and must have size 1; "
         "input 'x' sets n = 2, which must be 1", AXIS, x=(2, 3)),
    case("squeeze of a computed size", "float[n] x",
         "p = NonZero(x) t = Transpose(p) [q] y = Squeeze(t, zero)",
         "node 'q' (Squeeze): axis 0 has size 2, and must have size 1", AXIS, x=(2,)),
    case("a size that is not computed yet", "float[n, 1] x, float[m] v",
         "p = NonZero(v) t = Transpose(p) f = Cast<to = 1>(t) z = Transpose(x) "
         "[q] y = Concat<axis = 0>(f, z)",
         "node 'q' (Concat): cannot join [?, 1] and [1, 2] along axis 0: sizes 1 and 2 of axis 1 "
         "must be equal; input 'x' sets n = 2, which must be 1", x=(2, 1), v=(3,)),
    case("broadcast", "float[2, n] x, float[m] b", "[q] y = Add(x, b)",
         "node 'q' (Add): cannot broadcast [2, 3] with [5]: sizes 3 and 5 must be equal, or one of "
         "them 1; input 'x' sets n = 3, and input 'b' sets m = 5", x=(2, 3), b=(5,)),
    case("broadcast to a constant", "float[n] x", "[q] y = Mul(x, table)",
         "node 'q' (Mul): cannot broadcast [3] with [4]: sizes 3 and 4 must be equal, or one of "
         "them 1; input 'x' sets n = 3, which must be 1 or 4", TABLE, x=(3,)),
    case("a table of positions", "float[length] x",
         "s = Shape(x) p = Slice(table, zero, s) [q] y = Add(x, p)",
         "node 'q' (Add): cannot broadcast [6] with [4]: sizes 6 and 4 must be equal, or one of "
         "them 1; input 'x' sets length = 6, which must be at most 4", TABLE, x=(6,)),
    case("matmul", "float[2, k] x, float[3, 4] w", "[q] y = MatMul(x, w)",
         "node 'q' (MatMul): cannot multiply [2, 5] by [3, 4]: the inner sizes 5 and 3 must be "
         "equal; input 'x' sets k = 5, which must be 3", x=(2, 5), w=(3, 4)),
    case("gemm", "float[2, 3] x, float[3, 4] w, float[n] c", "[q] y = Gemm(x, w, c)",
         "node 'q' (Gemm): axis 0 of C has size 3, and must have size 1 or 4; "
         "input 'c' sets n = 3, which must be 1 or 4", x=(2, 3), w=(3, 4), c=(3,)),
    case("reshape", "float[n, 2] x", "[q] y = Reshape(x, to)",
         "node 'q' (Reshape): cannot reshape [5, 2] to [3, 4]: the number of elements is 10, and "
         "must be 12; input 'x' sets n = 5, which must be 6", "int64[2] to = {3, 4}", x=(5, 2)),
    case("reshape with -1", "float[n] x", "[q] y = Reshape(x, to)",
         "node 'q' (Reshape): cannot reshape [5] to [2, -1]: no size in place of -1 gives 5 "
         "elements; input 'x' sets n = 5", "int64[2] to = {2, -1}", x=(5,)),
    case("reshape to given sizes", "float[6] x, int64[2] to", "[q] y = Reshape(x, to)",
         "node 'q' (Reshape): cannot reshape [6] to [2, 4]: the number of elements is 6, and must "
         "be 8", x=(6,), to=ints([2, 4])),
    case("expand", "float[n] x", "[q] y = Expand(x, to)",
         "node 'q' (Expand): cannot broadcast [3] to [2, 4]: size 3 must be 1 or 4; "
         "input 'x' sets n = 3, which must be 1 or 4", "int64[2] to = {2, 4}", x=(3,)),
    case("split", "float[n] x", "[q] y, z = Split(x, parts)",
         "node 'q' (Split): axis 0 has size 4, and its parts add up to 5; "
         "input 'x' sets n = 4, which must be 5", "int64[2] parts = {2, 3}", x=(4,)),
    case("channels", "float[1, c, 5] x, float[2, 3, 1] w", "[q] y = Conv(x, w)",
         "node 'q' (Conv): the number of its input's channels is 4, and must be 3; "
         "input 'x' sets c = 4, which must be 3", x=(1, 4, 5), w=(2, 3, 1)),
    # The second window needs 3 results of the first, which come from 2 * 2 + 3 elements.
    case("a window after a stride", "float[1, 1, width] x",
         f"p = MaxPool{POOL}(x) [q] y = MaxPool{POOL}(p)",
         "node 'q' (MaxPool): axis 2 has size 2 (2 with padding), which is too small for a window "
         "of 3; input 'x' sets width = 5, which must be at least 7", x=(1, 1, 5)),
    case("a range of sizes", "float[1, 1, width] x",
         f"p = MaxPool{POOL}(x) [q] y = Squeeze(p, two)",
         "node 'q' (Squeeze): axis 2 has size 4, and must have size 1; "
         "input 'x' sets width = 9, which must be from 3 to 4", "int64[1] two = {2}", x=(1, 1, 9)),
    case("top k", "float[n] x", "[q] y, i = TopK(x, k)",
         "node 'q' (TopK): the number of elements to pick is 3, and must be at most 2; "
         "input 'x' sets n = 2, which must be at least 3", "int64[1] k = {3}", x=(2,)),
    case("arg max", "float[n] x", "[q] y = ArgMax(x)",
         "node 'q' (ArgMax): the size of axis 0 is 0, and must be at least 1; "
         "input 'x' sets n = 0, which must be at least 1", x=(0,)),
    case("det", "float[n, 3] x", "[q] y = Det(x)",
         "node 'q' (Det): its matrices are 2 by 3, and must be square; "
         "input 'x' sets n = 2, which must be 3", x=(2, 3)),
    case("batch norm", "float[1, c] x", "[q] y = BatchNormalization(x, table, table, table, table)",
         "node 'q' (BatchNormalization): the number of channels is 3, and its input 3 is for 4; "
         "input 'x' sets c = 3, which must be 4", TABLE, x=(1, 3)),
    case("scatter", "float[4] x, int64[2] i, float[n] u", "[q] y = ScatterElements(x, i, u)",
         "node 'q' (ScatterElements): the shape of its updates is [3], and must be [2]; "
         "input 'u' sets n = 3, which must be 2", x=(4,), i=ints([0, 1]), u=(3,)),
    case("a sequence", "float[2] x, int64 i", "s = SequenceConstruct(x, x) [q] e = "
         "SequenceErase(s, i) y = SequenceLength(e)",
         "node 'q' (SequenceErase): position 2 is outside a sequence of length 2",
         x=(2,), i=ints(2)),
    case("a branch", "bool c, float[n, 3] x",
         """y = If(c) <then_branch = a () => (r) { [q] r = Squeeze(x, zero) },
                       else_branch = b () => (r) { r = ReduceSum<keepdims = 0>(x, zero) }>""",
         "node 'q' (Squeeze): axis 0 has size 2, and must have size 1; "
         "input 'x' sets n = 2, which must be 1", AXIS, c=np.array(True), x=(2, 3)),
    case("never a squeeze", "float[2, n] x", "[q] y = Squeeze(x, zero)",
         "node 'q' (Squeeze): axis 0 has size 2, and must have size 1", AXIS),
    case("never a product", "float[n, 2] x, float[3, 4] w",
         "d = Concat<axis = 0>(x, x) [q] y = MatMul(d, w)",
         "node 'q' (MatMul): cannot multiply [?, 2] by [3, 4]: the inner sizes 2 and 3 must be "
         "equal"),
    case("types of a computed size", "float[n] x", "p = NonZero(x) [q] y = Add(p, x)",
         "node 'q' (Add) of i64[1, ?], f32[n]: the element types differ"),
]
# fmt: on


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize(("graph", "inputs", "message"), CASES)
def test_the_message_has_the_node_and_the_sizes(graph, inputs, message, cached, tmp_path):
    with pytest.raises(plait.Error) as caught:
        Compiled(graph, device="cpu", cache_dir=tmp_path if cached else None)(**inputs)
    assert caught.value.code == ("invalid_argument" if inputs else "invalid_model")
    assert str(caught.value).removeprefix("cannot load the model: ") == message
    assert not re.search(r"#|\*| [-+] |\w\(", str(caught.value))


def test_a_bound_is_named():
    model = Compiled("(float[n] x) => (y) { y = Neg(x) }", dimensions={"n": (1, 4)})
    with pytest.raises(plait.Error) as caught:
        model(x=floats(5))
    assert str(caught.value) == (
        "the bound on 'n': the model was compiled for sizes up to 4; "
        "input 'x' sets n = 5, which must be at most 4"
    )


def test_an_outputs_size_that_elements_decide_has_no_name():
    model = Compiled("(float[n] x) => (y, z) { y = NonZero(x) z = Concat<axis = 0>(x, x) }").model
    assert [output.shape for output in model.outputs] == [(1, ""), ("2*n",)]
