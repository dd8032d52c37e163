"""MiniLM at mixed lengths: the server's requests per CPU second, against Plait's in one process."""

import asyncio
import statistics

import numpy as np

from bench import machine
from bench.drivers.plait_runner import PlaitRunner
from tests.support import models, traffic
from tests.support.server_process import ServerProcess, cpu_seconds
from tests.support.wire import BinaryHttp, Connection, Grpc

CONNECTIONS = 64
LEAST_SHARE = 0.85
OUTPUT = "last_hidden_state"


async def send_all(connections: list[Connection], requests: list[bytes]) -> list[object]:
    """Each connection sends the next request as soon as it has its reply."""
    upcoming = enumerate(requests)
    replies: list[object] = [None] * len(requests)

    async def keep_sending(connection: Connection) -> None:
        for index, request in upcoming:
            replies[index] = await connection.send(request)

    await asyncio.gather(*map(keep_sending, connections))
    return replies


async def measure(rounds: int, workers: int) -> bool:
    requests = traffic.sentences(traffic.mixed_lengths(512))
    model, cores = models.minilm(), len(machine.physical_cores())
    with (
        PlaitRunner(model, requests, "throughput", cores, CONNECTIONS) as runner,
        ServerProcess(f"minilm={model}", "--workers", workers) as server,
    ):
        expected = [outputs[OUTPUT] for outputs in runner.outputs()]
        ways: dict[str, list[Connection]] = {
            "gRPC": [Grpc(server.grpc) for _ in range(CONNECTIONS)],
            "binary HTTP": [BinaryHttp(server.http) for _ in range(CONNECTIONS)],
        }
        shares: dict[str, list[float]] = {name: [] for name in ways}
        own = []
        for _ in range(rounds + 1):
            before = cpu_seconds(runner.process.pid)
            runner.run(1)
            own.append(cpu_seconds(runner.process.pid) - before)
            for name, connections in ways.items():
                encoded = [connections[0].encode("minilm", request) for request in requests]
                before = server.cpu_seconds()
                replies = await send_all(connections, encoded)
                shares[name].append(own[-1] / (server.cpu_seconds() - before))
                for reply, wanted in zip(replies, expected, strict=True):
                    np.testing.assert_array_equal(connections[0].decode(reply, OUTPUT), wanted)
        await asyncio.gather(*(each.close() for way in ways.values() for each in way))

    # The first round warms up.
    print(f"in process: {len(requests) / statistics.median(own[1:]):.0f} requests per CPU second")
    medians = {name: statistics.median(each[1:]) for name, each in shares.items()}
    for name, each in shares.items():
        spread = f"{min(each[1:]):.0%} to {max(each[1:]):.0%}"
        print(f"{name}: {medians[name]:.0%} of that ({spread}; at least {LEAST_SHARE:.0%})")
    return min(medians.values()) >= LEAST_SHARE
