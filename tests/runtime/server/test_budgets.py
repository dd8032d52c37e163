"""What clients and stalled workers can make the server hold."""

import os
import signal
import threading
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from tests.runtime.server.serving import (
    COUNT,
    connect,
    infer,
    metric,
    tensor,
    wait_for_in_flight,
    wait_until,
)
from tests.support.server_process import PATIENCE, ServerProcess, save_model
from tests.support.wire import CHANNEL_OPTIONS, SERVICE, BinaryHttp, Grpc

# With --max-request-size 1, sixteen such inputs fit in the budget and seventeen do not.
FLOATS = 250_000


@pytest.fixture
def stalled(plait, tmp_path):
    """A server whose worker has stopped, and a function that sends it a request over gRPC."""
    model = save_model(tmp_path / "count.onnx", COUNT.replace("[1]", "[k]"))
    with (
        ServerProcess(model, "--max-request-size", 1, "--workers", 1) as server,
        grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel,
    ):

        def send(floats, name="", priority=0):
            inputs = {"n": np.array(1), "x": np.zeros(floats, np.float32)}
            request = service_pb2.ModelInferRequest.FromString(Grpc.encode("count", inputs))
            request.id = name
            request.parameters["priority"].uint64_param = priority
            return channel.unary_unary(SERVICE + "ModelInfer").future(request.SerializeToString())

        os.kill(server.workers()[0], signal.SIGSTOP)
        yield server, send
        os.kill(server.workers()[0], signal.SIGCONT)


def refusal(call):
    assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    return call.details()


def test_ids_count_and_an_urgent_request_displaces_for_memory(stalled):
    server, send = stalled
    calls = []
    for count in range(1, 17):
        calls.append(send(1, "a" * 4 * FLOATS))
        wait_for_in_flight(server, count)
    assert "its inputs have" in refusal(send(FLOATS))
    urgent = send(FLOATS, priority=1)
    assert "higher priority" in refusal(calls[-1])
    assert not urgent.done()


def test_cancelled_requests_do_not_pile_up_for_a_stalled_worker(stalled):
    server, send = stalled
    for _ in range(30):
        call = send(FLOATS)
        wait_until(lambda call=call: call.done() or metric(server, "plait_requests_in_flight"))
        if not call.cancel():
            break
        wait_for_in_flight(server, 0)
    assert "a worker has stalled" in refusal(call)


def test_unread_http_replies_count_against_the_budget(plait, folder):
    request = BinaryHttp.encode("echo-float", {"x": np.zeros((1, 4_000_000), np.float32)})
    with (
        ServerProcess(folder / "echo-float", "--max-request-size", 16) as server,
        ExitStack() as connections,
    ):
        statuses = []
        for _ in range(17):
            connection = connections.enter_context(connect(server.http))
            connection.sendall(request)
            statuses.append(connection.recv(12)[-3:])
    assert statuses == 16 * [b"200"] + [b"429"]


def test_a_health_check_with_a_body_needs_the_token(plait, folder, tmp_path):
    (tmp_path / "token").write_text("secret")
    with (
        ServerProcess(folder / "count", "--token-file", tmp_path / "token") as server,
        connect(server.http) as connection,
    ):
        connection.sendall(b"GET /v2/health/live HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n")
        assert connection.recv(12).endswith(b"401")


@pytest.mark.slow
def test_a_silent_grpc_stream_is_ended(plait, folder):
    never = threading.Event()
    with (
        ServerProcess(folder / "count", "--client-timeout", 0.5) as server,
        grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel,
    ):
        silence = iter(lambda: never.wait(PATIENCE), True)
        stream = channel.stream_stream(SERVICE + "ModelStreamInfer")(silence, timeout=PATIENCE)
        assert stream.code() == grpc.StatusCode.CANCELLED
        never.set()


ZEROS = "(int64[1] size) => (y) { z = ConstantOfShape(size)  y = ReduceMax(z) }"


@pytest.mark.parametrize("workers", [0, 2])
def test_the_memory_limit_is_divided_shown_and_refuses_only_what_is_too_large(
    plait, tmp_path, workers
):
    model = save_model(tmp_path / "zeros.onnx", ZEROS)
    share = (64 << 20) // max(workers, 1)
    with ServerProcess(model, "--memory-limit", 64, "--workers", workers) as server:

        def zeros(floats):
            return infer(server, "zeros", {"inputs": [tensor("size", [1], [floats], "INT64")]})

        assert f"the memory limit is {share} bytes" in zeros(10**9).error(413)
        assert zeros(1 << 20).data() == [0]
        assert metric(server, "plait_memory_limit_bytes", device="cpu") == 64 << 20
        wait_until(lambda: metric(server, "plait_memory_used_bytes", use="requests") >= 4 << 20)
        wait_until(lambda: metric(server, "plait_memory_used_bytes", use="requests") == 0)
