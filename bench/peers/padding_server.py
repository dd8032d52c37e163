"""A server that works as text-embeddings-inference does on a CPU.

It takes up to 8 of the texts that wait, in their order, pads them to the longest, and runs them on
ONNX Runtime with all cores. It prints its port.
"""

import asyncio
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from aiohttp import web
from tokenizers import Encoding, Tokenizer

from bench import machine

BATCH = 8
FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


class Server:
    def __init__(self, folder: Path, most: int) -> None:
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(most)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(machine.physical_cores())
        # Waiting threads would be charged to it, and would hold up its own event loop.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.queue: asyncio.Queue[tuple[Encoding, asyncio.Future[Any]]] = asyncio.Queue()

    def run(self, batch: list[Encoding]) -> list[Any]:
        longest = max(map(len, batch))
        inputs = {
            name: np.array([getattr(each, field) + [0] * (longest - len(each)) for each in batch])
            for name, field in FIELDS.items()
        }
        outputs = zip(self.session.run(None, inputs)[0], batch, strict=True)
        return [rows if rows.ndim == 1 else rows[: len(each)].mean(0) for rows, each in outputs]

    async def work(self) -> None:
        thread = ThreadPoolExecutor(1)
        while True:
            batch = [await self.queue.get()]
            batch += [self.queue.get_nowait() for _ in range(min(BATCH - 1, self.queue.qsize()))]
            running = thread.submit(self.run, [encoding for encoding, _ in batch])
            for (_, future), result in zip(batch, await asyncio.wrap_future(running), strict=True):
                future.set_result(result)

    def submit(self, text: str, pair: str | None = None) -> asyncio.Future[Any]:
        future = asyncio.get_running_loop().create_future()
        self.queue.put_nowait((self.tokenizer.encode(text, pair), future))
        return future

    async def embed(self, request: web.Request) -> web.Response:
        vector = await self.submit((await request.json())["inputs"])
        return web.Response(text=json.dumps([(vector / np.linalg.norm(vector)).tolist()]))

    async def rerank(self, request: web.Request) -> web.Response:
        body = await request.json()
        logits = await asyncio.gather(*(self.submit(body["query"], t) for t in body["texts"]))
        ranks = [{"index": index, "score": float(x[0])} for index, x in enumerate(logits)]
        return web.Response(text=json.dumps(sorted(ranks, key=lambda rank: -rank["score"])))


async def serve(folder: Path, most: int) -> None:
    server, application = Server(folder, most), web.Application()
    application.add_routes([web.post("/embed", server.embed), web.post("/rerank", server.rerank)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    listening = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listening).start()
    print(listening.getsockname()[1], flush=True)
    await server.work()


if __name__ == "__main__":
    asyncio.run(serve(Path(sys.argv[1]), int(sys.argv[2])))
