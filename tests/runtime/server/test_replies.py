"""Small requests with large replies, which clients read late or never."""

import http.client
import json
import os
import signal
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from tests.runtime.server.serving import (
    connect,
    infer,
    metric,
    tensor,
    wait_for_in_flight,
    wait_until,
)
from tests.support.server_process import PATIENCE, ServerProcess, save_model
from tests.support.wire import CHANNEL_OPTIONS, SERVICE, BinaryHttp, Grpc

# With --max-request-size 4, five such replies fit in the budget and six do not. The sockets' own
# buffers cannot hold one.
FLOATS = 3_200_000
# Without the first, the client's library would read ahead.
OPTIONS = [("grpc.http2.bdp_probe", 0), ("grpc.max_receive_message_length", -1), *CHANNEL_OPTIONS]


@pytest.fixture(params=[0, 1], ids=["in-process", "worker"])
def server(request, plait, tmp_path):
    model = save_model(
        tmp_path / "fill.onnx", "(float[1] x, int64[1] n) => (y) { y = Expand(x, n) }"
    )
    options = "--workers", request.param, "--max-request-size", 4, "--threads", 1
    with ServerProcess(model, *options) as process:
        yield process


def fill(x, count=FLOATS):
    return {"x": np.array([x], np.float32), "n": np.array([count])}


def json_request(x, count):
    return {"inputs": [tensor("x", [1], [x]), tensor("n", [1], [count], "INT64")]}


def response_to(connection, request):
    """With its body unread."""
    connection.sendall(request)
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


def peak_bytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10


def test_unread_http_replies_fill_the_budget_until_they_are_read_or_dropped(server):
    with ExitStack() as stack:

        def send(x):
            connection = stack.enter_context(connect(server.http))
            request = BinaryHttp.encode("fill", fill(x))
            return stack.enter_context(response_to(connection, request))

        responses = [send(x) for x in range(13)]
        assert [response.status for response in responses] == 5 * [200] + 8 * [429]
        assert "clients have yet to read" in json.load(responses[-1])["error"]
        assert infer(server, "fill", json_request(3, 9000)).data() == 9000 * [3]
        assert responses[4].read().endswith(np.full(FLOATS, 4, np.float32).tobytes())
        wait_until(lambda: send(0).status == 200)
    wait_until(lambda: infer(server, "fill", json_request(3, 1_000_000)).result()[0] == 200)


def test_a_json_reply_counts_with_the_size_of_its_text(server):
    # Each element takes 4 bytes as a number, and 12 as text.
    body = json.dumps(json_request(0.123456789, FLOATS // 3)).encode()
    head = b"POST /v2/models/fill/infer HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body)
    with ExitStack() as stack:
        connections = [stack.enter_context(connect(server.http)) for _ in range(6)]
        responses = [stack.enter_context(response_to(each, head + body)) for each in connections]
        assert [response.status for response in responses] == 5 * [200] + [429]


@pytest.mark.parametrize("method", ["ModelInfer", "ModelStreamInfer"])
def test_unread_grpc_replies_fill_the_budget_of_both_ports(server, method):
    request = Grpc.encode("fill", fill(7))
    with grpc.insecure_channel(server.grpc, OPTIONS) as channel:
        calls = []
        for count in range(1, 8):
            # As a stream, the client reads nothing until it is asked to.
            calls.append(channel.stream_stream(SERVICE + method)(iter([request]), timeout=PATIENCE))
            wait_until(lambda count=count: metric(server, "plait_requests_total") == count)
        assert metric(server, "plait_requests_total", status="queue_full") == 2
        assert "no room for a reply" in infer(server, "fill", json_request(1, FLOATS)).error(429)
        if method == "ModelInfer":
            assert calls[-1].code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        else:
            refusal = service_pb2.ModelStreamInferResponse.FromString(next(calls[-1]))
            assert "no room for a reply" in refusal.error_message
        assert next(calls[0]).count(np.float32(7).tobytes()) == FLOATS
        for call in calls:
            call.cancel()
        unary = channel.unary_unary(SERVICE + "ModelInfer")
        wait_until(lambda: unary.future(request).code() == grpc.StatusCode.OK)


def test_a_stream_that_sends_faster_than_it_reads_waits_and_loses_nothing(server):
    # The replies are three times the budget.
    requests = [Grpc.encode("fill", fill(x, 1_000_000)) for x in range(50)]
    with grpc.insecure_channel(server.grpc, OPTIONS) as channel:
        stream = channel.stream_stream(SERVICE + "ModelStreamInfer")(iter(requests))
        wait_until(lambda: metric(server, "plait_requests_total") > 0)
        wait_for_in_flight(server, 0)
        assert metric(server, "plait_requests_total") <= 8
        for x in range(50):
            reply = service_pb2.ModelStreamInferResponse.FromString(next(stream))
            assert reply.error_message == ""
            y = np.frombuffer(reply.infer_response.raw_output_contents[0], np.float32)
            assert y.size == 1_000_000 and (y == x).all()


def test_a_reply_larger_than_the_budget_is_sent_while_no_other_waits(server):
    with (
        connect(server.http) as connection,
        response_to(connection, BinaryHttp.encode("fill", fill(1, 6 * FLOATS))) as response,
    ):
        assert response.status == 200
        infer(server, "fill", json_request(1, FLOATS)).error(429)
        assert response.read().count(np.float32(1).tobytes()) == 6 * FLOATS


@pytest.mark.parametrize("server", [1], indirect=True)
def test_a_worker_computes_no_faster_than_the_server_takes_its_outputs(server):
    (worker,) = server.workers()
    before = peak_bytes(worker)
    os.kill(worker, signal.SIGSTOP)
    with ExitStack() as stack:
        for _ in range(80):
            stack.enter_context(connect(server.http)).sendall(BinaryHttp.encode("fill", fill(1)))
        wait_for_in_flight(server, 80)
        os.kill(worker, signal.SIGCONT)
        wait_for_in_flight(server, 0)
    # It holds three at once, but the heap leaves gaps between them.
    assert peak_bytes(worker) - before < 20 * 4 * FLOATS
