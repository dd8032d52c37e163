"""Plait runs ONNX models, and weaves concurrent requests through one pass over the weights."""

import importlib as _importlib
import types as _types

try:
    from plait import _native
except ImportError as _failure:
    if "libstdc++" not in str(_failure):
        raise
    raise ImportError(
        f"{_failure}\nThis process has loaded an older C++ library than Plait was built with. "
        "Import plait first, use the Python of the environment that built it, or name that "
        "environment's lib/libstdc++.so.6 in LD_PRELOAD."
    ) from None

from plait._core import Core, DeviceInfo
from plait._device_arrays import DeviceArray
from plait._error import Error
from plait._futures import Future
from plait._model import Model, StepProfile
from plait._session import InferenceSession, SessionOptions
from plait._signature import TensorInfo
from plait._speech.transcriber import Transcriber
from plait._speech.transcript import Segment, Transcript
from plait._text.encoder import Encoder
from plait._text.generation import Generation, Token
from plait._text.generator import Generator

__all__ = [
    "Core",
    "DeviceArray",
    "DeviceInfo",
    "Encoder",
    "Error",
    "Future",
    "Generation",
    "Generator",
    "InferenceSession",
    "Model",
    "Segment",
    "SessionOptions",
    "StepProfile",
    "TensorInfo",
    "Token",
    "Transcriber",
    "Transcript",
]
__version__: str = _native.version()


def __getattr__(name: str) -> _types.ModuleType:
    # On demand, because nothing else needs the packages that they are for.
    if name in ("backend", "onnxruntime"):
        return _importlib.import_module(f"plait.{name}")
    raise AttributeError(f"module 'plait' has no attribute {name!r}")
