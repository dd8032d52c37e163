"""Networks from their makers' definitions, with seeded weights."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import torch
import torchvision
import transformers

from tests.support import samples
from tests.support.export.recipe import Recipe
from tests.support.export.text import encoder, tokens
from tests.support.packages import unpacked


def with_statistics(model: Any, layers: Any, side: int) -> Any:
    """Without real batch-norm statistics, activations vanish and any result matches."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.reset_running_stats()
            module.momentum = None
    model.train()
    layers(torch.from_numpy(samples.pictures(4, side, side)["pixel_values"]))
    return model.eval()


def one_picture(side: int) -> dict[str, Any]:
    return {"pixel_values": (torch.from_numpy(samples.pictures(1, side, side)["pixel_values"]), ())}


def classifier(name: str) -> Recipe:
    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    inputs: Any = {"pixel_values": (torch.randn(2, 3, 224, 224), ("batch",))}
    return Recipe(with_statistics(model, model, 224), lambda m, x: m(x), inputs, ["logits"])


def ssdlite() -> Recipe:
    def call(model: Any, pixels: Any) -> Any:
        found = model([pixels[0]])[0]
        return found["boxes"], found["scores"], found["labels"]

    torch.manual_seed(0)
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    model.transform.image_mean, model.transform.image_std = [0, 0, 0], [1, 1, 1]
    with_statistics(model, lambda x: model.head([*model.backbone(x).values()]), 320)
    return Recipe(model, call, one_picture(320), ["boxes", "scores", "labels"])


def yolo11n() -> Recipe:
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        package = unpacked("ultralytics==8.4.190", Path(folder))
        os.environ |= {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": folder}
        sys.path.append(str(package))
        # It imports OpenCV, which the network does not use.
        sys.modules["cv2"] = MagicMock()
        from ultralytics.nn.tasks import DetectionModel

        model = DetectionModel("yolo11n.yaml", verbose=False)
    with_statistics(model, model, 320).fuse(verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    return Recipe(model, lambda m, x: m(x), one_picture(640), ["detections"])


def deberta() -> Recipe:
    """With the sizes and the relative attention of deberta-v3-xsmall, but 6 layers."""
    torch.manual_seed(0)
    config = transformers.DebertaV2Config(
        vocab_size=30522,
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
    )
    return encoder(transformers.DebertaV2Model(config))


def tagger() -> Recipe:
    """Two layers of LSTM in both directions."""

    def call(model: Any, ids: Any) -> Any:
        return model["tags"](model["lstm"](model["words"](ids))[0])

    torch.manual_seed(0)
    layers = {
        "words": torch.nn.Embedding(30000, 128),
        "lstm": torch.nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True),
        "tags": torch.nn.Linear(512, 17),
    }
    return Recipe(torch.nn.ModuleDict(layers), call, {"input_ids": tokens(7, "length")}, ["tags"])
