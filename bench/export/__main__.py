"""Exports a pretrained model to ONNX. It runs in the export environment: see tools/export-model."""

import argparse
from pathlib import Path

import torch

from bench.export import speech, text, vision
from bench.export.recipe import dynamo, torchscript

EXPORTS = {
    "bert": (text.bert, torchscript),
    "bert-dynamo": (text.bert, dynamo),
    "distilbert": (text.distilbert, torchscript),
    "t5-encoder": (text.t5_encoder, torchscript),
    "t5-decoder": (text.t5_decoder, torchscript),
    "distilgpt2": (text.distilgpt2, torchscript),
    "distilgpt2-dynamo": (text.distilgpt2, dynamo),
    "vit": (vision.vit, torchscript),
    "detr": (vision.detr, torchscript),
    "detr-dynamo": (vision.detr, dynamo),
    "resnet18": (vision.resnet18, torchscript),
    "resnet18-dynamo": (vision.resnet18, dynamo),
    "resnet50": (vision.resnet50, dynamo),
    "whisper-encoder": (speech.whisper_encoder, torchscript),
    "whisper-decoder": (speech.whisper_decoder, torchscript),
    "wav2vec2": (speech.wav2vec2, torchscript),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/export-model", description=__doc__)
    parser.add_argument("name", choices=EXPORTS)
    parser.add_argument("output", type=Path, help="the ONNX file, which appears once it is whole")
    arguments = parser.parse_args()
    recipe, export = EXPORTS[arguments.name]
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    partial = arguments.output.with_suffix(".partial")
    with torch.no_grad():
        export(recipe(), partial)
    partial.replace(arguments.output)


if __name__ == "__main__":
    main()
