"""The modules of sentence-transformers that follow the pooling."""

import math
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from plait import _checks
from plait._error import Error
from plait._text.files import TextFiles, library
from plait._text.settings import Settings
from plait._text.task import Vectors, sigmoid

Layer: TypeAlias = Callable[[Vectors], Any]

_ACTIVATIONS: dict[str, Layer] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "Sigmoid": sigmoid,
    "ReLU": lambda x: np.maximum(x, 0),
    "SiLU": lambda x: x * sigmoid(x),
    "GELU": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}
_TYPES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16, "F64": np.float64}


def unit(vector: Vectors) -> Vectors:
    return np.asarray(vector / max(math.sqrt(vector @ vector), 1e-12), np.float32)


def activation(settings: Settings, key: str, path: object) -> Layer:
    """`path` names a class of PyTorch's."""
    package, _, name = str(path).rpartition(".")
    if not package.startswith("torch.nn") or name not in _ACTIVATIONS:
        raise settings.cannot_follow(key, path)
    return _ACTIVATIONS[name]


def _weights(files: TextFiles, folder: str, **shapes: tuple[int, ...]) -> list[Vectors]:
    """By the last part of their names."""
    name = str(PurePosixPath(folder, "model.safetensors"))
    if (content := files.read(name)) is None:
        cause = f"'{files.place}' has no {name}: save the model with a newer sentence-transformers"
        raise Error(cause, "unsupported")
    deserialize = library("safetensors").deserialize
    try:
        found = {
            key.rpartition(".")[2]: np.frombuffer(each["data"], _TYPES[each["dtype"]]).reshape(
                each["shape"]
            )
            for key, each in deserialize(content)
        }
    except Exception as error:
        raise files.damaged(name, repr(error)) from None
    if (sizes := {key: array.shape for key, array in found.items()}) != shapes:
        raise files.damaged(name, f"it has {sizes}, but config.json asks for {shapes}")
    return [found[key].astype(np.float32) for key in shapes]


def _sized(settings: Settings, width: int, layer: Layer) -> Layer:
    def checked(vector: Vectors) -> Any:
        if len(vector) != width:
            raise settings.damaged(f"it takes {width} features, but gets {len(vector)}")
        return layer(vector)

    return checked


def _dense(files: TextFiles, folder: str) -> Layer:
    settings = Settings(files, folder, "config.json", needed=True)
    given, made = (
        settings.get(f"{end}_features", _checks.integer, 1) or 0 for end in ("in", "out")
    )
    for key in "module_input_name", "module_output_name":
        settings.refuse_all_but(key, "sentence_embedding")
    known = "in_features out_features bias activation_function module_input_name module_output_name"
    for key in settings.values.keys() - known.split():
        settings.refuse_all_but(key, None)
    key = "activation_function"
    last = activation(settings, key, settings.values.get(key, "torch.nn.Tanh"))
    shapes = {} if settings.get("bias", _checks.flag) is False else {"bias": (made,)}
    weight, *bias = _weights(files, folder, weight=(made, given), **shapes)
    return _sized(settings, given, lambda x: last(weight @ x + sum(bias)))


def _layer_norm(files: TextFiles, folder: str) -> Layer:
    settings = Settings(files, folder, "config.json", needed=True)
    width = settings.get("dimension", _checks.integer, 1) or 0
    scale, bias = _weights(files, folder, weight=(width,), bias=(width,))
    return _sized(
        settings, width, lambda x: (x - x.mean()) / np.sqrt(x.var() + 1e-5) * scale + bias
    )


# What loads each from its folder.
LAYERS: dict[str, Callable[[TextFiles, str], Layer]] = {
    "Dense": _dense,
    "LayerNorm": _layer_norm,
    "Normalize": lambda *_: unit,
}
