"""Each gets an error that names the cause, and the next request is served."""

import contextlib
import gzip
import http.client
import json
import select
import threading
import time

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from tests.runtime.server.serving import (
    Call,
    connect,
    infer,
    metric,
    save_scale,
    scale_request,
    tensor,
    wait_until,
)
from tests.support.server_process import PATIENCE, PLAIT, ServerProcess
from tests.support.wire import CHANNEL_OPTIONS, SERVICE, BinaryHttp, Grpc

HEAD = b"POST /v2/models/scale/infer HTTP/1.1\r\nHost: plait\r\n"


def inputs(*tensors):
    return {"inputs": tensors}


BAD = [
    (b'{"inputs": [', {}, 400, "not valid JSON"),
    (b"", {}, 400, "not valid JSON"),
    (b"[" * 100_000 + b"]" * 100_000, {}, 400, "nested over 64 deep"),
    (inputs(tensor("x", [-1, 3], [1, 2, 3])), {}, 400, "negative size"),
    (inputs(tensor("x", [2**32, 2**32], [])), {}, 413, "--max-request-size"),
    (inputs(tensor("x", [0, 2**40], [])), {}, 413, "--max-request-size"),
    (inputs(tensor("x", [2, 3], [1, 2, 3])), {}, 400, "3 elements, but its shape [2, 3] needs 6"),
    (inputs(tensor("x", [1, 2], [1, 2])), {}, 400, "but the model takes [-1, 3]"),
    (inputs(tensor("w", [1, 3], [1, 2, 3])), {}, 400, "no input 'w'; its inputs are [x]"),
    (inputs(tensor("x", [1, 3], [1, 2, 3], "FP64")), {}, 400, "the model takes FP32"),
    (inputs(), {}, 400, "'x'"),
    (scale_request(outputs=[{"name": "q"}]), {}, 400, "no output 'q'"),
    (scale_request(), {"Inference-Header-Content-Length": "999"}, 400, "but the body has"),
    (b" " * (9 << 20), {}, 413, "over 8388608 bytes"),
    (gzip.compress(b" " * (9 << 20)), {"Content-Encoding": "gzip"}, 413, "decompresses to over"),
    (scale_request(), {"Content-Encoding": "gzip"}, 400, "not compressed"),
    (scale_request(), {"Padding": "x" * 70_000}, 413, "headers have over"),
]


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


@pytest.mark.parametrize("case", range(len(BAD)))
def test_a_bad_request(server, case):
    body, headers, status, cause = BAD[case]
    assert cause in infer(server, "scale", body, headers).error(status)
    assert infer(server, "scale", scale_request()).data() == [2, 4, 6]


def test_wrong_routes(server):
    assert "no model 'absent'" in infer(server, "absent", scale_request()).error(404)
    assert "no route" in Call(server, "/v3/models").error(404)
    assert "tokenizer.json" in Call(server, "/v1/models").error(404)["message"]
    assert "takes POST" in Call(server, "/v2/models/scale/infer").error(405)
    assert "escape" in Call(server, "/v2/models/a%2").error(400)
    with connect(server.http) as connection:
        connection.sendall(b"\x16\x03\x01 is not HTTP\r\n\r\n")
        assert read_response(connection)[0] == 400


def test_chunks_continue_and_pipelining(server):
    body = json.dumps(scale_request()).encode()
    with connect(server.http) as connection:
        connection.sendall(HEAD + b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n")
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        for byte in b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body):
            connection.sendall(bytes([byte]))
        assert read_response(connection)[1]["outputs"][0]["data"] == [2, 4, 6]
        whole = b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
        connection.sendall(999 * (HEAD + whole) + HEAD + b"Connection: close\r\n" + whole)
        assert connection.makefile("rb").read().count(b"[2.0,4.0,6.0]") == 1000


def test_bad_grpc_messages(server):
    def request(shape, **contents):
        message = service_pb2.ModelInferRequest(model_name="scale")
        message.inputs.add(name="x", datatype="FP32", shape=shape, contents=contents)
        return message.SerializeToString()

    good = request([1, 3], fp32_contents=[1, 2, 3])
    with grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel:
        call = channel.unary_unary(SERVICE + "ModelInfer")
        for message, code, cause in [
            (good[:-1], "INVALID_ARGUMENT", "cut off"),
            (request([-1, 3]), "INVALID_ARGUMENT", "negative size"),
            (request([1, 3], int_contents=[1, 2, 3]), "INVALID_ARGUMENT", "another type"),
            (request([2**62, 4]), "RESOURCE_EXHAUSTED", "--max-request-size"),
            (bytes(9 << 20), "RESOURCE_EXHAUSTED", "8388608"),
            (b"\x0a\x02\xff\n", "NOT_FOUND", "no model '\ufffd\n'"),
        ]:
            with pytest.raises(grpc.RpcError) as failure:
                call(message, timeout=PATIENCE)
            assert failure.value.code().name == code and cause in failure.value.details()
            reply = service_pb2.ModelInferResponse.FromString(call(good, timeout=PATIENCE))
            assert list(memoryview(reply.raw_output_contents[0]).cast("f")) == [2, 4, 6]


