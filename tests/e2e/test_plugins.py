"""Plugins written with the public SDK: the template, and those in tests/plugins/template."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import models

ROOT = Path(__file__).resolve().parents[2]
X = np.array([[3, 4], [5, 12], [0, 0]], np.float32)


@pytest.fixture(autouse=True)
def folder(plait, monkeypatch):
    path = plait.parents[1] / "tests/plugins/template/plugins"
    monkeypatch.setenv("PLAIT_PLUGIN_PATH", str(path))
    return path


@pytest.fixture
def model(cli):
    def save(graph):
        header = '<ir_version: 8, opset_import: ["" : 18, "com.example" : 1, "test" : 1]>'
        onnx.save(onnx.parser.parse_model(header + graph), cli.folder / "model.onnx")
        return "model.onnx"

    return save


@pytest.fixture
def normalize(model):
    return model("""g (float[n, 2] x) => (float[n, 2] y, float[n, 1] z) {
        negated = Neg(x)
        [norm] unit, length = com.example.Normalize<epsilon = 1.0>(negated)
        y = Neg(unit)
        z = Sqrt(length) }""")


def conforms(cli, device, *options):
    """How many cases pass."""
    last = cli("conform", "-d", device, *options).stdout.splitlines()[-1]
    return int(re.fullmatch(rf"{device}: (\d+) passed, \d+ declined, 0 wrong", last)[1])


def test_the_template_conforms(cli):
    assert conforms(cli, "example") > 0


def test_the_template_runs_every_product_of_minilm(cli):
    ids = np.array([[101, 7592, 2088, 102], [101, 2088, 102, 0]])
    inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}
    (found,) = cli.infer(models.minilm(), inputs, "-d", "example").values()
    (expected,) = onnxruntime.InferenceSession(models.minilm()).run(None, inputs)
    assert_allclose(found, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
    # Six layers, each with six products by weights and two in attention.
    assert "example runs 48 of" in cli("inspect", models.minilm(), "-d", "example").stdout


def test_several_plugins_and_devices_coexist(cli, model):
    listed = {device["name"]: device for device in json.loads(cli("devices", "--json").stdout)}
    assert listed["example"]["available"]
    assert listed["probe"]["available"]
    assert "example_operator" not in listed
    path = model("""g (float[n, 2] x) => (float[3] y)
        <int64[1] flat = {-1}, int64[1] start = {-3}, int64[1] end = {1000}> {
        list = Reshape(x, flat)
        y = Slice(list, start, end) }""")
    found = cli.infer(path, {"x": X + 1}, "-d", "probe", "--no-fallback")
    assert_array_equal(found["y"], [13, 1, 1])
    assert "unavailable: its cable is out" in cli.error("run", path, "-d", "probe:1")


@pytest.mark.parametrize("device", ["cpu", "reference", "opencl"])
def test_an_operator_with_two_outputs_runs_between_a_devices_nodes(cli, normalize, device):
    found = cli.infer(normalize, {"x": X}, "-d", device, "--no-fallback")
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    assert_allclose(found["y"], X / (lengths + 1), rtol=1e-6)
    assert_allclose(found["z"], np.sqrt(lengths), rtol=1e-6)


def test_an_operator_takes_empty_tensors(cli, normalize):
    assert cli.infer(normalize, {"x": X[:0]}, "-d", "cpu")["z"].shape == (0, 1)


def test_an_operator_runs_in_a_loop_on_a_size_that_elements_decide(cli, model):
    path = model("""g (float[n, 2] x, bool[n] keep, int64 count) => (float[m, 2] y) {
        kept = Compress<axis = 0>(x, keep)
        y = Loop(count, , kept) <body = b (int64 i, bool go, float[m, 2] v)
                                          => (bool on, float[m, 2] w) {
            on = Identity(go)
            w = com.example.Normalize<epsilon = 1.0>(v) }> }""")
    inputs = {"x": X, "keep": np.array([True, True, False]), "count": np.array(2)}
    expected = X[:2]
    for _ in range(2):
        expected = expected / (np.linalg.norm(expected, axis=1, keepdims=True) + 1)
    assert_allclose(cli.infer(path, inputs, "-d", "cpu")["y"], expected, rtol=1e-6)


def test_an_operator_gets_every_kind_of_attribute(cli, model):
    floats = [index / 4 for index in range(12)]
    path = model(f"""g () => (double[m] y, double[k] z) {{
        y = test.Settings<floats = {floats}, ints = [7, -8], strings = ["9", "10"],
                          int = 11, float = 1.5, string = "13">()
        z = test.Settings<floats = [1.0], ints = [2], strings = ["3"]>() }}""")
    found = cli.infer(path, {}, "-d", "cpu")
    assert list(found["y"]) == [*floats, 7, -8, 9, 10, 11, 1.5, 13]
    assert list(found["z"]) == [1, 2, 3, -1, -2, -3]


def test_sizes_are_computed_and_checked_for_each_request(cli, model):
    path = model("g (float[n] x) => (double[7] y) { [sizes] y = test.Sizes(x) }")
    for n in (3, 100):
        found = cli.infer(path, {"x": np.zeros(n, np.float32)}, "-d", "cpu")["y"]
        assert list(found) == [n + 2, 1 - n, n * n, -n // 2, min(n, 4), max(n, 4), -7 // 2]
    error = cli.error("run", path, "-d", "cpu", *cli.inputs(x=np.zeros(101, np.float32)))
    assert "node 'sizes' (test.Sizes): a size is 101, and must be at most 100" in error


def test_inputs_keep_their_positions_when_left_out_or_packed(cli, model):
    path = model("""g (float[n, v] a, float[m, w] b) => (float[k, v] y) <float scale = {2}> {
        [stack] y = test.Stack(a, , b, scale) }""")
    found = cli.infer(path, {"a": X, "b": X[:1]}, "-d", "cpu", "--threads", 2)
    assert_array_equal(found["y"], 2 * np.concatenate([X, X[:1]]))
    error = cli.error("run", path, "-d", "cpu", *cli.inputs(a=X, b=X.T))
    assert f"node 'stack' (test.Stack): sizes {X.shape[1]} and {len(X)} must be equal" in error


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ('fault = "infer"', "the shape function gave up"),
        ('fault = "type"', "output 0 the element type 99"),
        ('fault = "negative"', "-1"),
        ('fault = "overflow"', "overflow"),
        ('fault = "lower"', "unknown exception"),
        ('fault = "rows"', "row_axes is 2, but the output has 1 axes"),
        ('fault = "packed"', "packed input 0, which is not a constant"),
        ('fault = "run"', "the kernel gave up"),
        ("fault = 1", "attribute 'fault' must hold strings"),
        ("other = 1", "attribute 'fault' is missing"),
        ("fault = float[1] {1}", "neither numbers nor strings"),
    ],
)
def test_a_failing_operator_is_named_with_the_cause(cli, model, attributes, cause):
    path = model(f"g (float[n] x) => (float[n] y) {{ [bad] y = test.Faulty<{attributes}>(x) }}")
    error = cli.error("run", path, "-d", "cpu", "--threads", 2, *cli.inputs(x=X[0]))
    assert "node 'bad'" in error
    assert cause in error


def test_an_operator_can_be_written_in_c(cli, model):
    path = model("g (float[n] x) => (float[n] y) { y = test.Double(x) }")
    assert list(cli.infer(path, {"x": X[0]}, "-d", "cpu")["y"]) == [6, 8]
    path = model("g (float[n] x) => (float[n] y) { y = test.Forgetful(x) }")
    assert "(test.Forgetful): the plugin gave no kernel" in cli.error("inspect", path, "-d", "cpu")


def test_too_much_scratch_memory_fails_the_request(cli, model):
    path = model('g (float[n] x) => (float[n] y) { y = test.Faulty<fault = "run">(x) }')
    assert "out of memory" in cli.error("run", path, "-d", "cpu", *cli.inputs(x=-X[0]))


def test_a_node_with_more_outputs_than_the_operator_is_refused(cli, model):
    path = model("g (float[n] x) => (float[n] c) { a, b, c = com.example.Normalize(x) }")
    assert "it has 3 outputs, but the operator gives 2" in cli.error("inspect", path, "-d", "cpu")


def test_two_plugins_with_one_operator_are_both_named(cli, normalize, folder, monkeypatch):
    shutil.copy(folder / "libplait_example_operator.so", cli.folder / "libplait_twin.so")
    monkeypatch.setenv("PLAIT_PLUGIN_PATH", f"{folder}:{cli.folder}")
    error = cli.error("inspect", normalize, "-d", "cpu")
    assert re.search(r"Normalize is defined more than once.*example_operator.so.*twin.so", error)


def test_a_missing_operator_tells_of_a_plugin_that_did_not_load(cli, normalize, monkeypatch):
    (cli.folder / "libplait_mine.so").write_text("no library")
    monkeypatch.setenv("PLAIT_PLUGIN_PATH", str(cli.folder))
    error = cli.error("inspect", normalize, "-d", "cpu")
    assert re.search(r"not supported:\s+com.example.Normalize.*\s+.cannot load .*mine.so", error)


def test_a_mistyped_operator_or_folder_can_be_told_from_the_error(cli, model, folder, monkeypatch):
    path = model("g (float[n] x) => (float[n] y) { y = com.example.Normalise(x) }")
    monkeypatch.setenv("PLAIT_PLUGIN_PATH", f"{folder}:/no/such")
    error = cli.error("inspect", path, "-d", "cpu")
    assert "example_operator.so adds com.example.Normalize" in error
    assert "/no/such does not exist" in error
    assert "/no/such does not exist" in cli.error("conform", "-d", "mine")


def test_looking_for_operators_starts_no_driver(cli, normalize, model, monkeypatch):
    def loaded(*arguments):
        return set(re.findall(r"calling init: \S*/lib(\w+)", cli(*arguments).stderr))

    monkeypatch.setenv("LD_DEBUG", "files")
    assert "pocl" in loaded("devices")
    with_operator = loaded("inspect", normalize, "-d", "cpu")
    assert "plait_opencl" in with_operator
    assert "pocl" not in with_operator
    plain = loaded("inspect", model("g (float[n] x) => (float[n] y) { y = Neg(x) }"), "-d", "cpu")
    assert {name for name in plain if name.startswith("plait_")} <= {"plait_cpu", "plait_reference"}


def test_the_reference_lists_each_operator_that_a_device_can_see():
    table = (ROOT / "graph/ir/op.cpp").read_text().split('"result"')[1]
    names = set(re.findall(r'{Op::\w+, "(\w+)"', table))
    cells = re.findall(r"^\| (`[^|]*) \|", (ROOT / "docs/ir.md").read_text(), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == names


def tutorial():
    """The C++ of each section."""
    pages = "".join(
        (ROOT / "docs" / name).read_text() for name in ("guides/plugin.md", "plugins.md")
    )
    sections = re.split(r"^#+ ", pages, flags=re.MULTILINE)
    return {
        section.split("\n")[0]: re.findall(r"```cpp\n(.*?)```", section, re.DOTALL)
        for section in sections
    }


def test_the_tutorials_operator_gives_what_it_says(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)[1])
    cli("run", "normalize.onnx", "-i", "x=x.npy", "-o", "out")
    assert_allclose(np.load("out/y.npy"), [[0.6, 0.8]], rtol=1e-6)


def test_the_tutorial_quotes_the_template():
    template = "".join(file.read_text() for file in (ROOT / "plugins/template").glob("*.cpp"))
    sections = tutorial()
    del sections["3. Add a kernel"]
    blocks = [block for section in sections.values() for block in section]
    assert blocks
    for block in blocks:
        assert "".join(block.split()) in "".join(template.split())


def test_the_kernel_that_the_tutorial_adds_conforms(cli, monkeypatch):
    kernel, decline, lower = tutorial()["3. Add a kernel"]
    source = (ROOT / "plugins/template/device.cpp").read_text()
    source = re.sub(r"std::string decline.*\n", lambda line: kernel + line[0] + decline, source)
    source = re.sub(r"sdk::Step lower.*\n", lambda line: line[0] + lower, source)
    (cli.folder / "device.cpp").write_text(source)
    build = [os.environ.get("CXX", "c++"), "-std=c++20", "-O1", "-shared", "-fPIC", "device.cpp"]
    include = ROOT / "plugins/sdk/include"
    subprocess.run([*build, "-I", include, "-o", "libplait_example.so"], cwd=cli.folder, check=True)
    monkeypatch.setenv("PLAIT_PLUGIN_PATH", str(cli.folder))
    assert conforms(cli, "example", "--filter", "softmax") > 0
