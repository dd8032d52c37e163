"""What an encoder's tasks have in common. They neither hold the model nor run it."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from plait._error import Error
from plait._text.encoder_inputs import EncoderInputs, Tokens

Json: TypeAlias = dict[str, Any]
Vectors: TypeAlias = NDArray[np.float32]
# By name: the type of each input, and the rank of each output or else 0.
InputTypes: TypeAlias = Mapping[str, Any]
OutputRanks: TypeAlias = Mapping[str, int]

INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")


class Task:
    name: str
    # The one of the model's outputs that it reads.
    output: str

    def __init__(self, inputs: EncoderInputs, types: InputTypes) -> None:
        self.inputs, self._types = inputs, types

    def tensors(self, tokens: Tokens) -> dict[str, NDArray[Any]]:
        count, first = len(tokens.ids), self.inputs.first_position
        rows = tokens.ids, [1] * count, tokens.type_ids, range(first, first + count)
        values = dict(zip(INPUTS, rows, strict=True))
        return {name: np.array([values[name]], dtype) for name, dtype in self._types.items()}

    def describe(self) -> Json:
        """As text-embeddings-inference's `model_type`."""
        raise NotImplementedError


def finite(values: Any, what: str) -> Vectors:
    array: Vectors = np.asarray(values, np.float32)
    if not np.isfinite(array).all():
        raise Error(f"the model's {what} is not finite", "internal")
    return array


def sigmoid(values: Vectors) -> Vectors:
    return np.asarray(np.exp(-np.logaddexp(0, -values)), np.float32)


def softmax(values: Vectors) -> Vectors:
    powers = np.exp(values - values.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True), np.float32)
