"""A compiled model."""

import threading
from collections.abc import Mapping

from plait import _futures, _native
from plait._arrays import Outputs, Signature, TensorInfo
from plait._error import Error


class Model:
    """What `Core.compile` returns. Any thread may use it; requests in flight keep it alive."""

    __module__ = "plait"

    def __init__(self, compiled: _native.Model) -> None:
        self._compiled = compiled
        self._signature = Signature(compiled)

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._signature.inputs.values())

    @property
    def outputs(self) -> list[TensorInfo]:
        return list(self._signature.outputs)

    def infer(self, inputs: Mapping[str, object]) -> Outputs:
        """Runs one request, and returns its outputs by name, in the model's order."""
        packed = self._signature.pack(inputs)
        # Only the main thread receives signals; the others save the hand-over to a worker.
        if threading.get_ident() == threading.main_thread().ident:
            return self._signature.unpack(self._compiled.infer_interruptibly(packed))
        return self._signature.unpack(self._compiled.infer(packed))

    def submit(self, inputs: Mapping[str, object]) -> _futures.Future:
        """Queues one request, and never waits. Errors, bad inputs included, are in the future.

        The inputs are not copied: leave them unchanged until the future is done.
        """
        try:
            packed = self._signature.pack(inputs)
        except Error as error:
            failed = _futures.Future()
            failed.set_exception(error)
            return failed
        return _futures.submit(self._compiled, self._signature, packed)
