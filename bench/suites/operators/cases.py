"""The operators that the importer expands, at the sizes of real models. `n` multiplies the size."""

from typing import Any

import numpy as np

from bench.suites.operators.case import Array, Case, Fed, Node, fed, integers, mask, reals


def features(n: int, **options: Any) -> Fed:
    """The finest level of a detector's feature pyramid."""
    return fed(n, 256, 200, 152, **options)


def logits(n: int) -> Fed:
    """A segmenter's scores for 21 classes."""
    return fed(n, 21, 540, 960)


def picture(n: int) -> Fed:
    return fed(n, 3, 2160, 3840)


def photo(n: int) -> Fed:
    return Fed(integers(n, 3, 2160, 3840, high=256, dtype=np.uint8))


def tokens(n: int) -> Fed:
    return fed(n * 8, 1024, 1024)


def boxes(count: int, width: float, height: float) -> Array:
    """Corners x, y, x, y. The first box covers the map."""
    corners = reals(count, 2, low=0, high=0.8) * [width, height]
    sizes = reals(count, 1, 2, low=0.02, high=0.2)[:, 0] * [width, height]
    result: Array = np.hstack([corners, corners + sizes]).astype(np.float32)
    result[0] = 0, 0, width - 1, height - 1
    return result


def roi_align(n: int, **attributes: Any) -> Node:
    regions = Fed(boxes(300 * n, 152, 100)), Fed(np.zeros(300 * n, np.int64))
    return Node(
        "RoiAlign",
        fed(1, 256, 100, 152),
        *regions,
        output_height=7,
        output_width=7,
        opset=16,
        **attributes,
    )


def max_roi_pool(n: int) -> Node:
    regions = Fed(np.pad(boxes(300 * n, 50, 38), [(0, 0), (1, 0)]))
    return Node("MaxRoiPool", fed(1, 512, 38, 50), regions, pooled_shape=[7, 7], opset=21)


def suppression(images: int, classes: int, count: int, most: int, least: float) -> Node:
    corners = Fed(np.tile(boxes(count, 640, 640), (images, 1, 1)))
    scores = fed(images, classes, count, low=0, high=1)
    return Node("NonMaxSuppression", corners, scores, [most], [0.5], [least])


def resize(x: Fed, scale: float, **attributes: Any) -> Node:
    return Node("Resize", x, None, [1.0, 1.0, scale, scale], **attributes)


def thumbnail(x: Fed, **attributes: Any) -> Node:
    return Node("Resize", x, None, None, [224, 224], axes=[2, 3], antialias=1, **attributes)


def warp(x: Fed, height: int, width: int, **attributes: Any) -> Node:
    """A smooth flow, as optical flow and spatial transformers give."""
    rows, columns = np.meshgrid(
        np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij"
    )
    flow = np.stack([columns + 0.05 * np.sin(9 * rows), rows + 0.05 * np.cos(7 * columns)], -1)
    grid = np.tile(flow.astype(np.float32), (len(x.array), 1, 1, 1))
    return Node("GridSample", x, Fed(grid), **attributes)


def deform_conv(n: int) -> Node:
    offsets, weights = fed(n, 18, 100, 76), reals(256, 256, 3, 3, low=-0.05, high=0.05)
    masks = fed(n, 9, 100, 76, low=0, high=1)
    return Node("DeformConv", fed(n, 256, 100, 76), weights, offsets, None, masks, pads=[1] * 4)


def unpool(n: int) -> Node:
    corners = np.arange(n * 64 * 360 * 480).reshape(n, 64, 360, 480)[:, :, ::2, ::2].copy()
    return Node("MaxUnpool", fed(n, 64, 180, 240), Fed(corners), **HALVING)


def conv_transpose(n: int, window: int, **attributes: Any) -> Node:
    weights = reals(64, 32, window, window, low=-0.1, high=0.1)
    return Node("ConvTranspose", fed(n, 64, 200, 304), weights, strides=[2, 2], **attributes)


def scatter_elements(n: int, **attributes: Any) -> Node:
    indices = Fed(integers(n * 8, 1024, 512, high=1024))
    return Node("ScatterElements", tokens(n), indices, fed(n * 8, 1024, 512), axis=2, **attributes)


def pixels(n: int, count: int) -> Fed:
    """Indices of [image, row, column] into n images of 540 by 960."""
    return Fed((reals(count, 3, low=0, high=0.999) * [n, 540, 960]).astype(np.int64))


