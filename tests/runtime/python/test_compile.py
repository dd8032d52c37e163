import contextlib
import json
import pickle
import time
from pathlib import Path

import numpy as np
import pytest

import plait
from tests.runtime.python import models

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("form", ["path", "str", "bytes", "bytearray"])
def test_a_model_is_described_and_answers_in_its_own_order(form, tmp_path):
    path = tmp_path / "modèle.onnx"
    path.write_bytes(content := models.two_outputs())
    source = {"path": path, "str": str(path), "bytes": content, "bytearray": bytearray(content)}
    model = plait.Core().compile(source[form], device="cpu", threads=2, streams=1, precision="f32")

    f32 = np.dtype(np.float32)
    assert model.inputs == [plait.TensorInfo("x", f32, ("n", 3)), plait.TensorInfo("s", f32, ())]
    assert model.outputs == [plait.TensorInfo(name, f32, ("n", 3)) for name in "za"]
    outputs = model.infer({"s": 2, "x": X})
    assert list(outputs) == ["z", "a"]
    np.testing.assert_array_equal(list(outputs.values()), [X * 2, X + 2])


def test_the_bytes_are_not_used_after_compiling():
    model = models.parse("(float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { y = Mul(x, w) }")
    model.graph.initializer[0].ClearField("float_data")
    model.graph.initializer[0].raw_data = X[1].tobytes()
    content = bytearray(model.SerializeToString())
    compiled = plait.Core().compile(content)
    content[:] = bytes(len(content))
    np.testing.assert_array_equal(compiled.infer({"x": X[0]})["y"], X[0] * X[1])


def test_a_model_reports_its_steps_and_their_costs():
    compiled = plait.Core().compile(models.two_outputs(), device="cpu", streams=2, profile=True)
    model = pickle.loads(pickle.dumps(compiled))
    for priority in range(3):
        model.infer({"s": 2, "x": X}, priority=priority)
    assert model.streams == 2
    assert {(step.device, step.calls) for step in model.profile()} == {("cpu", 3)}
    assert "cpu" in model.describe()
    assert sum(event["ph"] == "X" for event in json.loads(model.trace())["traceEvents"]) >= 3
    assert plait.Core().compile(models.two_outputs()).profile() == []


def test_a_lone_request_waits_group_wait_seconds_for_company():
    text = "(float[n, 3] x) => (float[n, 1] y) <float[3, 1] w = {1, 2, 3}> { y = MatMul(x, w) }"
    content = models.parse(text).SerializeToString()
    model = plait.Core().compile(content, device="cpu", hint="throughput", group_wait=0.2)
    start = time.monotonic()
    model.submit({"x": X}).result()
    assert 0.2 <= time.monotonic() - start < 20


def test_the_description_says_what_share_weaves_and_what_stops_the_rest():
    text = """(float[n, 3] x, float[3, 3] v) => (y, z)
        <float[3, 1] w = {1, 2, 3}> { y = MatMul(x, w)  z = MatMul(x, v) }"""
    content = models.parse(text).SerializeToString()
    description = plait.Core().compile(content, device="cpu", hint="throughput").describe()
    assert "About 25% of the multiply-adds are row-wise; each request runs alone" in description
    assert "per request: its kernel promises no independent rows" in description


def name_of(task):
    with contextlib.suppress(OSError):
        return (task / "comm").read_text().strip()


def test_an_idle_models_threads_stop_running():
    text = "(float[n, n] x) => (y) { y = MatMul(x, x) }"
    model = plait.Core().compile(models.parse(text).SerializeToString(), device="cpu", threads=2)
    model.submit({"x": np.ones((300, 300), np.float32)}).result()
    own = [task for task in Path("/proc/self/task").iterdir() if name_of(task) == "plait-pool"]
    assert own

    def counts():
        """Of each thread's clock ticks, and of the times that it was woken."""
        time.sleep(0.2)
        ticks = [(thread / "stat").read_text().rsplit(")")[-1].split()[11:13] for thread in own]
        return ticks, [(thread / "status").read_text().split("voluntary")[1:] for thread in own]

    def is_still():
        # A thread that an earlier test has left may end meanwhile.
        own[:] = filter(name_of, own)
        with contextlib.suppress(OSError):
            return counts() == counts()

    assert any(is_still() for _ in range(10))


def test_the_package_shows_only_what_it_lists():
    shown = {name for name in vars(plait) if not name.startswith("_")}
    assert shown - {"backend", "onnxruntime", "ray", "server"} == set(plait.__all__)
    assert {getattr(plait, name).__module__ for name in plait.__all__} == {"plait"}


def test_the_devices_are_listed():
    available = {device.name for device in plait.Core().devices() if device.available}
    assert available >= {"cpu", "reference"}


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ({"model": "absent.onnx"}, "not_found", "absent.onnx"),
        ({"model": "absent\udcff.onnx"}, "not_found", "absent"),
        ({"model": "a\0b"}, "invalid_argument", "null character"),
        ({"model": b""}, "invalid_model", "empty"),
        ({"model": models.transpose()[:-9]}, "invalid_model", "cannot load the model"),
        ({"model": 3}, "invalid_argument", "not int"),
        ({"device": "abacus"}, "not_found", "'abacus'.*cpu"),
        ({"device": None}, "invalid_argument", "device is None"),
        ({"hint": "fast"}, "invalid_argument", "'fast'.*'throughput'"),
        ({"threads": -1}, "invalid_argument", "threads is -1"),
        ({"streams": "2"}, "invalid_argument", "streams is '2'"),
        ({"group_wait": -1}, "invalid_argument", "group_wait is -1"),
        ({"group_wait": float("nan")}, "invalid_argument", "group_wait is nan"),
        ({"fallback": "false"}, "invalid_argument", "fallback is 'false'"),
        ({"disabled_passes": "all"}, "invalid_argument", "a list of names"),
        ({"disabled_passes": ["polish"]}, "invalid_argument", "polish"),
        ({"precision": "int8"}, "invalid_argument", "'int8'.*bf16"),
    ],
)
def test_a_refusal_has_its_code_and_cause_and_crosses_processes(arguments, code, message):
    with pytest.raises(plait.Error, match=message) as caught:
        plait.Core().compile(**{"model": models.transpose(), **arguments})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.code, str(copy)) == (plait.Error, code, str(caught.value))
