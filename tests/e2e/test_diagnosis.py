"""`plait run --check`, and the profile and the trace of `plait bench`."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper


@pytest.fixture
def check(plait, tmp_path):
    """Runs the check on a 3x3 convolution between other nodes, and on that picture."""
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        model (float[1, 32, 16, 16] x) => (float[1, 32, 16, 16] y) {
            [before] turned = Neg(x)
            [filter] filtered = Conv<pads=[1, 1, 1, 1]>(turned, w)
            [after] y = Abs(filtered)
        }""")
    weights = np.random.default_rng(0).standard_normal((32, 32, 3, 3), np.float32)
    weights[:, -1] = weights[:, 0]
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(model, tmp_path / "model.onnx")

    def run(picture, *options):
        np.save(tmp_path / "x.npy", picture)
        command = [plait, "run", "model.onnx", "-d", "cpu", "-i", "x=x.npy", "--check", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def test_it_names_the_first_node_that_differs(check):
    picture = np.ones((1, 32, 16, 16), np.float32)
    assert "every output matches reference" in check(picture).stdout

    # These cancel. `reference` sums in f64, and so keeps the other channels.
    picture[0, [0, -1], 5, 5] = 1e9, -1e9
    result = check(picture)
    assert result.returncode == 1
    assert "output 'y' differs from reference" in result.stderr
    assert "the first node that differs is 'filter' (Conv)" in result.stderr


def test_the_trace_shows_kernels_inside_groups_on_each_stream(plait, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        model (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }
    """)
    model.graph.node[0].name = 'a "quoted" name'
    onnx.save(model, tmp_path / "model.onnx")
    options = ["--hint", "throughput", "--threads", "2", "--time", "0.01", "--profile", "--json"]
    command = [plait, "bench", "model.onnx", "-d", "cpu", *options, "--trace", "trace.json"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, timeout=120)

    (step,) = json.loads(result.stdout)["profile"]
    assert step["peak"] > step["flops"] / step["seconds"] > 0
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"stream 0", "stream 1"} < {e["args"]["name"] for e in events if e["ph"] == "M"}
    kernel, group = events[-2:] if events[-1]["ph"] == "X" else events[-3:-1]
    assert kernel["args"] == {"node": 'a "quoted" name', "device": "cpu"}
    assert group["name"] == f"group of {group['args']['requests']}"
    assert kernel["tid"] == group["tid"]
    assert group["ts"] < kernel["ts"] + kernel["dur"] <= group["ts"] + group["dur"]


def test_it_finds_a_node_that_differs_only_when_fused(plait, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        model (float[1, 2, 1] x) => (float[1, 1, 1] y)
            <float[1, 2, 1] w = {3, -1}, float scale = {0.1}> {
            sum = Conv(x, w)
            [scaling] scaled = Mul(sum, scale)
            y = Abs(scaled)
        }""")
    onnx.save(model, tmp_path / "model.onnx")
    # These cancel exactly, but not once the scale has been rounded into the weights.
    np.save(tmp_path / "x.npy", np.float32([[[2**30], [3 * 2**30]]]))
    command = [plait, "run", "model.onnx", "-d", "cpu", "--check", "-i", "x=x.npy"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "the first node that differs is 'scaling' (Mul)" in result.stderr
    assert "only when it is fused" in result.stderr
