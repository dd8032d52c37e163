"""Signals, exits, forks and imports, each in an interpreter of its own."""

import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import plait

ROOT = Path(__file__).resolve().parents[2]
PRELUDE = """
import os, signal, sys, threading, warnings
import plait
from tests.python.models import assert_is_power, endless, power, shift

warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
signal.signal(signal.SIGINT, signal.default_int_handler)
model = plait.Core().compile(power(), threads=2)

def press_ctrl_c_soon():
    # Under a held GIL this timer would never fire.
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    timer.daemon = True
    timer.start()

def in_child(check):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        try:
            check()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
"""


def run(script, status=0, prelude=PRELUDE):
    path = os.pathsep.join([str(Path(plait.__file__).parents[1]), str(ROOT)])
    result = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(script)],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=40,
    )
    assert result.returncode == status, result.stderr
    assert status != 0 or result.stderr == ""
    return result.stdout.split()


def test_ctrl_c_interrupts_a_wait_and_frees_the_stream():
    assert (
        run("""
        for wait in (model.infer, lambda x: model.submit(x).result()):
            inputs = endless()
            try:
                press_ctrl_c_soon()
                wait(inputs)
            except KeyboardInterrupt:
                print("interrupted")
            assert_is_power(model.infer({"x": shift(9)}), 9)
    """)
        == ["interrupted"] * 2
    )


def test_an_exit_by_ctrl_c_cancels():
    script = """
        for _ in range(3):
            model.submit(endless()).add_done_callback(lambda future: print(future.cancelled()))
        raise KeyboardInterrupt
    """
    assert run(script, status=-signal.SIGINT) == ["True"] * 3


def test_an_exit_finishes_requests_and_ends_a_chain_of_callbacks():
    lines = run("""
        def again(future):
            assert_is_power(future.result(), 64)
            try:
                model.submit({"x": shift(64)}).add_done_callback(again)
            except plait.Error as error:
                print(error.code)

        for _ in range(4):
            model.submit({"x": shift(64)}).add_done_callback(again)
    """)
    assert lines == ["cancelled"] * 4


def test_an_exit_survives_daemon_threads_inside_plait():
    script = """
        def repeat(work, started):
            while True:
                work()
                started.release()

        started, content = threading.Semaphore(0), power()
        for work in (
            lambda: model.infer({"x": shift(2)}),
            lambda: model.infer({"x": shift(64)}),
            lambda: plait.Core().compile(content),
        ):
            threading.Thread(target=repeat, args=(work, started), daemon=True).start()
        for _ in range(10):
            started.acquire()
        sys.exit(7)
    """
    assert run(script, status=7) == []


def test_a_fork_cancels_in_the_child_and_goes_on_in_the_parent():
    assert run("""
        def check():
            assert all(future.done() for future in futures)
            assert futures[-1].cancelled()
            assert_is_power(model.submit({"x": shift(8)}).result(), 8)
            assert_is_power(model.infer({"x": shift(9)}), 9)

        # No other Python thread runs, and so no future is settled, before the fork.
        sys.setswitchinterval(100)
        model.submit({"x": shift(2)}).result()
        x = shift(32)
        futures = [model.submit({"x": x}) for _ in range(8)]
        in_child(check)
        for future in futures:
            assert_is_power(future.result(), 32)
        print("done")
    """) == ["done"]


def test_forks_beside_busy_threads_and_from_a_callback():
    assert run("""
        def check():
            assert_is_power(model.submit({"x": shift(8)}).result(), 8)
            assert_is_power(plait.Core().compile(content).infer({"x": shift(9)}), 9)

        def repeat(work):
            while not stop.is_set():
                work()

        def fork_and_stop(future):
            in_child(check)
            stop.set()

        stop, content = threading.Event(), power()
        for work in (
            lambda: model.infer({"x": shift(16)}),
            lambda: plait.Core().compile(content).submit({"x": shift(16)}).result(),
        ):
            threading.Thread(target=repeat, args=(work,)).start()
        for _ in range(5):
            in_child(check)
        blocker = model.submit(endless())
        model.submit({"x": shift(2)}).add_done_callback(fork_and_stop)
        blocker.cancel()
        stop.wait()
        print("done")
    """) == ["done"]


@pytest.mark.parametrize(
    "order",
    [
        "plait, onnxruntime, onnx",
        "onnx, onnxruntime, plait",
        pytest.param("plait, torch, onnx, onnxruntime", marks=pytest.mark.slow),
        pytest.param("torch, onnxruntime, plait, onnx", marks=pytest.mark.slow),
    ],
)
def test_it_imports_beside_its_peers(order):
    if "torch" in order:
        pytest.importorskip("torch")
    script = f"""
        import {order}
        from tests.python.models import assert_is_power, power, shift, transpose

        assert_is_power(plait.Core().compile(power()).infer(dict(x=shift(9))), 9)
        for runtime in (plait, onnxruntime):
            print(runtime.InferenceSession(transpose()).run(None, dict(x=[[1, 2]]))[0][1, 0])
    """
    assert run(script, prelude="") == ["2.0"] * 2
