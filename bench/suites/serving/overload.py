"""MiniLM under requests that arrive at random, at half of its capacity and at twice it."""

import asyncio
import itertools
import time
from dataclasses import dataclass, field

import numpy as np

from bench.suites.serving.throughput import CONNECTIONS, OUTPUT, send_all
from tests.support import models, traffic
from tests.support.server_process import ServerProcess
from tests.support.wire import BinaryHttp, Connection, QueueFull

QUEUE_LIMIT = 128
URGENT_SHARE = 0.15
MOST_FOR_URGENT = 3
# In units of the time that the server needs for a full queue.
MOST_FOR_ADMITTED = 2


@dataclass
class Latencies:
    """From when each request was due, so that a client that falls behind hides nothing."""

    urgent: list[float] = field(default_factory=list)
    usual: list[float] = field(default_factory=list)
    refused: int = 0
    urgent_refused: int = 0


def p99(seconds: list[float]) -> float:
    return float(np.percentile(seconds, 99))


class Traffic:
    def __init__(self, address: str) -> None:
        requests = traffic.sentences(traffic.mixed_lengths(512))
        self.address = address
        self.usual = [BinaryHttp.encode("minilm", request) for request in requests]
        self.urgent = [BinaryHttp.encode("minilm", request, priority=1) for request in requests]
        self.idle: list[Connection] = [BinaryHttp(address) for _ in range(CONNECTIONS)]
        self.expected: list[object] = []

    async def capacity(self) -> float:
        self.expected = await send_all(self.idle, self.usual)
        start = time.perf_counter()
        await send_all(self.idle, 2 * self.usual)
        return 2 * len(self.usual) / (time.perf_counter() - start)

    async def offer(self, rate: float, urgent_rate: float, seconds: float) -> Latencies:
        """The urgent requests are the same, and come at the same times, whatever `rate` is."""
        arrivals = []
        for urgent, own_rate in ((True, urgent_rate), (False, rate - urgent_rate)):
            gaps = np.random.default_rng(urgent).exponential(1 / own_rate, int(own_rate * seconds))
            indices = itertools.cycle(range(len(self.usual)))
            arrivals += [(float(due), urgent, next(indices)) for due in gaps.cumsum()]
        result, start, tasks = Latencies(), time.perf_counter(), []
        for due, urgent, index in sorted(arrivals):
            if (wait := start + due - time.perf_counter()) > 0:
                await asyncio.sleep(wait)
            tasks.append(asyncio.create_task(self._send(start + due, urgent, index, result)))
        await asyncio.gather(*tasks)
        return result

    async def _send(self, due: float, urgent: bool, index: int, result: Latencies) -> None:
        connection = self.idle.pop() if self.idle else BinaryHttp(self.address)
        try:
            reply = await connection.send((self.urgent if urgent else self.usual)[index])
            (result.urgent if urgent else result.usual).append(time.perf_counter() - due)
            if reply != self.expected[index]:
                raise RuntimeError(f"the {OUTPUT} of request {index} has changed under load")
        except QueueFull:
            result.refused += 1
            result.urgent_refused += urgent
        self.idle.append(connection)


async def measure(seconds: float, workers: int) -> bool:
    arguments = f"minilm={models.minilm()}", "--queue-limit", QUEUE_LIMIT, "--workers", workers
    with ServerProcess(*arguments) as server:
        load = Traffic(server.http)
        capacity = await load.capacity()
        half, twice = [
            await load.offer(share * capacity, URGENT_SHARE * capacity, seconds)
            for share in (0.5, 2)
        ]
        await asyncio.gather(*(connection.close() for connection in load.idle))
    print(f"capacity: {capacity:.0f} requests a second, with --queue-limit {QUEUE_LIMIT}")
    for name, each in (("half", half), ("twice", twice)):
        print(
            f"at {name}: p99 {p99(each.urgent) * 1e3:.0f} ms for {len(each.urgent)} urgent requests"
            f" and {p99(each.usual) * 1e3:.0f} ms for {len(each.usual)} others;"
            f" {each.refused} refused, {each.urgent_refused} of them urgent"
        )
    urgent = p99(twice.urgent) / p99(half.urgent)
    queues = p99(twice.usual) * capacity / QUEUE_LIMIT
    print(f"urgent p99: {urgent:.2f}x that at half load (at most {MOST_FOR_URGENT}x)")
    print(f"other p99: {queues:.2f}x the time for a full queue (at most {MOST_FOR_ADMITTED}x)")
    return urgent <= MOST_FOR_URGENT and queues <= MOST_FOR_ADMITTED and twice.urgent_refused == 0
