"""A compiled model."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass

from plait import _checks, _futures, _native
from plait._arrays import Outputs
from plait._error import Error
from plait._model_files import ModelFiles
from plait._recipe import Recipe
from plait._signature import Call, Signature, TensorInfo


@dataclass(frozen=True)
class StepProfile:
    """What one step has cost so far. One call may serve several woven requests.

    `flops` is over all calls. `peak` is the f32 operations a second that a stream can do at most.
    Each is 0 where it is not known.
    """

    __module__ = "plait"

    node: str
    device: str
    kernel: str
    calls: int
    seconds: float
    flops: float
    peak: float


def _priority(value: object) -> int:
    return _checks.integer("priority", value, -(2**31), 2**31 - 1)


class Model:
    """What `Core.compile` returns. Any thread may use it; requests in flight keep it alive.

    It pickles as its source and options. The copy compiles when it is first used, and fails then
    unless it finds the same weights.
    """

    __module__ = "plait"

    def __init__(
        self, compiled: _native.Model | None, recipe: Recipe, files: ModelFiles | None = None
    ) -> None:
        self._parts = None if compiled is None else (compiled, Signature(compiled))
        self._recipe, self._files = recipe, files
        # By process, since a fork may find the parent's held.
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[type["Model"], tuple[None, Recipe]]:
        # Compiling waits for the first use: a pool whose worker fails to unpickle a task hangs.
        return Model, (None, self._recipe.tied_to(self._files) if self._files else self._recipe)

    def __copy__(self) -> "Model":
        return self

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def _compile(self) -> tuple[_native.Model, Signature]:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._parts is None:
                self._recipe.check_dates()
                compiled, _, files = self._recipe.compile(_native.Core())
                if files:
                    self._recipe.check_content(files)
                self._parts = compiled, Signature(compiled)
        assert self._parts is not None
        return self._parts

    @property
    def _compiled(self) -> _native.Model:
        return (self._parts or self._compile())[0]

    @property
    def _signature(self) -> Signature:
        return (self._parts or self._compile())[1]

    @property
    def inputs(self) -> list[TensorInfo]:
        return list(self._signature.inputs.values())

    @property
    def inputs_with_defaults(self) -> list[TensorInfo]:
        """The further inputs that have a default in the file. Giving one runs a variant."""
        return list(self._signature.defaults.values())

    @property
    def outputs(self) -> list[TensorInfo]:
        return list(self._signature.outputs)

    @property
    def metadata(self) -> dict[str, str]:
        """The file's `metadata_props`."""
        return self._compiled.metadata()

    @property
    def streams(self) -> int:
        """How many requests, or woven groups of requests, run at once."""
        return self._compiled.streams()

    def describe(self) -> str:
        """A report for people: which device runs what and why. Its format may change."""
        return self._compiled.describe()

    def profile(self) -> list[StepProfile]:
        """The cost of each step, in running order. Empty without `profile=True`."""
        return [StepProfile(*step) for step in self._compiled.profile()]

    def trace(self) -> str:
        """JSON for Perfetto or chrome://tracing. It has no events without `profile=True`."""
        return self._compiled.trace()

    def infer(
        self,
        inputs: Mapping[str, object],
        *,
        out: Mapping[str, object] | None = None,
        priority: int = 0,
    ) -> Outputs:
        """Runs one request, and returns its outputs by name, in the model's order.

        An output that is named in `out` is written to the start of that array, which must have its
        type and at least its number of elements. The result is then a view of it. Inputs and such
        arrays may lie on a GPU. A queued request of higher `priority` goes first.
        """
        call = Call(self._signature, inputs, out, shares=True)
        # Only the main thread receives signals; the others save the hand-over to a worker.
        is_main = threading.get_ident() == threading.main_thread().ident
        run = self._compiled.infer_interruptibly if is_main else self._compiled.infer
        return call.unpack(run(call.inputs, call.buffers, _priority(priority)))

    def submit(
        self,
        inputs: Mapping[str, object],
        *,
        out: Mapping[str, object] | None = None,
        priority: int = 0,
        share_inputs: bool = False,
    ) -> _futures.Future:
        """Queues one request, and never waits. Errors, bad inputs included, are in the future.

        Inputs on the host are copied, unless `share_inputs` is true. Shared ones, and those on a
        GPU, must stay unchanged until the future is done. The other options are those of `infer`.
        """
        try:
            priority = _priority(priority)
            call = Call(self._signature, inputs, out, _checks.flag("share_inputs", share_inputs))
        except Error as error:
            failed = _futures.Future()
            failed.set_exception(error)
            return failed
        return _futures.submit(self._compiled, call, priority)
