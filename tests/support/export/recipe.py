"""What an export is made from, and PyTorch's two ways to make it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

OPSET = 18
# For each axis, a name if it is dynamic.
Axes = tuple[str | None, ...]


@dataclass(frozen=True)
class Recipe:
    model: Any
    # Takes the model and the inputs, and returns the outputs.
    call: Callable[..., Any]
    # An example of each. The exporters take a size of 1 for a constant, and equal sizes for one.
    inputs: dict[str, tuple[Any, Axes]]
    outputs: list[str]

    def module(self) -> Any:
        recipe = self

        class Flat(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.model = recipe.model

            def forward(self, *inputs: Any) -> Any:
                return recipe.call(self.model, *inputs)

        return Flat().eval()

    def examples(self) -> tuple[Any, ...]:
        return tuple(example for example, _ in self.inputs.values())

    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        return {
            name: {axis: symbol for axis, symbol in enumerate(axes) if symbol}
            for name, (_, axes) in self.inputs.items()
        }


def torchscript(recipe: Recipe, path: Path) -> None:
    torch.onnx.export(
        recipe.module(),
        recipe.examples(),
        path,
        input_names=list(recipe.inputs),
        output_names=recipe.outputs,
        dynamic_axes=recipe.dynamic_axes(),
        opset_version=OPSET,
        dynamo=False,
    )


def dynamo(recipe: Recipe, path: Path) -> None:
    program = torch.onnx.export(
        recipe.module(),
        recipe.examples(),
        input_names=list(recipe.inputs),
        output_names=recipe.outputs,
        dynamic_shapes=(tuple(recipe.dynamic_axes().values()),),
        opset_version=OPSET,
        dynamo=True,
        verbose=False,
    )
    program.save(path, external_data=False)
