"""Models that travel to other processes."""

import copy
import inspect
import multiprocessing
import os
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import plait
from plait._recipe import Recipe
from tests.runtime.python import models
from tests.runtime.python.interpreter import run

X = np.arange(6, dtype=np.float32).reshape(2, 3)
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def travelled(value):
    return pickle.loads(pickle.dumps(value))


def assert_transposes(model):
    assert_array_equal(model.infer({"x": X})["y"], X.T)


def written(path, content):
    path.write_bytes(content)
    return path


@pytest.fixture
def file(tmp_path):
    return written(tmp_path / "model.onnx", models.transpose())


def test_a_file_is_pickled_by_name(tmp_path):
    path = written(tmp_path / "power.onnx", models.power())
    pickled = pickle.dumps(plait.Core().compile(path))
    assert len(pickled) < 1000 < path.stat().st_size
    models.assert_is_power(travelled(pickle.loads(pickled)).infer({"x": models.shift(7)}), 7)


def test_a_relative_path_outlasts_the_working_directory(file, monkeypatch):
    (folder := file.parent / "folder").mkdir()
    monkeypatch.chdir(folder)
    model = plait.Core().compile("../model.onnx")
    monkeypatch.chdir("/")
    folder.rmdir()
    assert_transposes(travelled(model))


def test_a_name_on_the_hub_stays_one():
    model = plait.Core().compile("hf:Xenova/all-MiniLM-L6-v2")
    assert b"hf:Xenova/all-MiniLM-L6-v2" in pickle.dumps(model)
    assert travelled(model).inputs == model.inputs


@pytest.mark.parametrize("kind", [bytes, bytearray, lambda content: memoryview(b"?" + content)[1:]])
def test_bytes_travel_as_they_were_compiled(kind):
    source = kind(models.transpose())
    model = plait.Core().compile(source)
    if isinstance(source, bytearray):
        source.clear()
    assert_transposes(travelled(model))


def test_every_option_travels(monkeypatch, tmp_path):
    options = {
        "device": "reference",
        "fallback": False,
        "hint": "throughput",
        "threads": 2,
        "streams": 1,
        "precision": "tf32",
        "dimensions": MappingProxyType({"n": (1, 2)}),
        "outputs": ["a"],
        "group_wait": 0.001,
        "cache_dir": str(tmp_path),
        "cache_dir_bytes": 1 << 20,
        "profile": True,
        "skip_padding": True,
        "disabled_passes": ["all"],
    }
    assert {"self", "model", *options} == set(inspect.signature(plait.Core.compile).parameters)
    model = travelled(plait.Core().compile(models.two_outputs(), **options))
    calls = spy_on_compile(monkeypatch)
    assert list(model.infer({"x": X, "s": 1.0})) == ["a"]
    assert calls == [options]


def spy_on_compile(monkeypatch, before=lambda: None):
    calls, real = [], Recipe.compile

    def spy(recipe, core):
        calls.append(recipe.options)
        before()
        return real(recipe, core)

    monkeypatch.setattr(Recipe, "compile", spy)
    return calls


def test_threads_share_one_compilation_and_a_fork_does_not_wait_for_it(file, monkeypatch):
    model, parent = travelled(plait.Core().compile(file)), os.getpid()
    entered, forked = threading.Event(), threading.Event()

    def hold_in_parent():
        if os.getpid() == parent:
            entered.set()
            forked.wait(20)

    calls = spy_on_compile(monkeypatch, hold_in_parent)
    with ThreadPoolExecutor(4) as threads:
        checks = threads.map(assert_transposes, [model] * 4)
        assert entered.wait(20)
        fork = multiprocessing.get_context("fork")
        child = fork.Process(target=assert_transposes, args=(model,), daemon=True)
        child.start()
        forked.set()
        child.join(20)
        assert child.exitcode == 0
        list(checks)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("change", "message", "code"),
    [
        (Path.unlink, "is gone", "not_found"),
        (lambda path: path.write_bytes(models.two_outputs()), "has changed", "invalid_model"),
        (lambda path: os.utime(path, (1, 1)), "has changed", "invalid_model"),
    ],
)
def test_a_file_that_is_not_the_same_is_named(file, change, message, code):
    model = plait.Core().compile(file)
    # In a pool, since an error while unpickling would lose the task there.
    with multiprocessing.get_context("fork").Pool(1) as pool:
        change(file)
        with pytest.raises(plait.Error, match=f"model.onnx', which {message}") as caught:
            pool.apply_async(model.infer, [{"x": X}]).get(20)
    assert caught.value.code == code
    assert travelled(model).submit({"x": X}).exception().code == code


