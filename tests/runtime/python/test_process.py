"""Signals, exits, forks and imports, each in an interpreter of its own."""

import signal

import pytest

from tests.runtime.python.interpreter import assert_imports_in, run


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


COUNTER = """
        import time
        from tests.runtime.python.models import content
        from tests.runtime.server.serving import COUNT, FOR_EVER

        counter = plait.Core().compile(content(COUNT), streams=1)
        for_ever = {"n": FOR_EVER, "x": [0]}
"""


@pytest.mark.parametrize(
    "start",
    [
        "[counter.submit(for_ever) for _ in range(3)]",
        "threading.Thread(target=counter.infer, args=[for_ever], daemon=True).start()",
        "model.submit({'x': shift(64)}).add_done_callback(lambda _: counter.infer(for_ever))",
        "counter.submit(for_ever).add_done_callback(lambda _: counter.infer(for_ever))",
        "a, b = map(counter.submit, [for_ever] * 2); a.add_done_callback(lambda _: b.exception())",
    ],
)
def test_an_uncaught_exception_ends_python_beside_an_endless_request(start):
    script = f"""
        {start}
        model.infer(dict(x=shift(2)))
        time.sleep(0.1)
        print("raising")
        raise ValueError
    """
    assert run(COUNTER + script, status=1) == ["raising"]


def test_an_exception_that_a_prompt_has_handled_cancels_nothing_at_the_exit():
    script = """
        import code

        console = code.InteractiveInterpreter()
        console.write = lambda _: None
        console.runsource("1 / 0")
        future = counter.submit({"n": 300_000, "x": [0]})
        future.add_done_callback(lambda _: print(future.result()["y"][0]))
    """
    assert run(COUNTER + script) == ["300000.0"]


@pytest.mark.parametrize("fork", ["os.fork()", "subprocess.run(['true'], preexec_fn=os.setsid)"])
def test_ctrl_c_calls_off_a_fork_that_waits_and_loses_no_request(fork):
    script = """
        import subprocess

        running, queued = counter.submit(for_ever), counter.submit({"n": 3, "x": [0]})
        time.sleep(0.1)
        try:
            press_ctrl_c_soon()
            FORK
        except KeyboardInterrupt:
            print("interrupted", running.done())
        # Other threads run while a fork waits.
        threading.Timer(0.1, running.cancel).start()
        in_child(lambda: assert_is_power(model.infer({"x": shift(9)}), 9))
        print(queued.result()["y"][0])
    """
    assert run(COUNTER + script.replace("FORK", fork)) == ["interrupted", "False", "3.0"]


def test_requests_go_on_after_a_fork_that_another_hook_forbids():
    assert run("""
        sys.addaudithook(lambda event, _: event == "os.fork" and 1 / 0)
        try:
            os.fork()
        except ZeroDivisionError:
            assert_is_power(plait.Core().compile(power()).infer({"x": shift(9)}), 9)
            print("done")
    """) == ["done"]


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


def test_a_forked_child_shares_the_weights():
    assert run("""
        import numpy as np, onnx, re
        from tests.runtime.python.models import parse

        def check():
            assert (wide.infer({"x": x})["y"] == 4096).all()
            with open("/proc/self/smaps_rollup") as memory:
                own = 1024 * int(re.search(r"Private_Dirty: +([0-9]+)", memory.read())[1])
            assert own < weights.nbytes / 4

        x, weights = np.ones((1, 4096), np.float32), np.ones((4096, 4096), np.float32)
        proto = parse("(float[n, 4096] x) => (float[n, 4096] y) { y = MatMul(x, w) }")
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        wide = plait.Core().compile(proto.SerializeToString(), device="cpu", threads=2)
        in_child(check)
        print("done")
    """) == ["done"]


def test_200_forks_under_load():
    assert run("""
        def check():
            assert_is_power(model.infer({"x": shift(3)}), 3)
            assert_is_power(woven.submit({"x": shift(4)}).result(), 4)

        def load(target):
            while not stop.is_set():
                for size, future in [(n, target.submit({"x": shift(n)})) for n in (2, 9, 16)]:
                    assert_is_power(future.result(), size)
                assert_is_power(target.infer({"x": shift(5)}), 5)

        stop = threading.Event()
        woven = plait.Core().compile(power(), hint="throughput", threads=2)
        # NumPy imports its tests on first use, under a lock that a child would find held.
        check()
        threads = [threading.Thread(target=load, args=(m,), daemon=True) for m in (model, woven)]
        for thread in threads:
            thread.start()
        for count in range(1, 201):
            in_child(check)
        stop.set()
        for thread in threads:
            thread.join()
        print(count)
    """) == ["200"]


@pytest.mark.parametrize("order", ["plait, onnxruntime, onnx", "onnx, onnxruntime, plait"])
def test_it_imports_beside_its_peers(order):
    assert_imports_in(order)


@pytest.mark.slow
def test_a_gpu_stops_between_the_steps_of_a_cancelled_request():
    # The whole of the first request would outlast the interpreter's time limit.
    assert run("""
        import time
        import numpy as np
        from tests.runtime.python.models import parse

        products = " ".join(f"x{i + 1} = MatMul(x{i}, x0)" for i in range(900))
        chain = parse(f"(float[n, n] x0) => (x900) {{ {products} }}").SerializeToString()
        model = plait.Core().compile(chain, device="opencl")
        long = model.submit({"x0": np.zeros((2048, 2048), np.float32)})
        time.sleep(0.3)
        long.cancel()
        print(model.infer({"x0": -np.ones((1, 1), np.float32)})["x900"].item())
    """) == ["-1.0"]
