"""Futures, and the two threads that settle them and call their callbacks.

The runtime's threads never run Python: they only post a ticket. Callbacks have a thread apart from
the one that settles, so that a callback may wait for another future.
"""

import atexit
import concurrent.futures
import itertools
import logging
import os
import queue
import sys
import threading
from collections.abc import Callable, Generator
from typing import Any, TypeAlias, cast

from plait import _native
from plait._arrays import Outputs
from plait._error import Error
from plait._signature import Call

_Callback: TypeAlias = Callable[["Future"], object]
_LAST_TICKET = 0
# After a failure. A callback may be in a request of its own that never ends.
_LAST_CALLBACKS_SECONDS = 1


class Future(concurrent.futures.Future[Outputs]):
    """The result of `Model.submit`. It can be awaited, and cancelled until it is done."""

    __module__ = "plait"
    _submission: _native.Submission | None = None
    _has_buffers = False
    _stopped = False

    def cancel(self) -> bool:
        # The caller may reuse the buffers as soon as the future is done.
        if self._has_buffers and (running := self._submission) is not None:
            self._stopped = True
            running.stop()
        # The future before the request, whose end would otherwise settle it with an error.
        if not super().cancel():
            return False
        if (submission := self._submission) is not None:
            submission.cancel()
        return True

    def result(self, timeout: float | None = None) -> Outputs:
        try:
            return super().result(timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise

    def exception(self, timeout: float | None = None) -> BaseException | None:
        try:
            return super().exception(timeout)
        except KeyboardInterrupt:
            self.cancel()
            raise

    def add_done_callback(self, fn: _Callback) -> None:
        # asyncio's only wakes its loop, and need not queue behind a callback that may be that loop.
        if getattr(fn, "__module__", None) == "asyncio.futures":
            super().add_done_callback(cast(Any, fn))
        else:
            super().add_done_callback(lambda future: _dispatcher.call_back(fn, future))

    def __await__(self) -> Generator[Any, None, Outputs]:
        import asyncio  # Slow to import, and loaded already if anything awaits.

        return asyncio.wrap_future(self).__await__()


def _ends_by_exception() -> bool:
    """A prompt or a debugger also records the exceptions that it has handled."""
    traceback = getattr(sys, "last_traceback", None)
    return traceback is not None and traceback.tb_frame.f_back is None and not hasattr(sys, "ps1")


class _Dispatcher:
    """This process's futures in flight. Its threads start with the first of them."""

    def __init__(self) -> None:
        # Held while a future enters or leaves the table, and across a fork. Reentrant, because a
        # signal handler or a finaliser may submit.
        self.lock = threading.RLock()
        self._in_flight: dict[int, tuple[Future, Call]] = {}
        self._tickets = itertools.count(_LAST_TICKET + 1)
        self._completions = _native.CompletionQueue()
        self._callbacks: queue.SimpleQueue[tuple[_Callback, Any] | None] = queue.SimpleQueue()
        self._settler = threading.Thread(target=self._settle_all, name="plait-results", daemon=True)
        self._caller = threading.Thread(target=self._call_all, name="plait-callbacks", daemon=True)
        self._closed = False

    def submit(self, model: _native.Model, call: Call, priority: int) -> Future:
        future = Future()
        future._has_buffers = bool(call.buffers)
        with self.lock:
            if self._closed:
                raise Error("cannot submit a request while the interpreter exits", "cancelled")
            for thread in (self._caller, self._settler):
                if thread.ident is None:
                    thread.start()
            ticket = next(self._tickets)
            try:
                self._in_flight[ticket] = future, call
                future._submission = model.submit(
                    call.inputs, call.buffers, priority, self._completions, ticket
                )
            except BaseException:
                self._in_flight.pop(ticket, None)
                raise
        return future

    def call_back(self, callback: _Callback, future: Any) -> None:
        if threading.get_ident() == self._settler.ident:
            self._callbacks.put((callback, future))
        else:
            callback(future)

    def _settle_all(self) -> None:
        closing = False
        while not closing or self._in_flight:
            for ticket in self._completions.take():
                closing |= ticket == _LAST_TICKET
                self._settle(ticket)
        self._callbacks.put(None)

    def _settle(self, ticket: int) -> None:
        with self.lock:
            if ticket not in self._in_flight:
                return
            future, call = self._in_flight.pop(ticket)
            submission, future._submission = future._submission, None
            if future._stopped:
                future.cancel()
            if not future.set_running_or_notify_cancel() or submission is None:
                return
            try:
                future.set_result(call.unpack(submission.outputs()))
            except Exception as error:
                # The traceback would keep this frame, and with it the inputs and the model.
                future.set_exception(error.with_traceback(None))

    def _call_all(self) -> None:
        # A child that was forked in a callback has only this thread, and ends when it does.
        while self is _dispatcher and (call := self._callbacks.get()) is not None:
            try:
                call[0](call[1])
            except BaseException:
                logging.getLogger("plait").exception("a done-callback of %r raised", call[1])
            del call

    def close(self) -> None:
        """Waits for the futures and their callbacks, as executors do.

        Ctrl-C cancels them, and so does an uncaught exception as the cause of the exit.
        """
        with self.lock:
            self._closed = True
            futures = [future for future, _ in self._in_flight.values()]
        if self._settler.ident is None:
            return
        self._completions.post(_LAST_TICKET)
        has_failed = _ends_by_exception()
        try:
            if not has_failed:
                concurrent.futures.wait(futures)
        finally:
            # The settler cancels them, since their callbacks would hold up this thread.
            for future in futures:
                future._stopped = True
                if (submission := future._submission) is not None:
                    submission.cancel()
            self._settler.join()
        self._caller.join(_LAST_CALLBACKS_SECONDS if has_failed else None)

    def abandon(self) -> None:
        """In a forked child: the requests go on in the parent, and so do their callbacks."""
        for future, _ in self._in_flight.values():
            # Afresh, because a thread that the fork left behind may hold the future's lock.
            Future.__init__(future)
            future._submission = None
            future.cancel()
            future.set_running_or_notify_cancel()
        self._in_flight.clear()


_dispatcher = _Dispatcher()


def submit(model: _native.Model, call: Call, priority: int) -> Future:
    return _dispatcher.submit(model, call, priority)


def _restart_in_child() -> None:
    global _dispatcher
    inherited, _dispatcher = _dispatcher, _Dispatcher()
    inherited.abandon()


atexit.register(lambda: _dispatcher.close())
os.register_at_fork(
    before=lambda: _dispatcher.lock.acquire(),
    after_in_parent=lambda: _dispatcher.lock.release(),
    after_in_child=_restart_in_child,
)
