"""Arrays on a GPU. They need a process that has the mock for CUDA from its start."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

import plait
from tests.runtime.python import models

X = np.arange(6, dtype=np.float32).reshape(2, 3)
on_the_mock = pytest.mark.skipif(os.environ.get("MOCK") != "cuda", reason="the first test runs it")


@pytest.mark.skipif("MOCK" in os.environ, reason="this is that process")
def test_the_others_pass_on_the_mock(request):
    mock = request.getfixturevalue("plait").parents[1] / "mocks/with"
    command = [mock, "cuda", sys.executable, "-m", "pytest", "-q", __file__]
    result = subprocess.run(command, capture_output=True, text=True)
    assert "5 passed" in result.stdout and result.returncode == 0, result.stdout + result.stderr


class Foreign:
    """Another library's tensor, which shows nothing but DLPack."""

    def __init__(self, array):
        self.array = array
        self.streams = []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


@on_the_mock
def test_inputs_and_outputs_stay_on_the_device_through_dlpack():
    core = plait.Core()
    model = core.compile(models.transpose(), device="cuda:1", fallback=False)
    x, room = Foreign(core.copy(X, "cuda:1")), Foreign(core.copy(np.ones(7, "f"), "cuda:1"))
    y = model.submit({"x": x}, out={"y": room}).result()["y"]
    assert (y.device, y.shape, y.dtype) == ("cuda:1", (3, 2), np.float32)
    assert y.__dlpack_device__() == (2, 1) and x.streams == [1]
    np.testing.assert_array_equal(core.copy(y, "cpu"), X.T, strict=True)
    np.testing.assert_array_equal(core.copy(room, "cpu"), [0, 3, 1, 4, 2, 5, 1])
    np.testing.assert_array_equal(model.infer({"x": y})["y"], X, strict=True)


@on_the_mock
def test_an_exported_array_lives_as_long_as_its_capsule():
    array = plait.Core().copy(X, "cuda")
    capsule, alive = array.__dlpack__(), weakref.ref(array)
    del array
    gc.collect()
    assert alive() is not None
    del capsule
    gc.collect()
    assert alive() is None


@on_the_mock
@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_wrong_uses_name_their_cause(device):
    core = plait.Core()
    model = core.compile(models.transpose(), device=device)
    x = core.copy(X, "cuda:0")
    with pytest.raises(plait.Error, match="has type int64, but the model takes float32"):
        model.infer({"x": core.copy(X.astype(np.int64), "cuda:0")})
    with pytest.raises(plait.Error, match="overlaps 'x'"):
        model.infer({"x": x}, out={"y": x})
    with pytest.raises(plait.Error, match="does not fit"):
        model.infer({"x": x}, out={"y": core.copy(X[0], "cuda:0")})
    with pytest.raises(TypeError, match="is on cuda:0"):
        np.asarray(x)
    with pytest.raises(plait.Error, match="cannot be copied"):
        core.copy(["text"], "cuda:0")


def test_opencl_arrays_are_for_plait_alone():
    if "MOCK" in os.environ:
        pytest.skip("it needs no mock")
    script = """if True:
        import plait
        array = plait.Core().copy([1, 2], "opencl")
        print(plait.Core().copy(array, "cpu"))
        array.__dlpack__()
    """
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.stdout == "[1 2]\n"
    assert "BufferError: other libraries cannot reach opencl:0" in result.stderr


@on_the_mock
def test_axes_that_select_a_variant_may_lie_on_the_device():
    graph = "(float[n, 3] x, int64[1] axes) => (y) { y = ReduceSum <keepdims = 0> (x, axes) }"
    core = plait.Core()
    model = core.compile(models.content(graph), device="cpu")
    assert model.infer({"x": X, "axes": core.copy(np.array([1]), "cuda")})["y"].tolist() == [3, 12]
