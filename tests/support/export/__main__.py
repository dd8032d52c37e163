"""Exports a pretrained model to ONNX. It runs in the export environment: see tools/export-model."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tests.support.export import greedy, seeded, speech, text, vision
from tests.support.export.recipe import dynamo, torchscript

EXPORTS: dict[str, tuple[Callable[[], Any], Callable[[Any, Path], None]]] = {
    "bert": (text.bert, torchscript),
    "bert-dynamo": (text.bert, dynamo),
    "distilbert": (text.distilbert, torchscript),
    "t5-encoder": (text.t5_encoder, torchscript),
    "t5-decoder": (text.t5_decoder, torchscript),
    "distilgpt2": (partial(text.decoder, "distilgpt2"), torchscript),
    "distilgpt2-dynamo": (partial(text.decoder, "distilgpt2"), dynamo),
    "smollm2": (partial(text.decoder, "smollm2"), torchscript),
    "distilgpt2-greedy.json": (partial(greedy.continuations, "distilgpt2"), greedy.save),
    "smollm2-greedy.json": (partial(greedy.continuations, "smollm2"), greedy.save),
    "vit": (vision.vit, torchscript),
    "detr": (vision.detr, torchscript),
    "detr-dynamo": (vision.detr, dynamo),
    "resnet18": (vision.resnet18, torchscript),
    "resnet18-dynamo": (vision.resnet18, dynamo),
    "resnet50": (vision.resnet50, dynamo),
    "whisper-encoder": (speech.whisper_encoder, torchscript),
    "whisper-decoder": (speech.whisper_decoder, torchscript),
    "wav2vec2": (speech.wav2vec2, torchscript),
    "reranker": (text.reranker, torchscript),
    "mobilenet-v2": (partial(seeded.classifier, "mobilenet_v2"), torchscript),
    "efficientnet-b0": (partial(seeded.classifier, "efficientnet_b0"), torchscript),
    "ssdlite": (seeded.ssdlite, torchscript),
    "yolo11n": (seeded.yolo11n, torchscript),
    "deberta": (seeded.deberta, torchscript),
    "bilstm": (seeded.tagger, torchscript),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/export-model", description=__doc__)
    parser.add_argument("name", choices=EXPORTS)
    parser.add_argument("output", type=Path, help="the file, which appears once it is whole")
    arguments = parser.parse_args()
    recipe, export = EXPORTS[arguments.name]
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    unfinished = arguments.output.with_suffix(".partial")
    with torch.no_grad():
        export(recipe(), unfinished)
    unfinished.replace(arguments.output)


if __name__ == "__main__":
    main()
