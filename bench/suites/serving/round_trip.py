"""What a request to a one-node model adds to a health check on the same connection."""

import socket
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import grpc
import numpy as np

from tests.support.server_process import ServerProcess, save_model
from tests.support.wire import CHANNEL_OPTIONS, SERVICE, BinaryHttp, Grpc

MOST_ADDED = 2
HEALTH = b"GET /v2/health/live HTTP/1.1\r\nHost: plait\r\n\r\n"


def median_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(500):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(name: str, health: Callable[[], object], infer: Callable[[], object]) -> bool:
    rounds = [(median_seconds(health), median_seconds(infer)) for _ in range(9)]
    check, request = map(statistics.median, zip(*rounds, strict=True))
    added = request / check - 1
    print(
        f"{name}: a health check takes {check * 1e6:.0f} us, and a request {request * 1e6:.0f} us, "
        f"which adds {added:.2f} checks (under {MOST_ADDED})"
    )
    return bool(added < MOST_ADDED)


def measure(workers: int) -> bool:
    x = np.array([[1, -2, 3, -4]], np.float32)
    with tempfile.TemporaryDirectory() as folder:
        model = save_model(Path(folder, "neg.onnx"), "(float[1, 4] x) => (y) { y = Neg(x) }")
        with ServerProcess(model, "--workers", workers) as server:
            host, _, port = server.http.rpartition(":")
            with (
                socket.create_connection((host, int(port))) as connection,
                grpc.insecure_channel(server.grpc, CHANNEL_OPTIONS) as channel,
            ):

                def http(request: bytes, ending: bytes) -> None:
                    connection.sendall(request)
                    if not (reply := connection.recv(4096)).endswith(ending):
                        raise RuntimeError(f"the reply is {reply!r}")

                live, infer = (
                    channel.unary_unary(SERVICE + m) for m in ("ServerLive", "ModelInfer")
                )
                by_http, by_grpc = (way.encode("neg", {"x": x}) for way in (BinaryHttp, Grpc))
                np.testing.assert_array_equal(Grpc.decode(infer(by_grpc), "y"), -x)
                y = (-x).tobytes()
                return all(
                    [
                        compare("HTTP", lambda: http(HEALTH, b"true}"), lambda: http(by_http, y)),
                        compare("gRPC", lambda: live(b""), lambda: infer(by_grpc)),
                    ]
                )
