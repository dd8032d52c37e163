"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.runtime.execute.compiled import Compiled, assert_same, floats

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES, HIDDEN = 3, 5


def recurrent(op, complete, **attributes):
    """With every optional input if `complete`."""
    ways = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[op] * HIDDEN
    weights = {"W": floats(ways, width, FEATURES), "R": floats(ways, width, HIDDEN) / 2}
    states = ["h", "c"] if op == "LSTM" else ["h"]
    inputs = [helper.make_tensor_value_info("X", TensorProto.FLOAT, ["a", "b", FEATURES])]
    names = ["X", "W", "R"]
    if complete:
        weights["B"] = floats(ways, 2 * width)
        inputs.append(helper.make_tensor_value_info("lengths", TensorProto.INT32, ["batch"]))
        inputs += [helper.make_tensor_value_info(s, 1, [None, None, HIDDEN]) for s in states]
        names += ["B", "lengths", *states]
        if op == "LSTM":
            weights["P"] = floats(ways, 3 * HIDDEN)
            names.append("P")
    outputs = ["Y", *(f"Y_{state}" for state in states)]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, hidden_size=HIDDEN, **attributes)],
        op,
        inputs,
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 14)])


def request(op, ways, lengths):
    batch = len(lengths)
    inputs = {"X": floats(max(lengths), batch, FEATURES), "lengths": np.array(lengths, np.int32)}
    inputs["h"] = floats(ways, batch, HIDDEN)
    return inputs | ({"c": floats(ways, batch, HIDDEN, seed=1)} if op == "LSTM" else {})


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_each_direction_with_and_without_the_optional_inputs(build, op, direction):
    plain = build(recurrent(op, False, direction=direction))
    complete = build(recurrent(op, True, direction=direction))
    for lengths in [1], [4, 1, 0, 6]:
        inputs = request(op, 2 if direction == "bidirectional" else 1, lengths)
        plain.matches_peer(X=inputs["X"])
        complete.matches_peer(**inputs)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.4}),
        ("LSTM", {"clip": 0.4}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"activations": ["Relu"], "clip": 2.0}),
        ("GRU", {"activations": ["Softsign", "Elu"], "activation_alpha": [0.5]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.1, 0.7],
                "activation_beta": [0.4, 1.5],
            },
        ),
    ],
)
def test_attributes(build, op, attributes):
    build(recurrent(op, True, **attributes)).matches_peer(**request(op, 1, [3, 2]))


def test_layout_one_has_the_batch_first(build):
    inputs = request("LSTM", 2, [4, 1, 3])
    y, *states = Compiled(recurrent("LSTM", True, direction="bidirectional")).peer.run(None, inputs)
    swapped = {name: a.swapaxes(0, 1) if a.ndim == 3 else a for name, a in inputs.items()}
    actual = build(recurrent("LSTM", True, direction="bidirectional", layout=1))(**swapped)
    assert_same(actual, [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)])


def test_a_fixed_length_of_zero_gives_no_steps(build):
    model = build(recurrent("GRU", False), dimensions={"a": 0})
    model.gives(floats(0, 1, 2, HIDDEN), np.zeros((1, 2, HIDDEN), "f4"), X=floats(0, 2, FEATURES))
