"""The C++ API, reduced to what the package needs. Types are ONNX's numbers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Name, type, and an aligned C-contiguous array in the machine's byte order.
_Inputs: TypeAlias = list[tuple[str, int, NDArray[Any]]]
# Shape and bytes, in the model's order.
_Outputs: TypeAlias = list[tuple[list[int], NDArray[np.uint8]]]
# Name, type and shape.
_Ports: TypeAlias = list[tuple[str, int, list[int | str]]]

def version() -> str: ...
def bfloat16_bits(tensor: object, /) -> NDArray[np.uint16] | None: ...

class CompletionQueue:
    def post(self, ticket: int, /) -> None: ...
    def take(self) -> list[int]: ...

class Submission:
    def cancel(self) -> None: ...
    def outputs(self) -> _Outputs: ...

class Model:
    def inputs(self) -> _Ports: ...
    def outputs(self) -> _Ports: ...
    def infer(self, inputs: _Inputs, /) -> _Outputs: ...
    def infer_interruptibly(self, inputs: _Inputs, /) -> _Outputs: ...
    def submit(self, inputs: _Inputs, queue: CompletionQueue, ticket: int, /) -> Submission: ...

class Core:
    def devices(self) -> list[tuple[str, str, bool]]: ...
    def compile(
        self,
        source: bytes | memoryview,
        is_path: bool,
        device: str,
        throughput: bool,
        threads: int,
        streams: int,
        /,
    ) -> Model: ...