def test_external_data_is_found_beside_a_link_and_checked(tmp_path):
    proto = models.parse("(float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    path = tmp_path / "model.onnx"
    onnx.save(proto, path, save_as_external_data=True, location="model.onnx_data", size_threshold=0)
    (tmp_path / "blobs").mkdir()
    path.symlink_to(path.rename(tmp_path / "blobs/0"))
    model = plait.Core().compile(path)
    assert_array_equal(travelled(model).infer({"x": X})["y"], 2 * X)
    os.utime(tmp_path / "model.onnx_data", (1, 1))
    with pytest.raises(plait.Error, match="onnx_data', which has changed"):
        travelled(model).infer({"x": X})


def save_sum(path, weights, location):
    proto = models.parse("(float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    path.parent.mkdir(exist_ok=True)
    onnx.save(
        proto, path, save_as_external_data=bool(location), location=location, size_threshold=0
    )
    return path.with_name(location or path.name)


@pytest.mark.parametrize("location", [None, "weights.bin"])
@pytest.mark.parametrize("replace", [shutil.copyfile, os.replace])
@pytest.mark.parametrize("is_pickled_first", [False, True])
@pytest.mark.parametrize("age", [0, 60])
def test_other_weights_of_the_same_size_and_date_are_refused(
    tmp_path, monkeypatch, location, replace, is_pickled_first, age
):
    path = tmp_path / "model.onnx"
    held, other = save_sum(path, X, location), save_sum(tmp_path / "b/model.onnx", -X, location)
    if age:
        # Files that are old when they are compiled have their checksum taken only when pickled.
        time.sleep(0.02)
        monkeypatch.setattr(time, "time_ns", lambda now=time.time_ns: now() + age * 10**9)
    session = plait.InferenceSession(path)
    if is_pickled_first:
        assert_array_equal(travelled(session).run(None, {"x": X})[0], 2 * X)
    before = held.stat()
    replace(other, held)
    os.utime(held, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert held.stat().st_size == before.st_size
    with pytest.raises(plait.Error, match="has changed") as caught:
        travelled(travelled(session)).run(None, {"x": X})
    assert caught.value.code == "invalid_model"


def test_cores_and_sessions_travel_and_copies_are_shared(file):
    model = travelled(plait.Core()).compile(file)
    assert copy.copy(model) is copy.deepcopy(model) is model
    assert_array_equal(travelled(plait.InferenceSession(file)).run(None, {"x": X})[0], X.T)


def check_power(model):
    models.assert_is_power(model.infer({"x": models.shift(9)}), 9)
    models.assert_is_power(model.submit({"x": models.shift(8)}).result(), 8)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_child_runs_the_model_of_a_busy_parent(tmp_path, method):
    model = plait.Core().compile(written(tmp_path / "power.onnx", models.power()), threads=2)
    check_power(model)
    futures = [model.submit({"x": models.shift(48)}) for _ in range(8)]
    context = multiprocessing.get_context(method)
    child = context.Process(target=check_power, args=(model,), daemon=True)
    child.start()
    for future in futures:
        models.assert_is_power(future.result(), 48)
    child.join(30)
    assert child.exitcode == 0


def test_on_opencl_a_forked_child_is_told_to_spawn():
    assert run("""
        import multiprocessing, pickle
        from tests.runtime.python.models import transpose

        def refused(attempt):
            try:
                attempt()
            except plait.Error as error:
                return "spawn" in str(error)

        def in_forked():
            global remote
            for attempt in (
                lambda: remote.infer(x),
                lambda: remote.submit(x).result(),
                lambda: pickle.loads(pickle.dumps(remote)).infer(x),
                lambda: core.compile(transpose(), device="opencl"),
            ):
                assert refused(attempt)
            del remote
            assert_is_power(model.infer({"x": shift(9)}), 9)

        core, x = plait.Core(), {"x": shift(3)}
        remote = core.compile(transpose(), device="opencl")
        in_child(in_forked)
        futures = [remote.submit(x) for _ in range(50)]
        in_child(in_forked)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results = [pool.apply_async(remote.infer, [x]).get(30), *(f.result() for f in futures)]
        print(all((outputs["y"] == x["x"].T).all() for outputs in results))
    """) == ["True"]
