"""A generator's Python threads. The engine's own never run Python, and leave mail for these."""

import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from plait import _native
from plait._text.logits_processors import Chain

_LAST_TICKET = 0
_MOST_PROCESSOR_THREADS = 32


class Relay:
    def __init__(self) -> None:
        self.mailbox = _native.Mailbox()
        self.tickets = itertools.count(_LAST_TICKET + 1)
        # By ticket: the processors of live requests, and what wakes the tasks that await a token.
        self.chains: weakref.WeakValueDictionary[int, Chain] = weakref.WeakValueDictionary()
        self.wakers: dict[int, Callable[[], object]] = {}
        # The process that has the threads.
        self._process: int | None = None
        # By process, since a fork may find the parent's held.
        self._starting: dict[int, threading.Lock] = {}
        self._lock = threading.Lock()
        self._threads = self._busy = 0

    def start(self) -> None:
        """Starts the threads, unless this process has them. A forked child has none."""
        with self._starting.setdefault(os.getpid(), threading.Lock()):
            if self._process == os.getpid():
                return
            if self._process is not None:
                self.mailbox.renew()
                self._lock = threading.Lock()
                self._threads = self._busy = 0
            self._count_busy(0)
            threading.Thread(target=self._wake_all, name="plait-tokens", daemon=True).start()
            self._process = os.getpid()

    def close(self, engine: _native.Engine) -> None:
        if os.getpid() == self._process:
            self.mailbox.close()
        engine.close()

    def _count_busy(self, change: int) -> None:
        """Keeps a thread free, so that a slow processor holds up no other request."""
        with self._lock, contextlib.suppress(RuntimeError):
            self._busy += change
            if self._busy == self._threads < _MOST_PROCESSOR_THREADS:
                threading.Thread(target=self._process_all, name="plait-logits", daemon=True).start()
                self._threads += 1

    def _run_chain(self, ticket: int, tokens: Any, logits: Any) -> str:
        self._count_busy(1)
        chain = self.chains.get(ticket)
        failure = chain.run(tokens, logits) if chain else "the request was dropped"
        self._count_busy(-1)
        return failure.encode(errors="backslashreplace").decode()

    def _process_all(self) -> None:
        while self.mailbox.serve_call(self._run_chain):
            pass

    def _wake_all(self) -> None:
        while _LAST_TICKET not in (tickets := self.mailbox.take_ready()):
            for ticket in tickets:
                # Its task may have gone on, or its loop been closed.
                with contextlib.suppress(KeyError, RuntimeError):
                    self.wakers[ticket]()
