"""Exports microsoft/resnet-50 to ONNX, with a dynamic batch.

The model takes `pixel_values` [batch, 3, 224, 224] and gives `logits` [batch, 1000].
"""

import argparse
from pathlib import Path

import torch
from transformers import ResNetForImageClassification

REPOSITORY = "microsoft/resnet-50"


def export(path: Path) -> None:
    """Writes the model to `path`, which appears only once it is whole."""
    model = ResNetForImageClassification.from_pretrained(REPOSITORY).eval()
    program = torch.onnx.export(
        model,
        # A batch of 1 in the example would be taken for a constant.
        (torch.zeros(2, 3, 224, 224),),
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        opset_version=18,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.onnx")
    program.save(partial, external_data=False)
    partial.replace(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    export(parser.parse_args().output)
