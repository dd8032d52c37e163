"""Sends a server mixed requests, while they are cancelled, versions change and processes die.

It fails if an answer is wrong, missing or another's, if an error has no cause, or if memory grows.
"""

import argparse
import asyncio
import collections
import contextlib
import itertools
import os
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import aiohttp
import numpy as np
import tritonclient.grpc.aio as grpc_client
import tritonclient.http.aio as http_client
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, pre_tokenizers
from tritonclient.utils import InferenceServerException

from tests.support.server_process import ServerProcess, resident_bytes, save_model
from tests.support.wire import triton_inputs

WORKERS = 3
WIDTH = 64
PATIENCE = 30
MOST_GROWTH = 1.05
# Small whole numbers, so that every matmul and sum is exact. The table makes a lost model show.
WEIGHTS = np.random.default_rng(0).integers(-3, 4, (WIDTH, WIDTH)).astype(np.float32)
TABLE = np.random.default_rng(1).integers(-3, 4, (8192, WIDTH)).astype(np.float32)
GRAPH = """(int64[b, n] input_ids) => (last_hidden_state) {
    x = Gather(table, input_ids)  p = MatMul(x, w)  last_hidden_state = Add(p, version) }"""
INPUT, OUTPUT = "input_ids", "last_hidden_state"
# Each word is its own id, and any other is one past the table.
TOKENIZER = Tokenizer(models.WordLevel({str(i): i for i in range(len(TABLE) + 1)}, str(len(TABLE))))
TOKENIZER.pre_tokenizer = pre_tokenizers.WhitespaceSplit()


def cause_of(message: str, fate: str) -> str | None:
    """None if a request with that fate should not fail so."""
    causes = {"worker": "lost two workers", "text process": "lost two workers"}
    causes |= {"timeout expired": "timed out"} if fate == "timeout" else {}
    causes |= {"out of range": "refused"} if fate == "bad" else {}
    return next((kind for words, kind in causes.items() if words in message), None)


