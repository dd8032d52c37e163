"""Builds one model out of many small nodes, to compare them all in one run."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.graph.onnx.runner import assert_matches


def random(*shape):
    return np.random.default_rng(shape).uniform(-2, 2, shape).astype(np.float32)


def floats(values):
    return np.array(values, np.float32)


class Nodes:
    def __init__(self, opset=22):
        self.opset = opset
        self.nodes, self.constants, self.labels = [], [], []

    def add(self, op_type, *operands, outputs=1, **attributes):
        """An operand is the name of an input or an earlier output, or else a constant."""
        names = []
        for operand in operands:
            names.append(operand if isinstance(operand, str) else f"c{len(self.constants)}")
            if not isinstance(operand, str):
                self.constants.append(numpy_helper.from_array(np.asarray(operand), names[-1]))
        # `outputs` is their number, or the places of those that are wanted.
        wanted = range(outputs) if isinstance(outputs, int) else outputs
        results = [f"y{len(self.nodes)}_{i}" if i in wanted else "" for i in range(wanted[-1] + 1)]
        domain, _, name = op_type.rpartition(".")
        self.nodes.append(helper.make_node(name, names, results, domain=domain, **attributes))
        self.labels += [f"output {i} of {op_type} {attributes} of {names}" for i in wanted]
        return results[0] if outputs == 1 else results

    def build(self, inputs, shape_of, outputs):
        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(array.dtype), shape_of(array)
            )
            for name, array in inputs.items()
        ]
        results = [onnx.ValueInfoProto(name=y) for y in outputs]
        graph = helper.make_graph(self.nodes, "forms", declared, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


class Graph(Nodes):
    """Independent nodes over inputs whose every size is dynamic."""

    def model(self, inputs):
        outputs = [y for node in self.nodes for y in node.output if y]
        return self.build(inputs, lambda array: [None] * array.ndim, outputs)

    def check(self, infer, oracle, tolerance=1e-5, **inputs):
        model = self.model(inputs)
        for actual, expected, label in zip(
            infer(model, inputs), oracle(model, inputs), self.labels, strict=True
        ):
            assert_matches(actual, expected, rtol=tolerance, atol=tolerance, label=label)
