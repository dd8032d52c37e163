"""Models of MiniLM-L6's and ResNet-50's architecture with seeded weights, and their requests."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import transformers

from tests.support import traffic
from tests.support.export.recipe import Recipe
from tests.support.export.text import encoder


@dataclass(frozen=True)
class Workload:
    recipe: Callable[[], Recipe]
    requests: Callable[[int], list[traffic.Tensors]]
    count: int
    in_flight: list[int]
    # Times the best peer.
    goal: float


def minilm() -> Recipe:
    torch.manual_seed(0)
    sizes = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
    )
    return encoder(transformers.BertModel(sizes, add_pooling_layer=False))


def resnet50() -> Recipe:
    torch.manual_seed(0)
    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    pixels = torch.randn(2, 3, 224, 224)
    # As after training, the activations keep their scale and a block adds little to its input.
    # Otherwise f16's rounding would grow from block to block.
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.constant_(module.weight, 0.2 if "layer.2.normalization" in name else 1)
    with torch.no_grad():
        model.train()(pixels)
    inputs = {"pixel_values": (pixels.half(), ("batch",))}
    return Recipe(model, lambda model, x: model(x).logits, inputs, ["logits"])  # type: ignore[arg-type]


def sentences(count: int) -> list[traffic.Tensors]:
    return traffic.sentences(traffic.mixed_lengths(count), segments=False)


def pictures(count: int) -> list[traffic.Tensors]:
    return [{name: x.astype("float16") for name, x in one.items()} for one in traffic.images(count)]


WORKLOADS = {
    "minilm": Workload(minilm, sentences, 2048, [64, 512], 2),
    "resnet50": Workload(resnet50, pictures, 256, [64], 1),
}
