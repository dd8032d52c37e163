"""The process to which runtime/server/text/routes.cpp passes the calls under /v1."""

import asyncio
import json
import os
import socket
import struct
from functools import partial

from plait._error import CODES, Error
from plait._routes.openai import Routes

# As in runtime/server/workers: the descriptor, and a `Frame`'s kind, id, size and status.
_SOCKET = 3
_FRAME = struct.Struct("=i4xQ8xQi20x")
_LOAD, _INFER, _CANCEL, _PART = 1, 3, 4, 5


class _Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._calls: dict[int, asyncio.Task[str]] = {}

    async def serve(self) -> None:
        settings = json.loads((await self._receive())[2])
        if limit := settings["memory_limit"]:
            os.environ["PLAIT_MEMORY_LIMIT"] = str(max(limit >> 20, 1))
        try:
            routes = Routes(settings)
        except Exception as error:
            self._fail(_LOAD, 0, error)
            return await self._writer.drain()
        self._send(_LOAD, 0, "")
        while True:
            kind, call, payload = await self._receive()
            if kind == _INFER:
                route, _, body = payload.partition(b"\0")
                emit = partial(self._send, _PART, call)
                answer = routes.answer(route.decode(errors="replace"), body, emit)
                self._calls[call] = asyncio.create_task(answer)
                self._calls[call].add_done_callback(partial(self._finish, call))
            elif kind == _CANCEL and call in self._calls:
                self._calls[call].cancel()

    async def _receive(self) -> tuple[int, int, bytes]:
        kind, call, size, _ = _FRAME.unpack(await self._reader.readexactly(_FRAME.size))
        return kind, call, await self._reader.readexactly(size)

    def _send(self, kind: int, call: int, text: str, status: int = 0) -> None:
        payload = text.encode(errors="backslashreplace")
        self._writer.write(_FRAME.pack(kind, call, len(payload), status) + payload)

    def _fail(self, kind: int, call: int, cause: BaseException) -> None:
        error = cause if isinstance(cause, Error) else Error(repr(cause), "internal")
        self._send(kind, call, str(error), CODES.index(error.code) + 1)

    def _finish(self, call: int, task: asyncio.Task[str]) -> None:
        del self._calls[call]
        if task.cancelled():
            self._fail(_INFER, call, Error("the client cancelled the request", "cancelled"))
        elif error := task.exception():
            self._fail(_INFER, call, error)
        else:
            self._send(_INFER, call, task.result())


async def _serve() -> None:
    os.set_inheritable(_SOCKET, False)
    try:
        await _Link(*await asyncio.open_connection(sock=socket.socket(fileno=_SOCKET))).serve()
    except (EOFError, ConnectionError):
        # The server has gone, and nothing here is worth waiting for.
        os._exit(0)


def _main() -> int:
    asyncio.run(_serve())
    return 1
