"""Keeps several models busy in one process: their threads, their throughput and an urgent request.

Every result is checked against that of the same request alone.
"""

import argparse
import itertools
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import plait
from bench import machine
from bench.peers.runtimes import default_session
from bench.suites.generation import Reference
from tests.support import models, traffic
from tests.support.traffic import Tensors

MODELS = 30
PROMPT = list(range(1000, 1016))
TOKENS = 32
LEAST_OF_TURNS = 0.95
LEAST_OVER_PEER = 1.3


@dataclass(frozen=True)
class Client:
    """Threads that each call `request` with rising numbers. It yields for each unit of work."""

    name: str
    request: Callable[[int], Iterator[object]]
    callers: int


@contextmanager
def saturated(clients: Sequence[Client]) -> Iterator[dict[str, list[float]]]:
    """By client: the times at which its units have ended."""
    stop = threading.Event()
    ends: dict[str, list[float]] = {client.name: [] for client in clients}

    def call(client: Client, first: int) -> None:
        for number in itertools.count(first, client.callers):
            for _ in client.request(number):
                ends[client.name].append(time.perf_counter())
                if stop.is_set():
                    return

    with ThreadPoolExecutor(sum(client.callers for client in clients)) as threads:
        calls = [threads.submit(call, each, i) for each in clients for i in range(each.callers)]
        try:
            yield ends
        finally:
            stop.set()
    for ended in calls:
        ended.result()


def rates(clients: Sequence[Client], seconds: float) -> dict[str, float]:
    """Units a second, after a time to warm up."""
    machine.wait_until_idle()
    with saturated(clients) as ends:
        start = time.perf_counter() + seconds / 4
        time.sleep(1.25 * seconds)
    end = start + seconds
    return {name: sum(start <= at < end for at in times) / seconds for name, times in ends.items()}


def inferring(
    name: str, infer: Callable[[Tensors], Any], requests: list[Tensors], callers: int
) -> Client:
    expected = [infer(request) for request in requests]

    def request(number: int) -> Iterator[object]:
        index = number % len(requests)
        if not np.array_equal(infer(requests[index]), expected[index]):
            raise RuntimeError(f"{name} gives another result under load")
        yield None

    return Client(name, request, callers)


def decoding(tokens: Callable[[], Iterator[int]], expected: list[int], callers: int) -> Client:
    def request(_: int) -> Iterator[object]:
        for token, right in zip(tokens(), expected, strict=True):
            if token != right:
                raise RuntimeError("the decoder gives another token under load")
            yield None

    return Client("distilgpt2", request, callers)


def first_output(model: plait.Model, priority: int = 0) -> Callable[[Tensors], Any]:
    return lambda request: next(iter(model.infer(request, priority=priority).values()))


class Work:
    """The three models, in both runtimes, with default options."""

    def __init__(self) -> None:
        self.files = {"MiniLM": models.minilm(), "ResNet-50": models.RESNET50.path()}
        self.requests = {
            "MiniLM": traffic.sentences(traffic.mixed_lengths(64)),
            "ResNet-50": traffic.images(2),
        }
        self.models = {name: plait.Core().compile(file) for name, file in self.files.items()}
        folder = models.language_model("distilgpt2")
        self.generator = plait.Generator(folder)
        self.reference = Reference(folder / "onnx/model.onnx", threads=0)
        self.tokens = list(self.reference.tokens(PROMPT, TOKENS))

    def generate(self) -> Iterator[int]:
        options: Any = {"max_tokens": TOKENS, "temperature": 0, "stop_tokens": []}
        return (token.id for token in self.generator.generate(PROMPT, **options))

    def in_plait(self) -> list[Client]:
        clients = [
            inferring(name, first_output(self.models[name]), self.requests[name], callers)
            for name, callers in (("MiniLM", 8), ("ResNet-50", 4))
        ]
        return [*clients, decoding(self.generate, self.tokens, 8)]

    def in_onnx_runtime(self) -> list[Client]:
        def client(name: str) -> Client:
            session = default_session(self.files[name])
            request = self.requests[name][0]
            ours, theirs = first_output(self.models[name])(request), session.run(None, request)[0]
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
            return inferring(name, lambda each: session.run(None, each)[0], self.requests[name], 1)

        decoder = decoding(lambda: self.reference.tokens(PROMPT, TOKENS), self.tokens, 1)
        return [client("MiniLM"), client("ResNet-50"), decoder]


