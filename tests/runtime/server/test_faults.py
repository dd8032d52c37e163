"""Requests that never end or that crash, and loads that never end: only they may suffer."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import onnx
import pytest

import plait as package
from tests.runtime.server.serving import (
    Call,
    count_request,
    hold,
    infer,
    metric,
    tensor,
    wait_for_in_flight,
    wait_until,
)
from tests.support.server_process import PATIENCE, ServerProcess, cpu_seconds, save_model

# As in tests/runtime/server/faulty.cpp.
STALL, CRASH, DAWDLE = -1, -2, -3
TOO_LONG = "took over 0.6 s to finish a request (see --worker-timeout)"
ONE_STREAM = "--threads", 1, "--worker-timeout", 0.6


@pytest.fixture(autouse=True)
def plugin(plait, monkeypatch):
    monkeypatch.setenv("PLAIT_PLUGIN_PATH", str(plait.parents[1] / "tests/runtime/server/plugins"))


def save_faulty(path, attributes="", length=1):
    """y = 2 * x. The product makes it weave."""
    header = '<ir_version: 10, opset_import: ["" : 21, "test" : 1]>'
    faults = " ".join(f"x{i + 1} = test.Fault {attributes} (x{i})" for i in range(length))
    graph = f"""g (float[n, 1] x0) => (float[n, 2] y) <float[1, 2] w = {{2, 2}}> {{
        {faults}  y = MatMul(x{length}, w) }}"""
    onnx.save(onnx.parser.parse_model(header + graph), path)
    return path


@pytest.fixture
def faulty(tmp_path):
    return save_faulty(tmp_path / "faulty.onnx")


def send(server, x):
    return infer(server, "faulty", {"inputs": [tensor("x0", [1, 1], [x])]})


def send_in_order(server, values):
    calls = []
    for value in values:
        calls.append(send(server, value))
        wait_for_in_flight(server, len(calls))
    return calls


@contextmanager
def frozen_workers(server):
    """So that requests are in flight together."""
    pids = server.workers()
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    yield
    for pid in pids:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_endless_request_fails_alone_and_costs_no_worker(folder, workers):
    with ServerProcess(folder / "count", "--workers", workers, *ONE_STREAM) as server:
        endless = hold(server)
        calls = [infer(server, "count", count_request(n, priority=n % 3)) for n in range(6)]
        assert TOO_LONG in endless.error(503)
        assert [call.data() for call in calls] == [[n] for n in range(6)]
        assert metric(server, "plait_worker_restarts_total") == 0


@pytest.mark.parametrize("fault", [DAWDLE, pytest.param(STALL, marks=pytest.mark.slow)])
def test_an_endless_request_does_not_fail_those_woven_with_it(tmp_path, fault):
    model = save_faulty(tmp_path / "faulty.onnx", length=100)
    with ServerProcess(model, "--workers", 1, *ONE_STREAM) as server:
        # The others gather while the first has the stream.
        first, before, endless, after = send_in_order(server, [DAWDLE, 1, fault, 2])
        first.close()
        assert TOO_LONG in endless.error(503)
        assert [before.data(), after.data()] == [[2, 2], [4, 4]]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_kernel_that_never_returns_fails_only_its_request(faulty, workers):
    with ServerProcess(faulty, "--workers", workers, *ONE_STREAM) as server:
        stalled = send(server, STALL)
        server.wait_for("stalled")
        calls = [send(server, x) for x in range(6)]
        assert f"hung: it {TOO_LONG}" in stalled.error(503)
        assert [call.data() for call in calls] == [[2 * x, 2 * x] for x in range(6)]
        assert metric(server, "plait_worker_restarts_total") == 1


@pytest.mark.slow
def test_kernels_that_never_return_on_two_streams_fail_only_their_requests(faulty):
    with ServerProcess(faulty, "--workers", 1, "--streams", 2, "--worker-timeout", 0.6) as server:
        stalled = []
        for count in 1, 2:
            stalled.append(send(server, STALL))
            server.wait_for("stalled", count)
        assert send(server, 5).data() == [10, 10]
        assert all(TOO_LONG in call.error(503) for call in stalled)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_request_that_crashes_workers_fails_alone(faulty, workers):
    values = [0, CRASH, 2, 3, CRASH, 5, 6, 7]
    with ServerProcess(faulty, "--workers", workers, "--threads", 1) as server:
        with frozen_workers(server):
            calls = send_in_order(server, values)
        for x, call in zip(values, calls, strict=True):
            if x == CRASH:
                assert "was killed by signal 9" in call.error(503)
            else:
                assert call.data() == [2 * x, 2 * x]
        assert send(server, 8).data() == [16, 16]


def test_a_replacement_loads_a_model_once_it_can(faulty, tmp_path, monkeypatch):
    obstacle = tmp_path / "obstacle"
    monkeypatch.setenv("PLAIT_TEST_OBSTACLE", str(obstacle))
    with ServerProcess(faulty, "--workers", 1) as server:
        obstacle.touch()
        os.kill(server.workers()[0], signal.SIGKILL)
        assert "an obstacle" in send(server, 1).error(503)
        assert Call(server, "/v2/health/ready").result()[0] == 400
        assert "an obstacle" in Call(server, "/v2/models/faulty/ready").error(503)
        obstacle.unlink()
        wait_until(lambda: send(server, 1).result()[0] == 200)


# Less than the 10 s for which an exit otherwise waits for running work.
SOON = 8


@pytest.mark.parametrize("workers", [0, 1])
def test_sigterm_does_not_wait_for_a_kernel_that_never_returns(faulty, workers):
    with ServerProcess(faulty, "--workers", workers, "--drain-timeout", 0.1) as server:
        stalled = send(server, STALL)
        server.wait_for("stalled")
        assert server.stop(SOON) == 0
        assert "shut down" in stalled.error(503)


@pytest.mark.parametrize("workers", [0, 1])
def test_sigterm_does_not_wait_for_a_long_matmul(tmp_path, workers):
    # Integers have no tuned kernel, so this one node takes minutes.
    graph = """(int32[1] x, int64[2] size) => (y) {
        a = Expand(x, size)  t = Transpose(a)  p = MatMul(a, t)  y = ReduceMax(p) }"""
    model = save_model(tmp_path / "m.onnx", graph)
    options = "--workers", workers, "--threads", 1, "--drain-timeout", 0.1
    with ServerProcess(model, *options) as server:
        pid = (server.workers() or [server.pid])[0]
        before = cpu_seconds(pid)
        inputs = [tensor("x", [1], [1], "INT32"), tensor("size", [2], [6000, 6000], "INT64")]
        call = infer(server, "m", {"inputs": inputs})
        wait_until(lambda: cpu_seconds(pid) > before + 0.7)
        assert server.stop(SOON) == 0
        assert "shut down" in call.error(503)


@pytest.mark.parametrize("workers", [0, 1])
def test_sigterm_does_not_wait_for_a_model_that_is_being_compiled(faulty, workers):
    options = "--workers", workers, "--allow-load", "--drain-timeout", 0.1
    with ServerProcess(faulty, *options) as server:
        save_faulty(faulty, "<stalls = 1.0>")
        load = Call(server, "/v2/repository/models/faulty/load", b"")
        server.wait_for("stalled")
        assert server.stop(SOON) == 0
        assert "shut down" in load.error(503)


def test_python_closes_its_server_and_exits_beside_a_kernel_that_never_returns(faulty):
    program = f"""
import http.client, json, sys
from plait.server import Server

server = Server(sys.argv[1], http_port=0, grpc_port=0, drain_timeout=0.1)
connection = http.client.HTTPConnection("127.0.0.1", server.http_port)
request = {{"inputs": [{tensor("x0", [1, 1], [STALL])}]}}
connection.request("POST", "/v2/models/faulty/infer", json.dumps(request))
input()
server.close()
print(connection.getresponse().status)
sys.exit(7)
"""
    with subprocess.Popen(
        [sys.executable, "-c", program, faulty],
        env=os.environ | {"PYTHONPATH": str(Path(package.__file__).parents[1])},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert any("stalled" in line for line in process.stderr)
            assert process.communicate("\n", PATIENCE)[0] == "503\n"
            assert process.returncode == 7
        finally:
            process.kill()
