"""Runs the sessions of ONNX Runtime on Plait, with no change to the program that makes them.

usage: python -m plait.onnxruntime [-o NAME=VALUE]... (SCRIPT | -m MODULE) [ARGS]
"""

import argparse
import contextlib
import functools
import logging
import runpy
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from plait import _native
from plait._error import Error

__all__ = ["enable", "library_path"]

_NAME = "PlaitExecutionProvider"
_CPU = "CPUExecutionProvider"
_OLDEST = (1, 24)

_log = logging.getLogger("plait.onnxruntime")
_lock = threading.Lock()
_options: dict[str, str] = {}


def library_path() -> str:
    """The execution provider, for `register_execution_provider_library` in any language."""
    return str(Path(_native.__file__).parent / "lib" / "libplait_onnxruntime.so")


def _import_onnxruntime() -> Any:
    needed = f"Plait's execution provider needs onnxruntime {_OLDEST[0]}.{_OLDEST[1]} or later"
    try:
        import onnxruntime
    except ImportError as error:
        raise Error(f"{needed}: {error}", "unavailable") from error
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < _OLDEST:
        raise Error(f"{needed}, and this is {onnxruntime.__version__}", "unsupported")
    return onnxruntime


def _plait_devices(ort: Any) -> list[Any]:
    return [device for device in ort.get_ep_devices() if device.ep_name == _NAME]


def _with_plait(
    providers: Sequence[Any], provider_options: Sequence[Any] | None, options: dict[str, str]
) -> list[tuple[str, Any]]:
    """Each provider with its options. Plait stands just before the CPU's, or earlier if named."""
    if providers and provider_options:
        providers = list(zip(providers, provider_options, strict=True))
    pairs: list[tuple[str, Any]] = [
        (each, {}) if isinstance(each, str) else each for each in providers
    ]
    own: Any = next((given for name, given in pairs if name == _NAME), {})
    names = [name for name, _ in pairs]
    place = next((i for i, name in enumerate(names) if name in (_NAME, _CPU)), len(names))
    later = [pair for pair in pairs[place:] if pair[0] != _NAME]
    return [*pairs[:place], (_NAME, options | dict(own)), *later]


def _record_placement(settings: Any) -> None:
    key = "session.record_ep_graph_assignment_info"
    with contextlib.suppress(RuntimeError):
        if settings.get_session_config_entry(key) == "1":
            return
    settings.add_session_config_entry(key, "1")


def _report(session: Any) -> None:
    parts = session.get_provider_graph_assignment_info()
    own = [len(part.get_nodes()) for part in parts if part.ep_name == _NAME]
    left = [node.op_type for part in parts if part.ep_name != _NAME for node in part.get_nodes()]
    _log.info(
        "Plait runs %d of %d nodes of %s, in %d partition%s%s",
        sum(own),
        sum(own) + len(left),
        repr(session._model_path) if session._model_path else "a model",
        len(own),
        "" if len(own) == 1 else "s",
        f"; ONNX Runtime runs {', '.join(sorted(set(left)))}" if left else "",
    )


def _wrap(ort: Any, create: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(create)
    def create_with_plait(
        session: Any, providers: Any, provider_options: Any, *args: Any, **kwargs: Any
    ) -> None:
        settings = session._sess_options = session._sess_options or ort.SessionOptions()
        # A saved model can hold no compiled nodes, and a fallback means that a provider has failed.
        falls_back = providers is getattr(session, "_fallback_providers", object())
        # ONNX Runtime has its own messages for these.
        is_wrong = isinstance(providers, str) or (
            providers and provider_options and len(providers) != len(provider_options)
        )
        if settings.optimized_model_filepath or falls_back or is_wrong:
            return create(session, providers, provider_options, *args, **kwargs)
        options = {"threads": str(max(settings.intra_op_num_threads, 0))} | _options
        reports = _log.isEnabledFor(logging.INFO)
        if reports:
            _record_placement(settings)
        if providers or not settings.has_providers():
            providers = _with_plait(providers or [], provider_options, options)
        else:
            # Options that an earlier session has used have the provider already.
            with contextlib.suppress(RuntimeError):
                settings.add_provider_for_devices(_plait_devices(ort), options)
        create(session, providers, None, *args, **kwargs)
        return _report(session) if reports else None

    return create_with_plait


def enable(**options: object) -> None:
    """Puts Plait just before the CPU's provider in every session that is made from now on.

    `options` are the provider's, such as `precision="bf16"`. They replace those of an earlier call.
    """
    ort = _import_onnxruntime()
    texts = {name: str(value) for name, value in options.items()}
    for name, value in texts.items():
        _native.check_option(name, value)
    with _lock:
        if not _plait_devices(ort):
            ort.register_execution_provider_library(_NAME, library_path())
        create = ort.InferenceSession._create_inference_session
        if create.__code__.co_name != "create_with_plait":
            ort.InferenceSession._create_inference_session = _wrap(ort, create)
        _options.clear()
        _options.update(texts)


def _main() -> None:
    parser = argparse.ArgumentParser(
        "python -m plait.onnxruntime", description="Runs a program with Plait inside ONNX Runtime."
    )
    parser.add_argument(
        "-o", action="append", default=[], metavar="NAME=VALUE", help="an option of the provider"
    )
    parser.add_argument("-m", action="store_true", help="SCRIPT is the name of a module")
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT [ARGS]")
    given = parser.parse_args()
    if not given.command:
        parser.error("name a script, or a module with -m")
    target = given.command[0]
    if not given.m and not Path(target).exists():
        parser.error(f"there is no file {target!r}")
    try:
        enable(**dict(option.partition("=")[::2] for option in given.o))
    except Error as error:
        sys.exit(f"error: {error}")
    _log.setLevel(logging.INFO)
    _log.addHandler(logging.StreamHandler())
    _log.propagate = False
    sys.argv = given.command
    if given.m:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        # As `python SCRIPT` has it.
        sys.path[0] = str(Path(target).resolve().parent)
        runpy.run_path(target, run_name="__main__")


if __name__ == "__main__":
    # By its own name, so that the program finds this state if it imports the module too.
    import plait.onnxruntime

    plait.onnxruntime._main()