def loss(op_type: str, n: int) -> Node:
    return Node(op_type, logits(n), Fed(integers(n, 540, 960, high=21)))


def recurrent(op_type: str, gates: int, n: int) -> Node:
    weights = reals(1, gates * 256, 256, low=-0.05, high=0.05)
    return Node(op_type, fed(500 * n, 8, 256), weights, weights, hidden_size=256)


def quantized(n: int) -> Fed:
    return Fed(integers(n, 256, 200, 152, high=256, dtype=np.uint8))


def per_channel(channels: int = 256) -> Array:
    return reals(channels, low=0.5, high=2)


HALVING: dict[str, Any] = {"kernel_shape": [2, 2], "strides": [2, 2]}
OVERLAPPING: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
LEVELS = np.float32(0.02), np.uint8(128)

DETECTION: dict[str, Case] = {
    "RoiAlign": roi_align,
    "RoiAlign/2-samples": lambda n: roi_align(n, sampling_ratio=2),
    "RoiAlign/max": lambda n: roi_align(n, mode="max"),
    "MaxRoiPool": max_roi_pool,
    "NonMaxSuppression": lambda n: suppression(16 * n, 80, 8400, 100, 0.999),
    "NonMaxSuppression/no-limit": lambda n: suppression(16 * n, 80, 8400, 2**62, 0.999),
    "NonMaxSuppression/crowded": lambda n: suppression(n, 1, 6000, 2**62, 0.0),
    "TopK": lambda n: Node("TopK", fed(16 * n, 672_000), [300], outputs=2),
    "TopK/channels": lambda n: Node("TopK", logits(n), [2], axis=1, outputs=2),
    "TopK/sort": lambda n: Node("TopK", fed(4 * n, 200_000), [200_000], outputs=2),
    "NonZero": lambda n: Node("NonZero", Fed(mask(2000 * n, 2000, share=0.01))),
    "NonZero/dense": lambda n: Node("NonZero", fed(2000 * n, 2000)),
    "Compress": lambda n: Node("Compress", picture(n), Fed(mask(n * 24_883_200, share=0.1))),
    "Unique": lambda n: Node("Unique", Fed(integers(n, 1080, 1920, high=150))),
    "Unique/inverse": lambda n: Node("Unique", Fed(integers(n * 500_000, high=50_000)), outputs=4),
    "DeformConv": deform_conv,
}

IMAGES: dict[str, Case] = {
    "Resize/nearest-up": lambda n: resize(features(n), 2),
    "Resize/nearest-down": lambda n: resize(picture(n), 0.5),
    "Resize/linear-up": lambda n: resize(fed(n, 21, 270, 480), 4, mode="linear"),
    "Resize/linear-down": lambda n: resize(picture(n), 0.5, mode="linear"),
    "Resize/linear-u8": lambda n: resize(photo(n), 0.5, mode="linear"),
    "Resize/cubic": lambda n: resize(fed(n, 3, 540, 960), 2, mode="cubic"),
    "Resize/antialias": lambda n: thumbnail(picture(n), mode="linear"),
    "Resize/antialias-cubic": lambda n: thumbnail(picture(n), mode="cubic"),
    "Resize/trilinear": lambda n: Node(
        "Resize", fed(n, 8, 64, 64, 64), None, [1.0, 1.0, 2.0, 2.0, 2.0], mode="linear"
    ),
    "GridSample/picture": lambda n: warp(fed(n, 3, 1080, 1920), 1080, 1920),
    "GridSample/features": lambda n: warp(features(n), 200, 152),
    "GridSample/nearest": lambda n: warp(features(n), 200, 152, mode="nearest"),
    "GridSample/cubic": lambda n: warp(
        fed(n, 3, 1080, 1920), 1080, 1920, mode="cubic", padding_mode="reflection"
    ),
    "AffineGrid": lambda n: Node("AffineGrid", fed(n, 2, 3), [n, 3, 2160, 3840]),
    "MaxPool": lambda n: Node("MaxPool", features(n), **OVERLAPPING),
    "MaxPool/indices": lambda n: Node(
        "MaxPool", fed(n, 17, 256, 256), kernel_shape=[15, 15], pads=[7] * 4, outputs=2
    ),
    "MaxPool/indices-2x2": lambda n: Node("MaxPool", features(n), **HALVING, outputs=2),
    "MaxPool/3d": lambda n: Node(
        "MaxPool", fed(n, 32, 64, 64, 64), kernel_shape=[2] * 3, strides=[2] * 3
    ),
    "AveragePool": lambda n: Node("AveragePool", picture(n), **HALVING),
    "LpPool": lambda n: Node("LpPool", features(n), **OVERLAPPING),
    "MaxUnpool": unpool,
    "GlobalAveragePool": lambda n: Node("GlobalAveragePool", features(n)),
    "GlobalMaxPool": lambda n: Node("GlobalMaxPool", features(n)),
    "GlobalLpPool": lambda n: Node("GlobalLpPool", features(n), opset=21),
    "ConvTranspose/2x2": lambda n: conv_transpose(n, 2),
    "ConvTranspose/3x3": lambda n: conv_transpose(n, 3, pads=[1] * 4, output_padding=[1, 1]),
    "Col2Im": lambda n: Node("Col2Im", fed(n, 576, 16384), [128, 128], [3, 3], pads=[1] * 4),
    "DepthToSpace": lambda n: Node("DepthToSpace", fed(n, 12, 1080, 1920), blocksize=2, mode="CRD"),
    "SpaceToDepth": lambda n: Node("SpaceToDepth", picture(n), blocksize=2),
    "CenterCropPad": lambda n: Node("CenterCropPad", picture(n), [2400, 2400], axes=[2, 3]),
    "Pad/reflect": lambda n: Node("Pad", picture(n), [0, 0, 8, 8] * 2, mode="reflect"),
    "Tile": lambda n: Node("Tile", fed(n, 3, 540, 960), [1, 1, 2, 2]),
    "Split": lambda n: Node("Split", features(n), axis=1, num_outputs=2, outputs=2),
    "Cast/from-u8": lambda n: Node("Cast", photo(n), to=1),
    "Cast/to-u8": lambda n: Node("Cast", features(n, low=0, high=255), to=2),
}

