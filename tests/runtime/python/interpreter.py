"""Runs scripts in interpreters of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import plait

ROOT = Path(__file__).resolve().parents[3]
PRELUDE = """
import os, signal, sys, threading, warnings
import plait
from tests.runtime.python.models import assert_is_power, endless, power, shift

warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
signal.signal(signal.SIGINT, signal.default_int_handler)
model = plait.Core().compile(power(), threads=2, streams=1)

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


def assert_imports_in(order):
    script = f"""
        import {order}
        from tests.runtime.python.models import assert_is_power, power, shift, transpose

        assert_is_power(plait.Core().compile(power()).infer(dict(x=shift(9))), 9)
        for runtime in (plait, onnxruntime):
            print(runtime.InferenceSession(transpose()).run(None, dict(x=[[1, 2]]))[0][1, 0])
    """
    assert run(script, prelude="") == ["2.0"] * 2
