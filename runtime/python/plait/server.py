"""The server of `plait serve`, in this process. `python -m plait.server` is that command."""

import ctypes
import os
import signal
import sys
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

from plait import _native
from plait._error import CODES, Error

__all__ = ["Server"]

# A worker finds this very package, however its parent did, and nothing in the current folder.
_LAUNCH = "import sys; sys.path[:] = {!r}; from plait.server import _main; sys.exit(_main())"


def _library() -> ctypes.CDLL:
    path = Path(_native.__file__).with_name("lib") / "libplait_server.so"
    if not path.exists():
        raise Error(f"this build has no server: there is no {path}", "not_found")
    library = ctypes.CDLL(str(path))
    library.plait_server_start.restype = ctypes.c_void_p
    return library


def _c_words(words: Iterable[str]) -> ctypes.Array[ctypes.c_char_p]:
    encoded = [os.fsencode(word) for word in words]
    return (ctypes.c_char_p * (len(encoded) + 1))(*encoded)


def _launcher() -> ctypes.Array[ctypes.c_char_p]:
    return _c_words([sys.executable, "-c", _LAUNCH.format([os.fspath(p) for p in sys.path])])


def _flags(name: str, value: object) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    for each in value if isinstance(value, list | tuple) else [value]:
        if each is True:
            yield flag
        elif each is not None and each is not False:
            yield f"{flag}={each}"


def _stop(library: ctypes.CDLL, handle: int, process: int) -> None:
    # A forked child has none of the server's threads.
    if os.getpid() == process:
        library.plait_server_stop(ctypes.c_void_p(handle))


class Server:
    """Serves on threads of its own until it is closed or dropped, or the interpreter exits.

    Each model is `[NAME=]MODEL`, and the options are those of `plait serve`, such as `http_port=0`
    or `allow_load=True`. The constructor returns once the models are loaded.
    """

    http_port: int
    grpc_port: int

    def __init__(self, *models: str | os.PathLike[str], **options: object) -> None:
        flags = [flag for name, value in options.items() for flag in _flags(name, value)]
        arguments = _c_words([*(os.fspath(model) for model in models), *flags])
        library = _library()
        ports, code = (ctypes.c_int * 2)(), ctypes.c_int()
        error = ctypes.create_string_buffer(4096)
        handle = library.plait_server_start(
            _launcher(), arguments, ports, ctypes.byref(code), error, ctypes.c_size_t(len(error))
        )
        if handle is None:
            raise Error(error.value.decode(), CODES[code.value - 1])
        self.http_port, self.grpc_port = ports
        self._stop = weakref.finalize(self, _stop, library, handle, os.getpid())

    def close(self) -> None:
        """Drains, as SIGTERM makes the command do."""
        self._stop()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _main() -> int:
    if sys.argv[1:2] == ["--for-text"]:
        from plait._routes import process

        return process._main()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return int(_library().plait_server_main(_launcher(), _c_words(sys.argv[1:])))


if __name__ == "__main__":
    sys.exit(_main())