INDEXING: dict[str, Case] = {
    "GatherElements": lambda n: Node(
        "GatherElements", tokens(n), Fed(integers(n * 8, 1024, 1024, high=1024)), axis=2
    ),
    "GatherElements/channels": lambda n: Node(
        "GatherElements", logits(n), Fed(integers(n, 4, 540, 960, high=21)), axis=1
    ),
    "GatherND": lambda n: Node("GatherND", fed(n, 540, 960, 4), pixels(n, 500_000 * n)),
    "ScatterElements": scatter_elements,
    "ScatterElements/add": lambda n: scatter_elements(n, reduction="add"),
    "ScatterElements/max": lambda n: scatter_elements(n, reduction="max"),
    "ScatterND": lambda n: Node(
        "ScatterND",
        fed(n, 540, 960, 16),
        pixels(n, 200_000 * n),
        fed(200_000 * n, 16),
        reduction="add",
    ),
    "OneHot": lambda n: Node(
        "OneHot", Fed(integers(n, 540, 960, high=21)), np.int64(21), [0.0, 1.0], axis=1
    ),
    "OneHot/last": lambda n: Node(
        "OneHot", Fed(integers(n, 540, 960, high=21)), np.int64(21), [0.0, 1.0]
    ),
    "Trilu": lambda n: Node("Trilu", tokens(n)),
    "EyeLike": lambda n: Node("EyeLike", fed(3000 * n, 3000)),
    "Range": lambda n: Node("Range", 0.0, Fed(np.array(1e6 * n, np.float32)), 1.0),
    "ReverseSequence": lambda n: Node(
        "ReverseSequence", fed(1024, n * 8, 1024), Fed(integers(n * 8, high=1024) + 1)
    ),
}


def along(op_type: str, axes: list[int]) -> Case:
    return lambda n: Node(op_type, features(n, low=0.9, high=1.1), axes)