def test_stalled_clients_are_dropped(folder):
    with ServerProcess(folder / "scale", "--client-timeout", 0.1) as server:
        with connect(server.http) as silent, connect(server.http) as dripping:
            dripping.sendall(HEAD + b"Content-Length: 1000\r\n\r\n")
            while not select.select([dripping], [], [], 0.02)[0]:
                dripping.sendall(b" ")
            status, reply = read_response(dripping)
            assert status == 408 and "--client-timeout" in reply["error"]
            assert silent.recv(1) == b""
        with connect(server.grpc) as silent:
            while silent.recv(1000):
                continue


@pytest.mark.slow
def test_clients_that_do_not_read_their_replies_are_dropped(folder):
    x = {"x": np.zeros((2, 4 << 20), np.float32)}
    never = threading.Event()

    def requests():
        yield from 2 * [Grpc.encode("echo-float", x)]
        never.wait(PATIENCE)

    with (
        ServerProcess(folder / "echo-float", "--client-timeout", 1) as server,
        grpc.insecure_channel(
            server.grpc,
            [
                *CHANNEL_OPTIONS,
                ("grpc.http2.bdp_probe", 0),
                ("grpc.max_receive_message_length", -1),
            ],
        ) as channel,
        connect(server.http) as connection,
    ):
        connection.sendall(BinaryHttp.encode("echo-float", x))
        stream = channel.stream_stream(SERVICE + "ModelStreamInfer")(requests())
        wait_until(lambda: metric(server, "plait_requests_total") == 3)
        # Ten timeouts, and a round of the server's checks.
        time.sleep(13)
        assert len(connection.makefile("rb").read()) < x["x"].nbytes
        with pytest.raises(grpc.RpcError, match="CANCELLED"):
            list(stream)
        never.set()


def test_idle_connections_past_the_limit_keep_nobody_out(folder):
    launcher = "prlimit", "--nofile=128", PLAIT, "serve"
    with (
        ServerProcess(folder / "scale", launcher=launcher) as server,
        contextlib.ExitStack() as stack,
    ):
        for i in range(300):
            stack.enter_context(connect(server.http)).sendall(HEAD[: i % 2 * 20])
        assert infer(server, "scale", scale_request()).data() == [2, 4, 6]
        with grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel:
            assert channel.unary_unary(SERVICE + "ServerLive")(b"", timeout=PATIENCE) == b"\x08\x01"


def test_making_room_for_connections_does_not_cut_off_a_reply(folder):
    x = np.ones((2, 2 << 20), np.float32)
    launcher = "prlimit", "--nofile=128", PLAIT, "serve"
    with (
        ServerProcess(folder / "echo-float", launcher=launcher) as server,
        contextlib.ExitStack() as stack,
    ):
        connection = stack.enter_context(connect(server.http))
        connection.sendall(BinaryHttp.encode("echo-float", {"x": x}))
        response = stack.enter_context(http.client.HTTPResponse(connection))
        response.begin()
        for _ in range(100):
            stack.enter_context(connect(server.http))
        Call(server, "/v2/health/live").result()
        assert response.read().count(np.float32(1).tobytes()) == x.size


def test_names_and_ids_stay_text(tmp_path):
    name, forged = 'a"} 1\n\\b', '"}\n{"event": "forged"}\x1b[2J'
    with ServerProcess(f"{name}={save_scale(tmp_path / 'm.onnx', 2)}", "--log-requests") as server:
        assert infer(server, "a%22%7D%201%0A%5Cb", scale_request(id=forged)).data() == [2, 4, 6]
        infer(server, "%FF%0A%00x", scale_request()).error(404)
        assert server.wait_for("request")["id"] == forged
        assert "'\ufffd\n?x'" in server.wait_for("refused")["error"]
        assert metric(server, "plait_requests_total", model=name, status="ok") == 1
        assert metric(server, "plait_refusals_total", status="not_found") == 1
    assert all("time" in json.loads(line) and line[:-1].isprintable() for line in server.lines)