class Soak:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.random = np.random.default_rng(2)
        self.counts: collections.Counter[str] = collections.Counter()
        self.faults: list[str] = []
        # Once a load has been answered, no older version may be.
        self.oldest_version = self.newest_version = 0
        self.publish()

    def publish(self, damaged: bool = False) -> None:
        self.newest_version += 1
        path = self.folder / f"soak/{self.newest_version}/model.onnx"
        version = np.array(self.newest_version, np.float32)
        save_model(path, GRAPH, table=TABLE, w=WEIGHTS, version=version)
        TOKENIZER.save(str(path.with_name("tokenizer.json")))
        if damaged:
            path.write_bytes(path.read_bytes()[:1000])
        if self.oldest_version > 1:
            shutil.rmtree(self.folder / f"soak/{self.oldest_version - 2}", ignore_errors=True)

    async def run(self, server: ServerProcess, seconds: float, rate: float, period: float) -> None:
        self.server = server
        self.memory: list[tuple[int, ...]] = []
        async with (
            http_client.InferenceServerClient(server.http, conn_timeout=2 * PATIENCE) as self.http,
            grpc_client.InferenceServerClient(server.grpc) as self.grpc,
            aiohttp.ClientSession(f"http://{server.http}") as self.text,
        ):
            end = time.monotonic() + seconds
            await asyncio.gather(
                self.repeat(self.burst, 8 / rate, end),
                self.repeat(self.reload, period, end),
                self.repeat(self.kill, period, end),
                self.repeat(self.sample, seconds / 400, end),
            )

    async def repeat(self, action: Callable[[], Awaitable[None]], gap: float, end: float) -> None:
        while (left := end - time.monotonic()) > 0:
            await asyncio.gather(
                action(), asyncio.sleep(min(self.random.uniform(0, 2 * gap), left))
            )

    async def burst(self) -> None:
        await asyncio.gather(
            *(self.request() for _ in range(self.random.integers(1, 16))), self.embed()
        )

    async def embed(self) -> None:
        lengths = self.random.integers(1, 40, self.random.integers(1, 8))
        texts = [self.random.integers(0, len(TABLE), length) for length in lengths]
        body = {"inputs": [" ".join(map(str, ids)) for ids in texts], "normalize": False}
        fate = self.random.choice(["plain", "cancel", "timeout", "bad"], p=[0.8, 0.1, 0.05, 0.05])
        body |= {"timeout": self.random.uniform(1e-6, 2e-3)} if fate == "timeout" else {}
        body |= {"inputs": "1 word"} if fate == "bad" else {}
        self.counts["sent"] += 1
        oldest = self.oldest_version

        async def ask() -> Any:
            async with self.text.post("/embed", json=body) as response:
                return await response.json()

        try:
            patience = self.random.uniform(0, 0.01) if fate == "cancel" else PATIENCE
            reply = await asyncio.wait_for(ask(), patience)
        except asyncio.TimeoutError:
            return self.note("cancelled" if fate == "cancel" else None, "a text has no answer")
        if isinstance(reply, dict):
            return self.note(cause_of(reply["error"], fate), f"a text failed: {reply}")
        versions = np.array(reply) - [(TABLE[ids] @ WEIGHTS).mean(0) for ids in texts]
        right = np.allclose(versions, version := round(versions[0, 0]), rtol=0, atol=1e-3)
        return self.note("right texts" if right and version >= oldest else None, "a text is wrong")

    async def request(self) -> None:
        shape = self.random.integers(1, 4), int(self.random.lognormal(2.5, 1.2)) % 600
        ids = self.random.integers(0, len(TABLE), shape)
        fate = self.random.choice(["plain", "cancel", "timeout", "bad"], p=[0.8, 0.1, 0.05, 0.05])
        if fate == "bad":
            ids = np.full((1, 3), len(TABLE))
        self.counts["sent"] += 1
        name, oldest = str(self.counts["sent"]), self.oldest_version
        options = {"request_id": name, "priority": int(self.random.integers(3))}
        if fate == "timeout":
            options["timeout"] = int(self.random.integers(1, 2000))
        patience = self.random.uniform(0, 0.01) if fate == "cancel" else PATIENCE
        try:
            echo, version, y = await asyncio.wait_for(self.infer(ids, options), patience)
        except asyncio.TimeoutError:
            self.note("cancelled" if fate == "cancel" else None, f"request {name} has no answer")
        except InferenceServerException as error:
            self.note(cause_of(error.message(), fate), f"request {name} failed: {error}")
        else:
            right = fate != "bad" and np.array_equal(y, TABLE[ids] @ WEIGHTS + version)
            right = right and echo == name and version >= oldest
            self.note("right" if right else None, f"request {name} has a wrong answer")

    async def infer(self, ids: NDArray[Any], options: dict[str, object]) -> tuple[str, int, Any]:
        way = self.random.choice(["grpc", "binary", "json"], p=[0.5, 0.45, 0.05])
        if way == "grpc":
            result = await self.grpc.infer(
                "soak", triton_inputs(grpc_client, {INPUT: ids}), **options
            )
            reply = result.get_response()
            return reply.id, int(reply.model_version), result.as_numpy(OUTPUT)
        inputs = triton_inputs(http_client, {INPUT: ids}, binary_data=way == "binary")
        outputs = [http_client.InferRequestedOutput(OUTPUT, binary_data=way == "binary")]
        result = await self.http.infer("soak", inputs, outputs=outputs, **options)
        reply = result.get_response()
        return reply["id"], int(reply["model_version"]), result.as_numpy(OUTPUT)

    async def reload(self) -> None:
        damaged = self.newest_version % 4 == 2
        self.publish(damaged)
        try:
            await self.grpc.load_model("soak", client_timeout=PATIENCE)
        except InferenceServerException as error:
            is_clear = cause_of(error.message(), "plain") or (
                damaged and "damaged" in error.message()
            )
            self.note("failed reloads" if is_clear else None, f"a reload failed: {error}")
        else:
            self.oldest_version = self.newest_version
            self.note(None if damaged else "reloads", "a damaged version has loaded")

    async def kill(self) -> None:
        """The first of each kind is spared, so that its memory has a history."""
        victims = self.server.workers()[1:] + self.server.workers("text")[1:]
        for pid in self.random.permutation(victims)[: self.random.integers(1, 3)]:
            with contextlib.suppress(ProcessLookupError):
                # Stopped first, so that it dies with requests in hand.
                os.kill(pid, signal.SIGSTOP)
                await asyncio.sleep(0.15)
                os.kill(pid, signal.SIGKILL)
                self.counts["kills"] += 1

    async def sample(self) -> None:
        pids = self.server.pid, self.server.workers()[0], self.server.workers("text")[0]
        files = len(list(Path(f"/proc/{self.server.pid}/fd").iterdir()))
        self.memory.append((*map(resident_bytes, pids), files))

    def note(self, outcome: str | None, otherwise: str) -> None:
        if outcome is None:
            self.faults.append(otherwise)
        else:
            self.counts[outcome] += 1

    def growth(self) -> dict[str, list[float]]:
        """The median of each figure in each fifth of the run."""
        edges = [len(self.memory) * fifth // 5 for fifth in range(6)]
        parts = [self.memory[start:end] for start, end in itertools.pairwise(edges)]
        units = {"server, MB": 1e6, "worker 0, MB": 1e6, "text process 0, MB": 1e6}
        units["server, open files"] = 1
        return {
            name: [statistics.median(row[column] for row in part) / unit for part in parts]
            for column, (name, unit) in enumerate(units.items())
        }


def soak(seconds: float, rate: float, period: float) -> Soak:
    with tempfile.TemporaryDirectory() as folder:
        result = Soak(Path(folder))
        with ServerProcess(folder, "--workers", WORKERS, "--allow-load") as server:
            asyncio.run(result.run(server, seconds, rate, period))
    return result


def main() -> int:
    parser = argparse.ArgumentParser(prog="./plait soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="(default: 600)")
    parser.add_argument("--rate", type=float, default=200, help="requests a second (default: 200)")
    parser.add_argument(
        "--period", type=float, default=3, help="seconds between reloads, and kills (default: 3)"
    )
    given = parser.parse_args()
    result = soak(given.seconds, given.rate, given.period)
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(result.counts.items())))
    for name, fifths in result.growth().items():
        print(f"{name}, in each fifth: {', '.join(f'{figure:.1f}' for figure in fifths)}")
        # The first fifth warms up.
        if fifths[-1] > fifths[1] * (MOST_GROWTH if "MB" in name else 1.5):
            result.faults.append(f"{name} has grown")
    print(*result.faults[:20], f"{len(result.faults)} faults", sep="\n")
    return 1 if result.faults else 0


if __name__ == "__main__":
    sys.exit(main())
