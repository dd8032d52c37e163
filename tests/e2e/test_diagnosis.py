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

    # Winograd's method spreads a NaN beyond the window, which `reference` does not.
    picture[0, 0, 5, 5] = np.nan
    result = check(picture)
    assert result.returncode == 1
    assert "output 'y' differs from reference" in result.stderr
    assert "the first node that differs is 'filter' (Conv)" in result.stderr
    assert check(picture, "--disable-pass", "winograd").returncode == 0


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
        model (float[1, 64, 8] x, float[1, 256, 8] k, float[1, 256, 8] v, float[256] mask)
            => (float[1, 64, 8] y) {
            q = Neg(x)
            keys = Transpose<perm=[0, 2, 1]>(k)
            scores = MatMul(q, keys)
            masked = Add(scores, mask)
            weights = Softmax(masked)
            [mix] mixed = MatMul(weights, v)
            y = Abs(mixed)
        }""")
    onnx.save(model, tmp_path / "model.onnx")
    k = np.ones((1, 256, 8), np.float32)
    v, mask = k.copy(), np.where(np.arange(256) < 8, 0, -np.inf).astype(np.float32)
    # The fused kernel skips the keys that the mask hides, and so never meets this.
    v[0, -1] = np.nan
    command = [plait, "run", "model.onnx", "-d", "cpu", "--check"]
    for name, array in {"x": k[:, :64], "k": k, "v": v, "mask": mask}.items():
        np.save(tmp_path / f"{name}.npy", array)
        command += ["-i", f"{name}={name}.npy"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "the first node that differs is 'mix' (MatMul)" in result.stderr
    assert "only when it is fused" in result.stderr