REDUCTIONS: dict[str, Case] = {
    "ArgMax": lambda n: Node("ArgMax", fed(n, 21, 1080, 1920), axis=1),
    "ArgMin/last": lambda n: Node("ArgMin", tokens(n), axis=2),
    "Hardmax": lambda n: Node("Hardmax", tokens(n)),
    "Softmax/channels": lambda n: Node("Softmax", logits(n), axis=1),
    "LogSoftmax": lambda n: Node("LogSoftmax", tokens(n)),
    "LogSoftmax/channels": lambda n: Node("LogSoftmax", logits(n), axis=1),
    "SoftmaxCrossEntropyLoss": lambda n: loss("SoftmaxCrossEntropyLoss", n),
    "NegativeLogLikelihoodLoss": lambda n: loss("NegativeLogLikelihoodLoss", n),
    **{
        f"Reduce{kind}/{place}": along(f"Reduce{kind}", axes)
        for kind in ("L1", "L2", "LogSum", "LogSumExp", "SumSquare", "Prod", "Mean", "Max")
        for place, axes in (("channels", [1]), ("last", [3]))
    },
    "ReduceSum/apart": along("ReduceSum", [1, 3]),
    "CumSum": lambda n: Node("CumSum", features(n), np.int64(2)),
    "CumSum/reverse": lambda n: Node("CumSum", tokens(n), np.int64(2), reverse=1, exclusive=1),
    "BatchNormalization": lambda n: Node("BatchNormalization", features(n), *[per_channel()] * 4),
    "InstanceNormalization": lambda n: Node(
        "InstanceNormalization", features(n), *[per_channel()] * 2
    ),
    "GroupNormalization": lambda n: Node(
        "GroupNormalization", features(n), *[per_channel()] * 2, num_groups=32
    ),
    "LayerNormalization/statistics": lambda n: Node(
        "LayerNormalization", tokens(n), per_channel(1024), outputs=3
    ),
    "MeanVarianceNormalization": lambda n: Node("MeanVarianceNormalization", features(n)),
    "LpNormalization": lambda n: Node("LpNormalization", features(n), axis=1, opset=21),
    "LRN": lambda n: Node("LRN", features(n), size=5),
}


def each(op_type: str, **options: Any) -> Case:
    return lambda n: Node(op_type, features(n, **options))


ELEMENTWISE: dict[str, Case] = {
    **{
        name: each(name)
        for group in (
            ("Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu"),
            ("Shrink", "Softplus", "Softsign", "ThresholdedRelu", "IsInf", "IsNaN", "Reciprocal"),
            ("Asinh", "Atan", "Cosh", "Sinh", "Tan"),
        )
        for name in group
    },
    **{name: each(name, low=-0.9, high=0.9) for name in ("Acos", "Asin", "Atanh")},
    "Acosh": each("Acosh", low=1, high=9),
    "Clip": lambda n: Node("Clip", features(n), 0.0, 1.0),
    "PRelu": lambda n: Node("PRelu", features(n), per_channel()[:, None, None]),
    "Mean": lambda n: Node("Mean", features(n), features(n, low=0), features(n, high=0)),
    "Mod": lambda n: Node("Mod", Fed(integers(n, 2000, 2000, high=10**6)), np.int64(91)),
    "BitShift": lambda n: Node("BitShift", photo(n), np.uint8(2), direction="RIGHT"),
    "QuantizeLinear": lambda n: Node("QuantizeLinear", features(n), *LEVELS),
    "DequantizeLinear": lambda n: Node("DequantizeLinear", quantized(n), *LEVELS),
    "DynamicQuantizeLinear": lambda n: Node("DynamicQuantizeLinear", features(n), outputs=3),
}

SEQUENCES: dict[str, Case] = {
    "DFT": lambda n: Node("DFT", fed(n * 3 * 512, 512, 2), opset=20),
    "DFT/real": lambda n: Node("DFT", fed(n * 3000, 512, 1), onesided=1, opset=20),
    "STFT": lambda n: Node(
        "STFT", fed(n, 480_000, 1), np.int64(160), reals(512), np.int64(512), opset=17
    ),
    "Det": lambda n: Node("Det", fed(n * 100_000, 3, 3)),
    "Einsum/masks": lambda n: Node(
        "Einsum", fed(n, 100, 256), features(n), equation="bqc,bchw->bqhw"
    ),
    "Einsum/dot": lambda n: Node("Einsum", features(n), features(n), equation="bchw,bchw->bhw"),
    "RotaryEmbedding": lambda n: Node(
        "RotaryEmbedding", fed(n, 32, 2048, 128), fed(n, 2048, 64), fed(n, 2048, 64), opset=23
    ),
    "Attention": lambda n: Node("Attention", *[fed(n, 8, 1024, 64)] * 3, is_causal=1, opset=23),
    "LSTM": lambda n: recurrent("LSTM", 4, n),
    "GRU": lambda n: recurrent("GRU", 3, n),
}

CASES = DETECTION | IMAGES | INDEXING | REDUCTIONS | ELEMENTWISE | SEQUENCES
