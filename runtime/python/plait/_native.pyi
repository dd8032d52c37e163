"""The C++ API, reduced to what the package needs. Types are ONNX's numbers."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Device, shape, address, size in bytes and owner.
_OnDevice: TypeAlias = tuple[str, tuple[int, ...], int, int, object]
# An array is aligned, C-contiguous and in native byte order.
_Value: TypeAlias = NDArray[Any] | list[NDArray[Any]] | _OnDevice | None
# Name, type and value.
_Inputs: TypeAlias = list[tuple[str, int, _Value]]
# Type, shape, and bytes, strings, or device, address and owner.
_Dense: TypeAlias = tuple[int, list[int], NDArray[np.uint8] | list[bytes] | tuple[str, int, object]]
# In the model's order.
_Outputs: TypeAlias = list[_Dense | list[_Dense] | None]
# Name, type, shape, and whether it is a sequence and whether optional.
_Ports: TypeAlias = list[tuple[str, int, list[int | str] | None, bool, bool]]

def version() -> str: ...
def bfloat16_bits(tensor: object, /) -> NDArray[np.uint16] | None: ...
def from_cuda_capsule(
    capsule: object, /
) -> tuple[int, int, int, list[int], int, bool, object] | None: ...
def to_cuda_capsule(
    device: int, code: int, bits: int, shape: tuple[int, ...], address: int, owner: object, /
) -> object: ...

class CompletionQueue:
    def post(self, ticket: int, /) -> None: ...
    def take(self) -> list[int]: ...

class Mailbox:
    def serve_call(self, process: Callable[[int, Any, Any], str], /) -> bool: ...
    def take_ready(self) -> list[int]: ...
    def close(self) -> None: ...

class Tokens:
    def is_ready(self) -> bool: ...
    def next(self) -> tuple[int, float, list[tuple[int, float]]] | None: ...
    def cancel(self) -> None: ...
    def close(self) -> None: ...

class Engine:
    def start(
        self, prompt: list[int], options: dict[str, Any], has_processors: bool, ticket: int, /
    ) -> Tokens: ...
    def close(self) -> None: ...

def make_engine(
    core: Core,
    model: bytes,
    mailbox: Mailbox,
    device: str,
    precision: int,
    threads: int,
    context_length: int,
    cache_bytes: int,
    queue_limit: int,
    /,
) -> Engine: ...

class Submission:
    def cancel(self) -> None: ...
    def stop(self) -> None: ...
    def outputs(self) -> _Outputs: ...

class Model:
    def inputs(self) -> _Ports: ...
    def outputs(self) -> _Ports: ...
    def metadata(self) -> dict[str, str]: ...
    def infer(self, inputs: _Inputs, buffers: _Inputs, /) -> _Outputs: ...
    def infer_interruptibly(self, inputs: _Inputs, buffers: _Inputs, /) -> _Outputs: ...
    def submit(
        self,
        inputs: _Inputs,
        buffers: _Inputs,
        priority: int,
        queue: CompletionQueue,
        ticket: int,
        /,
    ) -> Submission: ...

class Core:
    def devices(self) -> list[tuple[str, str, bool]]: ...
    def copy(self, item: _Inputs, device: str, /) -> _Dense: ...
    def compile(
        self,
        source: bytes | memoryview,
        is_path: bool,
        device: str,
        fallback: bool,
        throughput: bool,
        precision: int,
        threads: int,
        streams: int,
        dimensions: list[tuple[str, int, int]],
        outputs: list[str],
        cache_dir: bytes,
        cache_dir_bytes: int,
        /,
    ) -> Model: ...
