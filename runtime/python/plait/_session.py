"""ONNX Runtime's interface, for programs that were written for it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from plait._arrays import ELEMENT_TYPES
from plait._core import Core, Source
from plait._error import Error
from plait._signature import TensorInfo

_Provider: TypeAlias = str | tuple[str, Mapping[str, Any]]

_CPU = "CPUExecutionProvider"
_DEVICES = {_CPU: "cpu", "CUDAExecutionProvider": "cuda"}


class _ThreadOptions(Protocol):
    intra_op_num_threads: int


@dataclass
class SessionOptions:
    """`intra_op_num_threads` is `Core.compile`'s `threads`. Other settings have no effect."""

    __module__ = "plait"

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]


def _node_arg(info: TensorInfo) -> NodeArg:
    kind = f"tensor({'undefined' if info.dtype is None else ELEMENT_TYPES[info.dtype].onnx_name})"
    if info.key_dtype is not None:
        kind = f"map({ELEMENT_TYPES[info.key_dtype].onnx_name},{kind})"
    kind = f"seq({kind})" if info.is_sequence else kind
    kind = f"optional({kind})" if info.is_optional else kind
    return NodeArg(info.name, kind, [None if size == "" else size for size in info.shape or ()])


def _choose(
    core: Core, providers: Sequence[_Provider], options: Sequence[Mapping[str, Any]] | None
) -> tuple[str, str]:
    """The first provider that is available, or else the CPU's; and its device."""
    if isinstance(providers, str):
        raise Error(f"providers must be a list, such as [{providers!r}]")
    if options is not None and len(options) != len(providers):
        raise Error(f"there are {len(providers)} providers, but {len(options)} provider_options")
    for index, provider in enumerate(providers):
        if isinstance(provider, str):
            name, settings = provider, options[index] if options else {}
        else:
            name, settings = provider
        device = _DEVICES.get(name, name)
        if device == "cpu":
            return name, device
        # Only now, since listing them starts the GPUs' drivers.
        available = [known.name for known in core.devices() if known.available]
        number = int(settings.get("device_id", 0))
        if f"{device}:{number}" in available:
            return name, f"{device}:{number}"
        if number == 0 and device in available:
            return name, device
        message = f"provider {name!r} is not available; Plait's devices are {available}"
        warnings.warn(message, stacklevel=3)
    return _CPU, "cpu"


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. A provider may also be a device's name."""

    __module__ = "plait"

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: _ThreadOptions | None = None,
        providers: Sequence[_Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        core = Core()
        self._provider, device = _choose(core, providers or [], provider_options)
        threads = 0 if sess_options is None else sess_options.intra_op_num_threads
        self._model = core.compile(path_or_bytes, device=device, threads=threads)

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self._model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(info) for info in self._model.outputs]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._model.metadata)

    def get_providers(self) -> list[str]:
        """The provider in use, and the CPU's, which runs what that one declines."""
        return list(dict.fromkeys([self._provider, _CPU]))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
    ) -> list[Any]:
        """The named outputs, or all of them. `run_options` has no effect."""
        known = [info.name for info in self._model.outputs]
        if isinstance(output_names, str):
            raise Error(f"output_names must be a list, such as [{output_names!r}]")
        for name in output_names or ():
            if name not in known:
                raise Error(f"the model has no output {name!r}; its outputs are {known}")
        outputs = self._model.infer(input_feed)
        return [outputs[name] for name in output_names or known]
