"""Runs ONNX models through `plait run` and through its peers, and compares results."""

import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)


class FailureError(Exception):
    """`plait` ended in good order, with this message."""


def parse(graph, opset=22, functions=""):
    """A model, from a graph in ONNX's text syntax."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} model {graph} {functions}")


def run(plait, device, model, inputs, cached=False):
    """The outputs of a model, in its order."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, folder / "model.onnx")
        command = [plait, "run", folder / "model.onnx", "-d", device, "-o", folder / "out"]
        for index, (input_name, array) in enumerate(inputs.items()):
            np.save(folder / f"{index}.npy", array)
            command += ["-i", f"{input_name}={folder / f'{index}.npy'}"]
        command += ["--cache-dir", folder / "cache"] if cached else []
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if result.returncode == 1:
            raise FailureError(result.stderr)
        assert result.returncode == 0, f"exit status {result.returncode}: {result.stderr}"
        assert not cached or "each value of" in result.stderr or any((folder / "cache").iterdir())
        names = [quote(output.name, safe="") for output in model.graph.output]
        return [np.load(folder / "out" / f"{name}.npy") for name in names]


def onnx_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def onnx_reference(model, inputs):
    return ReferenceEvaluator(model).run(None, inputs)


def assert_matches(actual, expected, rtol=1e-5, atol=1e-6, label=""):
    expected = np.asarray(expected)
    if expected.dtype == BFLOAT16:
        # NumPy's files have no bf16, so plait writes f32. The tolerance is that of ONNX's runner.
        expected, rtol = expected.astype(np.float32), max(rtol, 2**-6)
    elif expected.dtype.type.__module__ == "ml_dtypes":
        expected = expected.astype(np.int8 if "int" in expected.dtype.name else np.float32)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
