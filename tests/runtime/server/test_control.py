"""Priorities, deadlines, cancellation, the queue's limit and draining."""

import os
import signal

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from tests.runtime.server.serving import (
    COUNT,
    FOR_EVER,
    connect,
    count_request,
    hold,
    infer,
    metric,
    wait_for_in_flight,
    wait_until,
)
from tests.support.server_process import PATIENCE, ServerProcess, save_model
from tests.support.wire import CHANNEL_OPTIONS, SERVICE, Grpc


@pytest.fixture(params=[0, 1], ids=["in-process", "worker"])
def start(request, plait, folder):
    """With one stream, so that a request which never ends holds up all others."""
    arguments = folder / "count", "--streams", 1, "--workers", request.param, "--log-requests"
    return lambda *more: ServerProcess(*arguments, *more)


def grpc_count(channel, n, **options):
    request = Grpc.encode("count", {"n": np.array(n), "x": np.zeros(1, np.float32)})
    return channel.unary_unary(SERVICE + "ModelInfer").future(request, **options)


def test_urgent_requests_go_first_and_displace_others_from_a_full_queue(start):
    with start("--queue-limit", 4) as server:
        held, calls = hold(server), {}
        for n, priority in (1, 0), (2, 0), (3, 2):
            calls[n] = infer(server, "count", count_request(n, priority=priority) | {"id": str(n)})
            wait_for_in_flight(server, 1 + n)
        wait_until(lambda: metric(server, "plait_queue_depth") == 3)
        assert "queue is full" in infer(server, "count", count_request(9)).error(429)
        with grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel:
            assert grpc_count(channel, 9).code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        calls[4] = infer(server, "count", count_request(4, priority=1) | {"id": "4"})
        assert "higher priority" in calls.pop(2).error(429)
        held.close()
        assert [call.data() for call in calls.values()] == [[1], [3], [4]]
    served = [event["id"] for event in server.events("request") if event["status"] == "ok"]
    assert served == ["4", "3", "1"]


def test_work_ends_with_its_deadline_or_its_client(start):
    with start() as server, grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel:

        def assert_stream_is_free():
            assert infer(server, "count", count_request(5)).data() == [5]

        assert "timeout" in infer(server, "count", count_request(FOR_EVER, timeout=5000)).error(504)
        assert_stream_is_free()
        held = hold(server)
        assert "timeout" in infer(server, "count", count_request(1, timeout=5000)).error(504)
        held.close()
        assert_stream_is_free()
        assert (
            grpc_count(channel, FOR_EVER, timeout=0.1).code() == grpc.StatusCode.DEADLINE_EXCEEDED
        )
        assert_stream_is_free()
        call = grpc_count(channel, FOR_EVER)
        wait_for_in_flight(server, 1)
        call.cancel()
        assert_stream_is_free()
        assert metric(server, "plait_requests_total", status="deadline") == 2


def is_refused(address):
    try:
        connect(address).close()
    except ConnectionError:
        return True
    return False


def test_sigterm_answers_what_it_has_admitted(start):
    with start() as server, grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel:
        idle, held = connect(server.http), hold(server)
        by_http, by_grpc = infer(server, "count", count_request(3)), grpc_count(channel, 4)
        request = Grpc.encode("count", {"n": np.array(5), "x": np.zeros(1, np.float32)})

        def open_stream():
            yield request
            server.wait_for("stopped")

        stream = channel.stream_stream(SERVICE + "ModelStreamInfer")(open_stream())
        wait_for_in_flight(server, 4)
        for pid in server.pid, *server.workers():
            os.kill(pid, signal.SIGTERM)
        wait_until(lambda: is_refused(server.http) and is_refused(server.grpc))
        assert idle.recv(1) == b""
        idle.close()
        held.close()
        assert by_http.data() == [3]
        assert Grpc.decode(by_grpc.result(), "y") == [4]
        reply = service_pb2.ModelStreamInferResponse.FromString(next(stream)).infer_response
        assert Grpc.decode(reply.SerializeToString(), "y") == [5]
        assert server.process.wait(PATIENCE) == 0
    assert not server.events("drain_timeout") and not server.events("worker_ended")


def test_the_drain_has_an_end(start):
    with start("--drain-timeout", 0.1) as server:
        held = hold(server)
        server.process.terminate()
        assert "shut down" in held.error(503)
        assert server.process.wait(PATIENCE) == 0


def test_instances_are_streams(plait, tmp_path):
    save_model(tmp_path / "count/1/model.onnx", COUNT)
    (tmp_path / "count/config.pbtxt").write_text("instance_group { count: 2 kind: KIND_CPU }")
    with ServerProcess(tmp_path, "--streams", 1) as server:
        held = hold(server)
        assert infer(server, "count", count_request(3)).data() == [3]
        held.close()


def test_what_kubernetes_and_tritons_clients_expect(server):
    assert infer(server, "count", count_request(2, sequence_id=0)).data() == [2]
    raw = infer(server, "count", bytes(8), {"Inference-Header-Content-Length": "0"})
    assert "raw binary" in raw.result()[1]["error"]
    request = service_pb2.ModelInferRequest.FromString(
        Grpc.encode("count", {"n": np.array(1), "x": np.zeros(1, np.float32)})
    )
    request.parameters["sequence_id"].int64_param = 0
    with grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel:
        # Field 1 is SERVING.
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
        (wire,) = channel.stream_stream(SERVICE + "ModelStreamInfer")(
            iter([request.SerializeToString()])
        )
    reply = service_pb2.ModelStreamInferResponse.FromString(wire)
    assert reply.error_message == ""
    assert reply.infer_response.parameters["triton_final_response"].bool_param
