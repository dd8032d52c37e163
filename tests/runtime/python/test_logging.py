"""Warnings go to the logger "plait", from whichever thread they come."""

import functools
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import plait
from tests.runtime.python import interpreter
from tests.runtime.python.models import power

WARNER = """
import ctypes, functools, logging
logging.basicConfig(stream=sys.stdout, format="%(name)s:%(message)s")
sys.stdout.reconfigure(line_buffering=True)
plait.Core().devices()
# It keeps the GIL while the plugin's thread warns.
library = ctypes.PyDLL(os.environ["PLAIT_PLUGIN_PATH"] + "/libplait_warner.so")
warn = functools.partial(library.plait_plugin, None)
"""
WARNING = "plait:100%s"


@pytest.fixture
def with_warner(monkeypatch):
    build = Path(plait.__file__).parents[2]
    monkeypatch.setenv("PLAIT_PLUGIN_PATH", str(build / "tests/plugins/abi/warner"))
    return functools.partial(interpreter.run, prelude=interpreter.PRELUDE + WARNER)


def test_a_compile_logs_before_it_returns_on_any_thread(caplog, tmp_path):
    def compile_uncached():
        plait.Core().compile(power(), cache_dir=tmp_path, cache_dir_bytes=10)
        return caplog.records

    with ThreadPoolExecutor() as pool:
        [record] = pool.submit(compile_uncached).result()
    assert (record.name, record.levelno) == ("plait", logging.WARNING)
    assert record.getMessage().startswith(f"the model is not cached in '{tmp_path}'")


def test_without_a_handler_it_is_printed(tmp_path):
    script = f"""
        sys.stderr = sys.stdout
        plait.Core().compile(power(), cache_dir="{tmp_path}", cache_dir_bytes=10)
    """
    assert interpreter.run(script)[:6] == ["warning:", "the", "model", "is", "not", "cached"]


def test_a_plugins_thread_warns_without_waiting_for_the_gil(with_warner):
    script = """
        import time
        warn()
        time.sleep(0)
        print("later")
    """
    assert with_warner(script) == [WARNING, "later"]


def test_a_child_logs_its_own_warnings_and_not_its_parents(with_warner):
    script = """
        def warn_and_fork():
            warn()
            in_child(plait._native.log_warnings)

        # The main thread, which would log the warning, sleeps until after the fork.
        thread = threading.Timer(0.05, warn_and_fork)
        thread.start()
        thread.join()
        in_child(lambda: (warn(), plait.Core().compile(power())))
    """
    assert with_warner(script) == [WARNING] * 2


def test_a_warning_during_the_exit_is_not_lost(with_warner):
    script = """
        import atexit

        class Late:
            def __del__(self, warn=warn, dup2=os.dup2):
                dup2(1, 2)
                warn()

        atexit.register(warn)
        late = Late()
    """
    assert with_warner(script) == [WARNING, "warning:", "100%s"]
