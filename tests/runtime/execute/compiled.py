"""A model in ONNX's text syntax, compiled once by Plait and by ONNX Runtime."""

import functools

import numpy as np
import onnx
import onnxruntime

import plait


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def ints(value):
    return np.array(value, np.int64)


def assert_same(actual, expected):
    if isinstance(expected, list):
        assert isinstance(actual, list)
        for own, other in zip(actual, expected, strict=True):
            assert_same(own, other)
    elif expected is None:
        assert actual is None
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-6, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


class Compiled:
    def __init__(self, graph, opset=21, **options):
        if isinstance(graph, str):
            header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
            graph = onnx.parser.parse_model(f"{header} model {graph}")
        self.content = graph.SerializeToString()
        self.model = plait.Core().compile(self.content, **options)

    @functools.cached_property
    def peer(self):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self.content, options)

    def __call__(self, **inputs):
        return list(self.model.infer(inputs).values())

    def gives(self, *expected, **inputs):
        assert_same(self(**inputs), list(expected))

    def matches_peer(self, **inputs):
        self.gives(*self.peer.run(None, inputs), **inputs)
