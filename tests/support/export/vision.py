"""Classifiers and a detector of pictures."""

from typing import Any

import timm
import torch
import transformers

from tests.support.export.recipe import Recipe

ANY_SIZE = ("batch", None, "height", "width")


def classifier_of_224_pixels(model: Any) -> Recipe:
    inputs: Any = {"pixel_values": (torch.randn(2, 3, 224, 224), ("batch",))}
    return Recipe(model, lambda model, pixels: model(pixels).logits, inputs, ["logits"])


def resnet50() -> Recipe:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return classifier_of_224_pixels(model)


def vit() -> Recipe:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return classifier_of_224_pixels(model)


def resnet18() -> Recipe:
    return Recipe(
        timm.create_model("resnet18.a1_in1k", pretrained=True),
        lambda model, pixels: model(pixels),
        {"pixel_values": (torch.randn(2, 3, 160, 224), ANY_SIZE)},
        ["logits"],
    )


def detr() -> Recipe:
    def call(model: Any, pixels: Any, mask: Any) -> Any:
        result = model(pixel_values=pixels, pixel_mask=mask)
        return result.logits, result.pred_boxes

    mask = torch.ones(2, 160, 224, dtype=torch.int64)
    mask[1, :, 150:] = 0
    return Recipe(
        transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"),
        call,
        {
            "pixel_values": (torch.randn(2, 3, 160, 224), ANY_SIZE),
            "pixel_mask": (mask, ("batch", "height", "width")),
        },
        ["logits", "pred_boxes"],
    )