def thread_count() -> int:
    return len(list(Path("/proc/self/task").iterdir()))


def count_threads(cores: int) -> bool:
    before = most = thread_count()
    loaded = [plait.Core().compile(models.minilm()) for _ in range(MODELS)]
    requests = traffic.sentences(traffic.mixed_lengths(16))
    expected = [first_output(loaded[0])(request) for request in requests]
    futures = [model.submit(request) for request in requests for model in loaded]
    for index, future in enumerate(futures):
        np.testing.assert_array_equal(
            future.result()["last_hidden_state"], expected[index // MODELS]
        )
        most = max(most, thread_count())
    print(f"{MODELS} busy models add {most - before} threads (at most {2 * cores + 4})", flush=True)
    return most - before <= 2 * cores + 4


def measure_throughput(work: Work, rounds: int, seconds: float) -> bool:
    ours, theirs = work.in_plait(), work.in_onnx_runtime()
    rows = []
    for _ in range(rounds):
        alone = {client.name: rates([client], seconds)[client.name] for client in ours}
        rows.append((alone, rates(ours, 2 * seconds), rates(theirs, 2 * seconds)))
    for name in rows[0][0]:
        alone_rate, rate, peer = (statistics.median(row[i][name] for row in rows) for i in range(3))
        print(
            f"  {name:12}{alone_rate:7.1f}/s alone,{rate:7.1f}/s together,{peer:7.1f}/s in the peer"
        )
    # Taking turns, the shares of each model's own rate add up to 1.
    kept = [sum(rate[name] / alone[name] for name in rate) for alone, rate, _ in rows]
    gains = [statistics.geometric_mean(rate[n] / peer[n] for n in rate) for _, rate, peer in rows]
    for title, figures, least in (
        ("taking turns", kept, LEAST_OF_TURNS),
        ("three ONNX Runtime sessions", gains, LEAST_OVER_PEER),
    ):
        spread = f"{min(figures):.2f} to {max(figures):.2f}"
        print(f"Against {title}: {statistics.median(figures):.2f}x ({spread}; at least {least}x)")
    return statistics.median(kept) >= LEAST_OF_TURNS and statistics.median(gains) >= LEAST_OVER_PEER


def p99(client: Client, count: int) -> float:
    """Of requests that come one at a time, with pauses between them."""
    latencies = []
    for number, pause in enumerate(np.random.default_rng(0).exponential(0.02, count)):
        time.sleep(pause)
        start = time.perf_counter()
        next(client.request(number))
        latencies.append(time.perf_counter() - start)
    return float(np.percentile(latencies, 99))


def measure_urgency(work: Work, rounds: int) -> bool:
    model = work.models["MiniLM"]
    urgent = inferring("urgent", first_output(model, 1), traffic.sentences([16] * 8), 1)
    batch = traffic.pad_together(traffic.sentences([32] * 1000))
    load = [inferring("batch", first_output(model), [batch], 1), work.in_plait()[-1]]
    rows = []
    for _ in range(rounds):
        machine.wait_until_idle()
        alone = p99(urgent, 200)
        with saturated(load):
            time.sleep(0.5)
            rows.append((alone, p99(urgent, 200)))
    alone, beside = (statistics.median(row[i] for row in rows) for i in range(2))
    limit = 3 * alone + 0.02
    print(
        f"An urgent request's p99: {alone * 1e3:.1f} ms alone, and {beside * 1e3:.1f} ms beside a "
        f"decoder and a batch of 1,000 texts (at most {limit * 1e3:.1f} ms)"
    )
    return beside <= limit


def main() -> int:
    parser = argparse.ArgumentParser(prog="./plait sharing", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns for each (default: 5)")
    parser.add_argument("--seconds", type=float, default=2, help="a turn's length (default: 2)")
    arguments = parser.parse_args()
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    cores = machine.physical_cores()
    os.sched_setaffinity(0, cores)
    print(f"{machine.cpu_name()}, {len(cores)} cores, medians of {arguments.rounds} rounds")
    within_limits = [count_threads(len(cores))]
    work = Work()
    within_limits.append(measure_throughput(work, arguments.rounds, arguments.seconds))
    within_limits.append(measure_urgency(work, arguments.rounds))
    return 0 if all(within_limits) else 1


if __name__ == "__main__":
    sys.exit(main())
