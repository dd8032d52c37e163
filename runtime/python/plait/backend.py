"""Plait behind the `onnx.backend` interface. A device is one of Plait's, in any case."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import BackendRep, namedtupledict

from plait._core import Core
from plait._error import Error
from plait._model import Model

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

# Callers such as ONNX's test runner pass keywords of their own as well.
_COMPILE_OPTIONS = inspect.getfullargspec(Core.compile).kwonlyargs


def _by_name(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error(f"{len(values)} inputs were given, but the model takes {names}")
    return dict(zip(names, values, strict=True))


def _device_name(device: str) -> str:
    return device.lower().removesuffix(":0")


class _Prepared(BackendRep):
    def __init__(self, model: Model) -> None:
        self._model = model
        self._names = [info.name for info in model.outputs]
        self._result = namedtupledict("Outputs", self._names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. The result has the outputs by position and by name."""
        outputs = self._model.infer(_by_name([info.name for info in self._model.inputs], inputs))
        return self._result(*(outputs[name] for name in self._names))


def supports_device(device: str) -> bool:
    # Listing the devices would start the GPUs' drivers.
    if _device_name(device) == "cpu":
        return True
    names = [_device_name(info.name) for info in Core().devices() if info.available]
    return _device_name(device) in names


def prepare(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
    options = {name: kwargs[name] for name in _COMPILE_OPTIONS if name in kwargs}
    content = model.SerializeToString()
    return _Prepared(Core().compile(content, device=_device_name(device), **options))


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
    """False if Plait lacks the device or something that the model uses. A broken model raises."""
    if not supports_device(device):
        return False
    try:
        prepare(model, device, **kwargs)
    except Error as error:
        if error.code != "unsupported":
            raise
        return False
    return True


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> tuple[Any, ...]:
    """Runs one node, at `opset_version` if that is given and else at the newest."""
    # As constants, so that they may also be shapes and axes.
    given = _by_name([name for name in node.input if name], inputs)
    constants = [onnx.numpy_helper.from_array(np.asarray(given[name]), name) for name in given]
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
    newest = 1 if node.domain not in ("", "ai.onnx") else onnx.defs.onnx_opset_version()
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "node", [], outputs, constants),
        opset_imports=[onnx.helper.make_opsetid(node.domain, kwargs.get("opset_version", newest))],
    )
    return run_model(model, [], device, **kwargs)
