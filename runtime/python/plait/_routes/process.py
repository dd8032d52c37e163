"""A text process of the server. runtime/frames/frame.h has what they say to each other."""

import asyncio
import collections
import ctypes
import itertools
import json
import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, cast

import numpy as np

from plait import _native
from plait._error import CODES, Error, RequestError
from plait._native import FrameKind
from plait._routes import models
from plait._routes.call import Result
from plait._routes.encoding import INPUTS_IN_FLIGHT, to_json
from plait._routes.requests import Fields
from plait._text.files import library

# A body up to this size is tokenized in less time than the hand-over to a thread would repay.
_SMALL_BODY = 8 << 10
_SET_PARENT_DEATH_SIGNAL = 1
_DATATYPE_NAMES = {dtype: name for name, dtype in models.DATATYPES.items()}


class _Call:
    def __init__(
        self, process: "_Process", id: int, model: str, body: bytes, file: bytes = b""
    ) -> None:
        self._process, self._id, self._is_small = process, id, len(body) <= _SMALL_BODY
        content = json.loads(body)
        self.model, self.fields, self.file = model, Fields(content), file
        self.priority = content.get("priority") or 0
        self.longest_list = max(
            (len(v) for v in content.values() if isinstance(v, list)), default=0
        )
        self.runs: dict[int, asyncio.Future[Any]] = {}
        self._numbers = itertools.count()

    def emit(self, event: str) -> None:
        self._process.send(FrameKind.part, self._id, event.encode())

    def run(self, inputs: dict[str, Any], output: str) -> Awaitable[Any]:
        described = [
            {
                "name": name,
                "shape": array.shape,
                "datatype": _DATATYPE_NAMES[array.dtype],
                "parameters": {"binary_data_size": array.nbytes},
            }
            for name, array in inputs.items()
        ]
        wanted = [{"name": output, "parameters": {"binary_data": True}}]
        head = to_json({"inputs": described, "outputs": wanted})
        number = next(self._numbers)
        self._process.send(
            FrameKind.run, self._id, b"".join([head, b"\0", *inputs.values()]), number
        )
        return self.runs.setdefault(number, asyncio.get_running_loop().create_future())

    def receive(self, number: int, payload: bytes) -> None:
        end = payload.index(0)
        (output,) = library("orjson").loads(payload[:end])["outputs"]
        # The slice is a copy, and so aligned.
        array = np.frombuffer(payload[end + 1 :], models.DATATYPES[output["datatype"]])
        if not (future := self.runs.pop(number)).done():
            future.set_result(array.reshape(output["shape"]))

    async def compute(self, work: Callable[[], Result], *, may_wait: bool = False) -> Result:
        return work() if self._is_small and not may_wait else await self._process.in_thread(work)


