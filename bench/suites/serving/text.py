"""From text to result over HTTP, against Plait in one process and a server that pads."""

import asyncio
import contextlib
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from bench import machine
from bench.drivers.plait_runner import PlaitRunner
from bench.peers.padding_server import FIELDS
from bench.suites.serving.throughput import CONNECTIONS, send_all
from tests.support import traffic
from tests.support.encoders import encoder
from tests.support.server_process import ServerProcess, cpu_seconds
from tests.support.wire import BinaryHttp, Connection

LEAST_SHARE = 0.9
LEAST_RATIO = 2
MOST_FIRST_CALL = 0.05
PASSAGES = 16
TEXTS = 1024


class Work:
    """Texts of words that are one token each, at the mixed lengths of `compare`."""

    def __init__(self, route: str) -> None:
        self.route = route
        self.folder = encoder("minilm" if route == "embed" else "ms-marco")
        self.most = 256 if route == "embed" else 512
        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json"))
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.most)
        words = sorted(word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha())
        draw = random.Random(0)
        texts = [" ".join(draw.choices(words, k=n - 2)) for n in traffic.mixed_lengths(TEXTS)]
        bodies: list[dict[str, Any]] = [{"inputs": text} for text in texts]
        encodings = tokenizer.encode_batch(texts)
        if route == "rerank":
            bodies = [
                {"query": " ".join(draw.choices(words, k=8)), "raw_scores": True}
                | {"texts": texts[first : first + PASSAGES]}
                for first in range(0, TEXTS, PASSAGES)
            ]
            encodings = tokenizer.encode_batch(
                [(b["query"], t) for b in bodies for t in b["texts"]]
            )
        self.tensors = [
            {name: np.array([getattr(each, field)]) for name, field in FIELDS.items()}
            for each in encodings
        ]
        head = f"POST /{route} HTTP/1.1\r\nHost: plait\r\nContent-Length: %d\r\n\r\n%s"
        self.requests = [(head % (len(text), text)).encode() for text in map(json.dumps, bodies)]

    def expected(self, outputs: list[traffic.Tensors]) -> Any:
        if self.route == "rerank":
            return [each["logits"][0, 0] for each in outputs]
        means = np.array([each["last_hidden_state"][0].mean(0) for each in outputs])
        return means / np.linalg.norm(means, axis=1, keepdims=True)

    def found(self, replies: list[Any]) -> Any:
        bodies = [json.loads(body) for _, body in replies]
        if self.route == "embed":
            return [vector for (vector,) in bodies]
        return [r["score"] for body in bodies for r in sorted(body, key=lambda r: r["index"])]


@contextlib.contextmanager
def padding_server(work: Work) -> Iterator[tuple[str, int]]:
    """Its address and its process."""
    command = [sys.executable, "-m", "bench.peers.padding_server", str(work.folder), str(work.most)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield f"127.0.0.1:{int(process.stdout.readline())}", process.pid
        finally:
            process.kill()


def proportional_bytes(pid: int) -> int:
    """Pages that processes share are divided among them."""
    fields = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
    return int(fields[fields.index("Pss:") + 1]) * 1024


async def first_call_is_quick(work: Work, server: ServerProcess) -> bool:
    connection, times = BinaryHttp(server.http), []
    for _ in range(10):
        start = time.perf_counter()
        await connection.send(work.requests[0])
        times.append(time.perf_counter() - start)
    await connection.close()
    print(f"  the first call takes {times[0] * 1e3:.1f} ms, and the tenth {times[9] * 1e3:.1f} ms")
    return times[0] - times[9] <= MOST_FIRST_CALL


def memory_fits(work: Work, server: ServerProcess) -> bool:
    weights, tokenizer = (
        (work.folder / n).stat().st_size for n in ("model.onnx", "tokenizer.json")
    )
    used = sum(map(proportional_bytes, server.processes()))
    most = 1.3 * weights + tokenizer + 120e6
    print(f"  its processes hold {used / 1e6:.0f} MB (at most {most / 1e6:.0f})")
    return used <= most


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f}x ({min(values):.2f} to {max(values):.2f})"


async def measure(route: str, rounds: int, workers: int) -> bool:
    work, cores = Work(route), len(machine.physical_cores())
    model = work.folder / "model.onnx"
    print(f"/{route}:")
    with (
        PlaitRunner(model, work.tensors, "throughput", cores, CONNECTIONS) as runner,
        ServerProcess(work.folder, "--workers", workers) as server,
        padding_server(work) as (address, pid),
    ):
        is_quick = await first_call_is_quick(work, server)
        expected = work.expected(runner.outputs())

        async def served(address: str, cpu: Callable[[], float]) -> tuple[float, float]:
            """CPU seconds, and seconds."""
            connections: list[Connection] = [BinaryHttp(address) for _ in range(CONNECTIONS)]
            before, start = cpu(), time.perf_counter()
            replies = await send_all(connections, work.requests)
            times = cpu() - before, time.perf_counter() - start
            await asyncio.gather(*(connection.close() for connection in connections))
            np.testing.assert_allclose(work.found(replies), expected, rtol=0, atol=1e-4)
            return times

        rows = []
        for _ in range(rounds + 1):
            before = cpu_seconds(runner.process.pid)
            runner.run(1)
            alone = cpu_seconds(runner.process.pid) - before
            own = await served(server.http, server.cpu_seconds)
            peer = await served(address, lambda: cpu_seconds(pid))
            rows.append((TEXTS / own[1], alone / own[0], peer[1] / own[1], peer[0] / own[0]))
        fits = memory_fits(work, server)

    # The first round warms up.
    rates, shares, ratios, by_cpu = map(list, zip(*rows[1:], strict=True))
    print(f"  {statistics.median(rates):.0f} texts a second")
    print(f"  for each CPU second, {spread(shares)} Plait in one process (at least {LEAST_SHARE})")
    print(f"  {spread(ratios)} the padding server (at least {LEAST_RATIO})")
    print(f"  for each CPU second, {spread(by_cpu)} the padding server")
    is_fast = statistics.median(shares) >= LEAST_SHARE and statistics.median(ratios) >= LEAST_RATIO
    return is_fast and is_quick and fits
