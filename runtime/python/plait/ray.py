"""Plait on many machines: a Ray Serve deployment and a Ray Data stage. It needs `plait[ray]`.

Each replica and each actor compiles the model itself, so a path must exist on every node.
"""

import math
from typing import Any

import numpy as np
from ray import data, serve
from starlette.requests import Request
from starlette.responses import JSONResponse

from plait._arrays import Outputs
from plait._core import Source, plain_source
from plait._error import Error
from plait._model import Model
from plait._model_files import ModelFiles, is_on_hub, pinned
from plait._recipe import Recipe

__all__ = ["deployment", "infer"]

_ROWS_AT_ONCE = 256


def _recipe(model: Source, cpus: float, options: dict[str, Any] | None) -> Recipe:
    """Ties all replicas or actors to the same weights, wherever and whenever they start."""
    # Ray only counts CPUs: left alone, every actor would start a thread for each core of its node.
    options = {"hint": "throughput", "threads": max(math.ceil(cpus), 1)} | (options or {})
    if isinstance(source := plain_source(model), bytes):
        return Recipe(source, options)
    if is_on_hub(source):
        return Recipe(pinned(source), options)
    return Recipe(source, options, ModelFiles(source).checksum() or None)


def _compile(recipe: Recipe) -> Model:
    model = Model(None, recipe)
    model._compile()
    return model


class _Replica:
    def __init__(self, recipe: Recipe) -> None:
        self._model = _compile(recipe)

    async def infer(self, inputs: dict[str, object], priority: int = 0) -> Outputs:
        return await self._model.submit(inputs, priority=priority)

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            inputs = await request.json()
        except (ValueError, RecursionError) as error:
            return JSONResponse({"error": f"the body is not valid JSON: {error}"}, 400)
        try:
            outputs = await self.infer(inputs)
        except Error as error:
            status = 400 if error.code == "invalid_argument" else 500
            return JSONResponse({"error": str(error)}, status)
        try:
            return JSONResponse({name: np.asarray(y).tolist() for name, y in outputs.items()})
        except ValueError as error:
            return JSONResponse({"error": f"JSON cannot hold the outputs: {error}"}, 500)


def deployment(
    model: Source,
    *,
    num_cpus: float = 1,
    num_gpus: float = 0,
    compile_options: dict[str, Any] | None = None,
    **options: Any,
) -> serve.Application:
    """An application for `serve.run`, whose replicas weave the calls that they have in hand.

    Its handle has `infer(inputs, priority=0)`, and over HTTP it takes and gives a JSON object of
    nested lists. `options` go to `serve.deployment`, and `compile_options` to `Core.compile`.
    """
    resources = {"num_cpus": num_cpus, "num_gpus": num_gpus} | options.pop("ray_actor_options", {})
    # Ray's own default of 5 would leave nothing to weave.
    options = {"name": "plait", "max_ongoing_requests": 64} | options
    bound: serve.Application = serve.deployment(
        _Replica, ray_actor_options=resources, **options
    ).bind(_recipe(model, resources["num_cpus"], compile_options))
    return bound


class _Stage:
    def __init__(self, recipe: Recipe, error_column: str | None) -> None:
        self._model = _compile(recipe)
        self._error_column = error_column

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        inputs = [info for info in self._model.inputs if info.name in batch]
        count = len(next(iter(batch.values())))
        futures = [
            self._model.submit(
                {i.name: _batch_of_one(batch[i.name][row], i.dtype) for i in inputs},
                share_inputs=True,
            )
            for row in range(count)
        ]
        columns = {info.name: np.empty(count, object) for info in self._model.outputs}
        errors = [""] * count
        for row, future in enumerate(futures):
            try:
                outputs = future.result()
                for name, column in columns.items():
                    column[row] = _row_of(name, outputs[name])
            except Error as error:
                if self._error_column is None:
                    raise
                errors[row] = str(error)
                for info in self._model.outputs:
                    rank = len(info.shape or ()) - 1
                    columns[info.name][row] = np.zeros((0,) * max(rank, 0), info.dtype)
        result = batch | {name: list(column) for name, column in columns.items()}
        return result if self._error_column is None else result | {self._error_column: errors}


def _batch_of_one(value: Any, dtype: np.dtype[Any] | None) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        return [value]
    # Ray makes Python's numbers 64 bits wide. As a list they take the input's type again.
    return np.asarray(value)[None] if value.dtype == dtype else [value.tolist()]


def _row_of(name: str, output: object) -> Any:
    if not isinstance(output, np.ndarray) or output.shape[:1] != (1,):
        raise Error(f"output {name!r} has no batch axis, so it cannot be a column")
    return output[0]


def infer(
    dataset: data.Dataset,
    model: Source,
    *,
    actors: int | None = None,
    num_cpus: float = 1,
    error_column: str | None = None,
    compile_options: dict[str, Any] | None = None,
    **options: Any,
) -> data.Dataset:
    """Adds a column for each of the model's outputs, from the columns named as its inputs.

    Each row is one request with a batch of one, so rows may differ in length and need no padding.
    A row that fails ends the job, unless `error_column` names a column for its message. `options`
    go to `Dataset.map_batches`, and `compile_options` to `Core.compile`.
    """
    pool = data.ActorPoolStrategy(size=actors) if actors else data.ActorPoolStrategy()
    return dataset.map_batches(
        _Stage,
        fn_constructor_args=(_recipe(model, num_cpus, compile_options), error_column),
        num_cpus=num_cpus,
        **({"batch_size": _ROWS_AT_ONCE, "compute": pool} | options),
    )