class _Process(asyncio.Protocol):
    def __init__(self, count: int, number: int) -> None:
        self._count, self._number = count, number
        self._unread = bytearray()
        self._unsent: list[bytes] = []
        self._models: dict[int, Any] = {}
        self._tasks: dict[int, asyncio.Task[str]] = {}
        self._calls: dict[int, _Call] = {}
        # For calls with many inputs, whose replies grow here: by model and sign of the priority.
        turns = partial(asyncio.Semaphore, max(4, (os.cpu_count() or 0) // 2))
        self._turns: dict[tuple[int, int], asyncio.Semaphore] = collections.defaultdict(turns)
        self._memory_limit = 0
        self._loader, self._threads = ThreadPoolExecutor(1), ThreadPoolExecutor()
        self._in_threads: set[Future[Any]] = set()
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, _: Exception | None) -> None:
        # The server has gone, and nothing here is worth waiting for.
        os._exit(0)

    def data_received(self, data: bytes) -> None:
        unread, start = self._unread, 0
        unread += data
        while (body := start + _native.FRAME_SIZE) <= len(unread):
            kind, id, model, size = _native.read_frame(unread, start)
            if body + size > len(unread):
                break
            start = body + size
            self._handle(kind, id, model, bytes(memoryview(unread)[body:start]))
        del unread[:start]

    def send(
        self, kind: FrameKind, id: int, payload: bytes, model: int = 0, error: int = 0
    ) -> None:
        # All of one turn of the loop go in one write.
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._unsent += _native.write_frame(kind, id, model, len(payload), error), payload

    def _flush(self) -> None:
        self._transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def in_thread(self, work: Callable[[], Result]) -> Awaitable[Result]:
        self._in_threads.add(future := self._threads.submit(work))
        future.add_done_callback(self._in_threads.discard)
        return asyncio.wrap_future(future)

    def _handle(self, kind: FrameKind, id: int, model: int, payload: bytes) -> None:
        if kind is FrameKind.run:
            if call := self._calls.get(id):
                call.receive(model, payload)
        elif kind is FrameKind.infer:
            self._answer(kind, id, self._infer(id, model, payload))
        elif kind is FrameKind.cancel:
            if task := self._tasks.get(id):
                # After its first step, so that it has begun.
                self._loop.call_soon(task.cancel)
        elif kind is FrameKind.ping:
            if model and model != self._memory_limit:
                self._memory_limit = model
                _native.set_memory_limit(model, self._count)
            self._answer(kind, id, self._report())
        elif kind is FrameKind.load:
            loading = self._loader.submit(self._load, model, payload)
            self._answer(kind, id, asyncio.wait_for(asyncio.wrap_future(loading), None))
        elif kind is FrameKind.unload:
            for sign in -1, 0, 1:
                self._turns.pop((model, sign), None)
            self._loader.submit(self._unload, model)

    def _load(self, id: int, payload: bytes) -> str:
        self._models[id], description = models.load(payload, self._number)
        _trim_heap()
        return json.dumps(description)

    def _unload(self, id: int) -> None:
        self._models.pop(id, None)
        _trim_heap()

    async def _infer(self, id: int, model: int, payload: bytes) -> str:
        route, name, *body = payload.split(b"\0", 3)
        del payload
        call = self._calls[id] = _Call(self, id, name.decode(), *body)
        served, answer = self._models[model], models.ROUTES[route.decode()]
        if isinstance(served, models.Decoder) or call.longest_list <= INPUTS_IN_FLIGHT:
            return await answer(served, call)
        async with self._turns[model, np.sign(call.priority)]:
            return await answer(served, call)

    async def _report(self) -> str:
        # A thread that is stuck in a tokenizer or a template leaves the ping open.
        if running := [asyncio.wrap_future(f) for f in self._in_threads.copy() if f.running()]:
            await asyncio.gather(*running, return_exceptions=True)
        holds_weights = any(
            isinstance(each, models.Decoder) for each in self._models.copy().values()
        )
        return json.dumps({"depths": [], "memory": _native.memory_use() if holds_weights else []})

    def _answer(self, kind: FrameKind, id: int, work: Coroutine[Any, Any, str]) -> None:
        self._tasks[id] = task = self._loop.create_task(work)
        task.add_done_callback(partial(self._finish, kind, id))

    def _finish(self, kind: FrameKind, id: int, task: asyncio.Task[str]) -> None:
        del self._tasks[id]
        self._calls.pop(id, None)
        cause = (
            Error("the request was cancelled", "cancelled")
            if task.cancelled()
            else task.exception()
        )
        if cause is None:
            return self.send(kind, id, task.result().encode())
        error = cause if isinstance(cause, Error) else Error(repr(cause), "internal")
        parts = [
            str(error),
            *((error.field, error.reason) if isinstance(error, RequestError) else ()),
        ]
        payload = "\0".join(part.replace("\0", "\\0") for part in parts)
        code = CODES.index(error.code) + 1
        return self.send(kind, id, payload.encode(errors="backslashreplace"), error=code)


def _trim_heap() -> None:
    ctypes.CDLL(None).malloc_trim(0)


async def _serve(count: int, number: int) -> None:
    link = socket.socket(fileno=_native.WORKER_SOCKET)
    link.set_inheritable(False)
    loop = asyncio.get_running_loop()
    await loop.create_connection(lambda: _Process(count, number), sock=link)
    await loop.create_future()


def _main() -> int:
    # The end of the socket says the same, but not to a process that is stuck.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    # The cores are the models'.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    asyncio.run(_serve(*map(int, sys.argv[-2:])))
    return 1
