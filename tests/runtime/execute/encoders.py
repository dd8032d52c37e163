"""Small text models of any blocks, whose inputs are `ids` and `mask`."""

import itertools

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WIDTH = 16
WORDS = 50
LOWEST = np.finfo(np.float32).min


def port(name, element_type=TensorProto.FLOAT, shape=None):
    return helper.make_tensor_value_info(name, element_type, shape)


def padded(lengths, width=None, seed=0):
    mask = np.arange(width or max(lengths)) < np.array(lengths)[:, None]
    ids = np.random.default_rng([seed, *lengths]).integers(0, WORDS, mask.shape)
    return {"ids": ids, "mask": mask.astype(np.int64)}


def assert_same_bits(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name].view("u4"), array.view("u4"), strict=True)


class Encoder:
    """Blocks take and give values of the shape [batch, length, WIDTH]."""

    def __init__(self, seed=0, hidden=LOWEST):
        self.random = np.random.default_rng(seed)
        self.names = (f"v{i}" for i in itertools.count())
        self.nodes, self.constants = [], []
        self.table = self.random.standard_normal((WORDS, WIDTH), np.float32)
        self.kept = self.add("Cast", "mask", to=TensorProto.FLOAT)
        gaps = self.add("Sub", self.real(1), self.add("Unsqueeze", self.kept, self.ints(1, 2)))
        self.bias = self.add("Mul", gaps, self.real(hidden))

    def add(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, values):
        self.constants.append(numpy_helper.from_array(np.asarray(values), next(self.names)))
        return self.constants[-1].name

    def real(self, value):
        return self.constant(np.float32(value))

    def ints(self, *values):
        return self.constant(np.array(values, np.int64))

    def weights(self, *shape):
        return self.constant(self.random.uniform(-0.4, 0.4, shape).astype(np.float32))

    def embed(self):
        return self.add("Gather", self.constant(self.table), "ids")

    def linear(self, x):
        return self.add(
            "Add", self.add("MatMul", x, self.weights(WIDTH, WIDTH)), self.weights(WIDTH)
        )

    def residual(self, x, change):
        return self.add("LayerNormalization", self.add("Add", x, change), self.weights(WIDTH))

    def feed_forward(self, x):
        return self.residual(x, self.linear(self.add("Relu", self.linear(x))))

    def attention(self, x):
        def heads(*order):
            split = self.add("Reshape", self.linear(x), self.ints(0, 0, 2, WIDTH // 2))
            return self.add("Transpose", split, perm=order)

        scores = self.add("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
        masked = self.add("Add", self.add("Mul", scores, self.real(0.5)), self.bias)
        mixed = self.add("MatMul", self.add("Softmax", masked), heads(0, 2, 1, 3))
        joined = self.add("Transpose", mixed, perm=(0, 2, 1, 3))
        return self.residual(x, self.linear(self.add("Reshape", joined, self.ints(0, 0, WIDTH))))

    def recurrent(self, x):
        op, gates = [("RNN", 1), ("GRU", 3), ("LSTM", 4)][self.random.integers(3)]
        counts = self.add("ReduceSum", "mask", self.ints(1), keepdims=0)
        states = self.add(
            op,
            self.add("Transpose", x, perm=(1, 0, 2)),
            self.weights(2, gates * WIDTH // 2, WIDTH),
            self.weights(2, gates * WIDTH // 2, WIDTH // 2),
            self.weights(2, gates * WIDTH),
            self.add("Cast", counts, to=TensorProto.INT32),
            direction="bidirectional",
            hidden_size=WIDTH // 2,
        )
        turned = self.add("Transpose", states, perm=(2, 0, 1, 3))
        return self.add("Reshape", turned, self.ints(0, 0, WIDTH))

    def region(self, build, inputs=()):
        """`build()` gives the ports of the results."""
        outer, self.nodes = self.nodes, []
        results = build()
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, next(self.names), inputs, results)

    def choice(self, count):
        """A number below `count` that the request's words decide."""
        total = self.add("ReduceSum", "ids", keepdims=0)
        return self.add("Mod", total, self.constant(np.int64(count)))

    def branch(self, x, inside):
        condition = self.add("Less", self.choice(5), self.constant(np.int64(3)))
        first, second = (self.region(lambda: [port(inside(x))]) for _ in range(2))
        return self.add("If", condition, then_branch=first, else_branch=second)

    def loop(self, x, inside):
        step, go_on, carried = itertools.islice(self.names, 3)
        body = self.region(
            lambda: [
                port(self.add("Identity", go_on), TensorProto.BOOL, []),
                port(inside(carried)),
            ],
            [port(step, TensorProto.INT64, []), port(go_on, TensorProto.BOOL, []), port(carried)],
        )
        return self.add("Loop", self.choice(4), self.constant(True), x, body=body)

    def first_token(self, x):
        return self.add("Gather", x, self.constant(np.int64(0)), axis=1)

    def masked_mean(self, x):
        shares = self.add("Unsqueeze", self.kept, self.ints(2))
        total = self.add("ReduceSum", self.add("Mul", x, shares), self.ints(1), keepdims=0)
        count = self.add("ReduceSum", shares, self.ints(1), keepdims=0)
        return self.add("Div", total, self.add("Max", count, self.real(1)))

    def model(self, result):
        nodes = [*self.nodes, helper.make_node("Identity", [result], ["y"])]
        inputs = [port(name, TensorProto.INT64, ["batch", "length"]) for name in ("ids", "mask")]
        graph = helper.make_graph(nodes, "encoder", inputs, [port("y")], self.constants)
        opsets = [onnx.helper.make_opsetid("", 18)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)
