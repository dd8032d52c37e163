"""Ways to extend a random graph: by one operator, or by a pattern that a pass looks for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper

from tests.graph.onnx.differential.draft import REQUESTS, Draft, UnsuitableError, Value, per_request
from tests.graph.onnx.differential.operands import (
    ANY,
    INTEGERS,
    NUMBERS,
    ODD_SCALES,
    REALS,
    axes_of,
    axis_of,
    bounded,
    computed,
    finite,
    fixed,
    image,
    indices,
    listed,
    not_empty,
    parameter,
    partner,
    some,
    tensor,
    weights,
    with_list,
    without_nan,
)

Recipe = Callable[[Draft], Any]
RECIPES: list[Recipe] = []
F32 = ["float32"]


def recipe(weight: int = 1) -> Callable[[Recipe], Recipe]:
    def register(function: Recipe) -> Recipe:
        RECIPES.extend([function] * weight)
        return function

    return register


def one_of(g: Draft, names: str) -> str:
    return g.pick(names.split())


@recipe(4)
def function(g: Draft) -> None:
    op = one_of(
        g,
        "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Log Reciprocal Sin Sinh Sqrt Tan Tanh "
        "Sigmoid Softplus Softsign HardSwish Mish Gelu Elu Selu Celu LeakyRelu HardSigmoid Swish",
    )
    has_alpha = op in {"Elu", "Selu", "Celu", "LeakyRelu", "HardSigmoid", "Swish"}
    attributes = some(g, alpha=g.pick([*ODD_SCALES, -0.5])) if has_alpha else {}
    if op == "Gelu":
        attributes = some(g, approximate="tanh")
    g.add(op, tensor(g, REALS, range(6)), rounds=True, **attributes)


@recipe(3)
def exact_function(g: Draft) -> None:
    op = one_of(
        g, "Abs Neg Sign Relu Relu Floor Ceil Round IsNaN IsInf Shrink ThresholdedRelu BitwiseNot"
    )
    g.add(op, tensor(g, NUMBERS, range(6)))


@recipe(6)
def arithmetic(g: Draft) -> None:
    op = one_of(g, "Add Add Sub Mul Mul Div Pow Mod Min Max Sum Mean PRelu")
    x = tensor(g, NUMBERS, range(6))
    operands = [x, partner(g, x)][:: g.pick([1, 1, -1])]
    if op in {"Div", "Mod"} and x.dtype.kind != "f":
        # ONNX Runtime dies of a division that overflows, or is by 0.
        operands = [x, parameter(g, g.pick([2, 3, 7] + [-2, -5] * (x.dtype.kind == "i")), x.dtype)]
    elif op == "Pow":
        exponents = [0, 1, 2, 3, 4] + [-1, -2, 0.5, 1.5] * (x.dtype.kind == "f")
        operands = [x, parameter(g, g.pick(exponents), g.pick([x.dtype, x.dtype, np.float32]))]
    attributes = some(g, fmod=1) if op == "Mod" else {}
    g.add(op, *operands, rounds=op not in {"Min", "Max"}, **attributes)


@recipe(2)
def comparison(g: Draft) -> None:
    x = tensor(g, ANY, range(6))
    op = one_of(g, "Equal Less Greater LessOrEqual GreaterOrEqual")
    test = g.add(op, x, partner(g, x))
    if g.chance():
        g.add("Where", test, *[x, partner(g, x)][:: g.pick([1, -1])])


@recipe()
def logic(g: Draft) -> None:
    x = tensor(g, ["bool"] * 8 + INTEGERS)
    if x.dtype == bool:
        y = g.add(one_of(g, "And Or Xor"), x, partner(g, x))
        g.add(one_of(g, "Not Identity"), y)
    elif x.dtype.kind == "u" and g.chance():
        g.add(
            "BitShift", x, parameter(g, g.number(0, 7), x.dtype), direction=one_of(g, "LEFT RIGHT")
        )
    else:
        g.add(one_of(g, "BitwiseAnd BitwiseOr BitwiseXor"), x, partner(g, x))


@recipe(2)
def cast(g: Draft) -> None:
    x, dtype = tensor(g, ANY, range(6)), np.dtype(g.pick(ANY))
    if x.dtype.kind == "f" and dtype.kind in "iu":
        # ONNX leaves the result open outside the integer's range.
        low = -100 if dtype.kind == "i" else 0
        if not all(np.all((run[0] >= low) & (run[0] <= 100)) for run in x.runs):
            raise UnsuitableError
    narrows = dtype.kind == "f" and x.dtype.kind == "f" and dtype.itemsize < x.dtype.itemsize
    g.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype), rounds=narrows)


@recipe()
def clip(g: Draft) -> None:
    x = tensor(g, NUMBERS)
    if g.opset < 11:
        g.add("Clip", x, **some(g, min=-0.7, max=g.pick([6.0, 0.3])))
    else:
        limits = [parameter(g, g.number(0, 4), x.dtype) if g.chance(0.7) else None for _ in "ab"]
        g.add("Clip", x, *limits)


@recipe(3)
def reduction(g: Draft) -> None:
    kind = one_of(g, "Sum Mean Max Min Prod L1 L2 LogSum LogSumExp SumSquare")
    x = tensor(g) if kind in {"Max", "Min"} else bounded(g, tensor(g), 1e37)
    rest = {"rounds": kind not in {"Max", "Min"}, **some(g, keepdims=0)}
    if g.chance(0.2):
        g.add("Reduce" + kind, x, **rest, **some(g, noop_with_empty_axes=1))
    else:
        with_list(g, "Reduce" + kind, x, 13 if kind == "Sum" else 18, "axes", axes_of(g, x), **rest)


@recipe(2)
def along_an_axis(g: Draft) -> None:
    op = one_of(g, "Softmax Softmax LogSoftmax Hardmax LpNormalization CumSum")
    x = tensor(g, NUMBERS if op == "CumSum" else REALS)
    if op == "LogSoftmax":
        # In f64 both peers give -inf beside +inf, where ONNX's formula gives NaN.
        g.keep_requests(x, lambda array: not np.isposinf(array).any())
    if op == "CumSum":
        g.add(op, x, parameter(g, axis_of(g, x)), rounds=True, **some(g, exclusive=1, reverse=1))
    else:
        g.add(op, x, rounds=op != "Hardmax", **some(g, axis=axis_of(g, x)))


@recipe(2)
def ranking(g: Draft) -> None:
    op = one_of(g, "ArgMax ArgMin TopK TopK NonZero Unique Compress")
    x = tensor(g)
    axis = axis_of(g, x)
    if op == "TopK":
        count = computed(g, x, 1) if g.chance(0.3) else parameter(g, [g.number(0, 3)])
        g.add(op, x, count, outputs=2, axis=axis, **some(g, largest=0))
    elif op == "NonZero":
        g.add(op, x)
    elif op == "Unique":
        g.add(
            op,
            not_empty(g, without_nan(g, x)),
            outputs=g.pick([1, 4]),
            **some(g, axis=axis, sorted=0),
        )
    elif op == "Compress":
        g.add(op, x, g.input(bool, [x.shape[axis]]), **some(g, axis=axis))
    else:
        g.add(op, x, axis=axis, **some(g, keepdims=0, select_last_index=1))


@recipe(3)
def product(g: Draft) -> None:
    x = bounded(g, tensor(g, [*REALS, "int32", "int64"]), 1e19)
    columns = g.pick([1, 3, 17, g.size()])
    if x.rank == 2 and g.chance():
        turned = {"transA": g.number(0, 1), "transB": g.number(0, 1)}
        shape = [x.shape[1 - turned["transA"]], columns][:: 1 - 2 * turned["transB"]]
        bias = weights(g, x.dtype, g.pick([[], [columns], [1, columns]])) if g.chance() else None
        scales = some(g, alpha=0.3, beta=g.pick([0.0, 2.0])) if x.dtype.kind == "f" else {}
        g.add("Gemm", x, weights(g, x.dtype, shape), bias, rounds=True, **turned, **scales)
        return
    depth = x.shape[-1]
    shape = g.pick([[depth], [depth, columns], [depth, columns], [*x.shape[:-2], depth, columns]])
    right = bounded(g, g.pick([weights, Draft.input])(g, x.dtype, shape), 1e18)
    y = g.add("MatMul", x, right, rounds=True)
    if g.chance():
        g.add("Add", y, partner(g, y), rounds=True)


@recipe()
def einsum(g: Draft) -> None:
    # The order of its sums and products is open, and decides between infinity and NaN.
    x = bounded(g, finite(g, not_empty(g, tensor(g, REALS))))
    sizes = dict(zip("abcd", x.shape, strict=False))
    own = "".join(sizes)
    sizes["e"] = g.size()
    other = "".join(g.random.permutation(list(sizes))[: g.number(1, 3)])
    result = "".join(g.random.permutation(sorted(set(own + other)))[: g.number(0, 3)])
    y = not_empty(g, weights(g, x.dtype, [sizes[letter] for letter in other]))
    g.add("Einsum", x, y, equation=f"{own},{other}->{result}", rounds=True)


@recipe(4)
def reshape(g: Draft) -> None:
    x = tensor(g)
    shape = x.shape
    if g.chance(0.3):
        target = computed(g, x if g.chance(0.7) else tensor(g))
    else:
        if g.chance():
            shape = [shape[axis] for axis in g.random.permutation(x.rank)]
        first = g.number(0, x.rank - 1)
        joined = np.prod([per_request(size) for size in shape[first : first + 2]], axis=0)
        # A size, or in some requests a sign that stands for it.
        size = tuple(g.pick([-1, 0, int(n), int(n)]) for n in joined)
        shape[first : first + 2] = g.pick(
            [[-1], [2, -1], [-1, 1], [size], [tuple(joined.tolist())]]
        )
        shape = [0 if i < first and g.chance(0.3) else size for i, size in enumerate(shape)]
        target = listed(g, shape)
    y = g.add("Reshape", x, target, **(some(g, allowzero=1) if g.opset >= 14 else {}))
    if target.name.startswith("v"):
        # Plait's documented choice: an empty input's own size of 0 stays 0 on another axis.
        copied = [y.runs[r][0].shape * (target.runs[r][0] == 0) for r in range(REQUESTS)]
        g.requests = [r for r in g.requests if x.runs[r][0].size or not np.any(copied[r])]
        g.keep_requests(y, lambda _: True)


@recipe(3)
def rearrangement(g: Draft) -> None:
    op = one_of(g, "Transpose Transpose Flatten Squeeze Unsqueeze Trilu DepthToSpace SpaceToDepth")
    x = tensor(g, ANY, [4] if "Space" in op else range(1, 6))
    if op == "Transpose":
        g.add(op, x, **some(g, perm=g.random.permutation(x.rank).tolist()))
    elif op == "Flatten":
        g.add(op, x, axis=g.number(-x.rank, x.rank))
    elif op == "Trilu":
        g.add(op, x, parameter(g, g.number(-3, 3)), **some(g, upper=0))
    elif op == "DepthToSpace":
        g.add(op, g.add("Concat", x, x, x, x, axis=1), blocksize=2, **some(g, mode="CRD"))
    elif op == "SpaceToDepth":
        g.add(op, g.add("Tile", x, g.constant([1, 1, 2, 2])), blocksize=2)
    else:
        ones = [axis for axis, size in enumerate(x.shape) if size == 1]
        with_list(g, op, x, 13, "axes", ones if op == "Squeeze" and ones else [axis_of(g, x)])


@recipe(3)
def slicing(g: Draft) -> None:
    x = tensor(g)
    axes = axes_of(g, x)
    far = [2**63 - 1, -(2**63), 2**31 - 1, -(2**31)]
    starts = [g.pick([g.number(-8, 8), 0, 1, -1]) for _ in axes]
    ends = [g.pick([g.number(-8, 8), g.pick(far), far[0]]) for _ in axes]
    if g.opset < 10:
        g.add("Slice", x, starts=starts, ends=ends, axes=axes)
        return
    bounds = [
        computed(g, x, len(axes)) if g.chance(0.3) else parameter(g, given)
        for given in (starts, ends)
    ]
    steps = parameter(g, [g.pick([1, 1, 2, 3, -1, -2]) for _ in axes]) if g.chance() else None
    g.add("Slice", x, *bounds, parameter(g, axes), steps)


@recipe(2)
def padding(g: Draft) -> None:
    x = tensor(g, NUMBERS)
    mode = one_of(g, "constant constant reflect edge wrap")
    pads = [g.pick([0, 0, 1, 2, 3]) for _ in range(2 * x.rank)]
    if g.opset < 11:
        g.add("Pad", x, pads=pads, mode=mode, **some(g, value=1.5))
    elif g.opset >= 18 and g.chance(0.2):
        axes = axes_of(g, x)
        g.add("CenterCropPad", x, computed(g, x, len(axes)), axes=axes)
    else:
        amounts = computed(g, x, 2 * x.rank) if g.chance(0.3) else parameter(g, pads)
        g.add("Pad", x, amounts, parameter(g, 3, x.dtype) if g.chance() else None, mode=mode)


@recipe(3)
def joining_or_splitting(g: Draft) -> None:
    x = tensor(g)
    axis = axis_of(g, x)
    if g.chance():
        shape = x.shape
        shape[axis] = g.size(0, 3)
        parts = [x, weights(g, x.dtype, shape), x][: g.number(1, 3)]
        g.add("Concat", *parts[:: g.pick([1, -1])], axis=axis)
    elif g.opset < 13 or g.chance(0.4):
        count = g.number(2, 3)
        g.add(
            "Split",
            x,
            outputs=count,
            axis=axis,
            **({"num_outputs": count} if g.opset >= 18 else {}),
        )
    else:
        first = computed(g, x, 1)
        rest = g.add("Sub", listed(g, [x.shape[axis]]), first)
        if any(run[0].min() < 0 for run in first.runs + rest.runs):
            raise UnsuitableError
        g.add("Split", x, g.add("Concat", first, rest, axis=0), outputs=2, axis=axis)


@recipe(2)
def repetition(g: Draft) -> None:
    x = tensor(g, ANY, [1, 2, 3])
    if g.chance():
        counts = computed(g, x) if g.chance() else parameter(g, g.numbers(x.rank, 0, 3))
        g.add("Tile", x, counts)
    else:
        shape = [g.size() if size == 1 else g.pick([1, size]) for size in [1, *x.shape]]
        g.add("Expand", x, computed(g, x) if g.chance(0.3) else listed(g, shape[g.number(0, 1) :]))


@recipe(2)
def generator(g: Draft) -> None:
    op = one_of(g, "Range Range ConstantOfShape OneHot EyeLike Size")
    x = tensor(g)
    if op == "Range":
        dtype = np.dtype(one_of(g, "int64 int64 int32 float32"))
        ends = [g.add("Gather", computed(g, x, 1), g.constant(0)) for _ in "ab"]
        ends = [g.add("Cast", end, to=helper.np_dtype_to_tensor_dtype(dtype)) for end in ends]
        step = g.pick([1, 2, -1, -3] + [0.5, 0.3, -0.7, 0.1] * (dtype.kind == "f"))
        start = g.pick([ends[0], parameter(g, g.number(-2, 2), dtype)])
        g.add(op, start, ends[1], parameter(g, step, dtype), rounds=False)
    elif op == "ConstantOfShape":
        g.add(op, computed(g, x), **some(g, value=helper.make_tensor("", 6, [1], [3])))
    elif op == "OneHot":
        values = parameter(g, [-1, 2], np.float32)
        g.add(op, indices(g, x.shape, 6), parameter(g, 4), values, **some(g, axis=axis_of(g, x)))
    else:
        g.add(op, x, **(some(g, k=g.number(-2, 2)) if op == "EyeLike" else {}))


@recipe(3)
def indexing(g: Draft) -> None:
    op = one_of(g, "Gather Gather GatherElements GatherND ScatterElements ScatterND")
    x = tensor(g)
    axis = axis_of(g, x)
    combine = {"reduction": one_of(g, "add mul min max"), "rounds": True}
    if op == "Gather":
        own = indices(g, [g.size() for _ in range(g.number(0, 2))], x.shape[axis])
        g.add(op, x, computed(g, x, 2) if g.chance(0.2) else own, axis=axis)
    elif op.endswith("Elements"):
        shape = x.shape
        shape[axis] = g.size()
        at = indices(g, shape, x.shape[axis])
        if op == "GatherElements":
            g.add(op, x, at, axis=axis)
        else:
            g.add(op, x, at, g.input(x.dtype, shape), axis=axis, **g.pick([{}, combine]))
    else:
        depth, count = g.number(1, x.rank), g.size()
        limit = tuple(np.min([per_request(size) for size in x.shape[:depth]], axis=0).tolist())
        at = indices(g, [count, depth], limit)
        if op == "GatherND":
            g.add(op, x, at)
        else:
            g.add(op, x, at, g.input(x.dtype, [count, *x.shape[depth:]]), **combine)


def sliding(g: Draft, axes: int) -> dict[str, Any]:
    padded = {"pads": g.numbers(2 * axes, 0, g.pick([1, 1, 2]))}
    automatic = {"auto_pad": one_of(g, "SAME_UPPER SAME_LOWER VALID")}
    steps = some(g, strides=g.numbers(axes, 1, 3), dilations=g.numbers(axes, 1, g.pick([1, 2, 3])))
    if g.chance(0.25):
        # A longer stride could make the padding negative, which each peer takes in its own way.
        return automatic | steps | {"strides": g.numbers(axes, 1, 2)}
    return g.pick([padded, padded, {}]) | steps


@recipe(5)
def convolution(g: Draft) -> None:
    axes = g.pick([1, 2, 2, 2, 3])
    x = bounded(g, image(g, axes), 1e36)
    channels = fixed(x.shape[1])
    groups = g.pick([1, 1, channels, 2 - channels % 2])
    filters, window = g.pick([1, 2, 3, 9]), g.numbers(axes, 1, g.pick([3, 4]))
    attributes = sliding(g, axes)
    if g.chance(0.4):
        not_empty(g, x)
        op, shape = "ConvTranspose", [channels, filters, *window]
        attributes |= some(g, output_padding=g.numbers(axes, 0, 1))
    else:
        if channels == 16 and axes == 2:
            groups, filters, window, attributes = 1, 16, [3, 3], some(g, pads=[1] * 4)
        if g.opset >= 11 and g.chance(0.2):
            x = g.add("Pad", x, g.constant([0, 0, *g.numbers(axes, 0, 2)] * 2))
        op, shape = "Conv", [filters * groups, channels // groups, *window]
    bias = weights(g, x.dtype, [filters * groups]) if g.chance() else None
    y = g.add(op, x, weights(g, x.dtype, shape), bias, group=groups, rounds=True, **attributes)
    if g.chance(0.4):
        g.add(one_of(g, "Mul Add"), y, partner(g, y), rounds=True)


@recipe(3)
def pooling(g: Draft) -> None:
    op = one_of(g, "MaxPool MaxPool AveragePool LpPool GlobalAveragePool GlobalMaxPool")
    axes = g.pick([1, 2, 2, 3])
    x = without_nan(g, image(g, axes)) if "Max" in op else bounded(g, image(g, axes), 1e37)
    if op.startswith("Global"):
        g.add(op, x, rounds=True)
        return
    window = g.numbers(axes, 1, 3)
    attributes = sliding(g, axes) | some(g, ceil_mode=1) | {"kernel_shape": window}
    if op == "MaxPool":
        y = g.add(op, x, outputs=g.number(1, 2), **attributes, **some(g, storage_order=1))
    else:
        own = some(g, p=g.number(1, 3)) if op == "LpPool" else some(g, count_include_pad=1)
        y = g.add(op, x, rounds=True, **attributes, **own)
    # As PyTorch does, Plait refuses an image in which no window fits.
    g.keep_requests(y, lambda array: all(array.shape[2:]))


@recipe(3)
def normalization(g: Draft) -> None:
    op = one_of(g, "Batch Instance Group Layer RMS MeanVariance LRN")
    x = tensor(g, REALS) if op in {"Layer", "RMS"} else image(g, g.pick([1, 2, 2]))
    bounded(g, x)
    if op == "Instance":
        not_empty(g, x)
    attributes = some(g, epsilon=g.pick([1e-12, 1e-3]))
    if op in {"Layer", "RMS"}:
        attributes["axis"] = axis = axis_of(g, x)
        operands = [weights(g, x.dtype, x.shape[axis:]) for _ in range(1 + (op == "Layer"))]
    elif op == "MeanVariance":
        # In f16 the peers round its epsilon to 0.
        x = g.add("Cast", x, to=1)
        operands, attributes = [], some(g, axes=sorted(axis % x.rank for axis in axes_of(g, x)))
    elif op == "LRN":
        operands, attributes = [], {"size": g.pick([1, 3, 5]), **some(g, alpha=0.3, beta=0.6)}
    else:
        operands = [weights(g, x.dtype, x.shape[1:2]) for _ in range(2 + (op == "Batch"))]
        if op == "Batch":
            operands.append(g.constant(g.random.random(fixed(x.shape[1])), x.dtype))
        elif op == "Group":
            attributes["num_groups"] = g.pick([1, 2, x.shape[1]])
    y = g.add(op if op == "LRN" else op + "Normalization", x, *operands, rounds=True, **attributes)
    if g.chance(0.3):
        g.add("Mul", y, partner(g, y), rounds=True)


@recipe(3)
def resize(g: Draft) -> None:
    x = image(g, 2, [*REALS, "uint8"])
    mode = one_of(g, "nearest nearest linear cubic")
    scales = parameter(g, [1, 1, g.pick(ODD_SCALES), g.pick(ODD_SCALES)], np.float32)
    if g.opset < 11:
        scales = parameter(g, [1, 1, *g.numbers(2, 1, 3)], np.float32)
        g.add("Upsample", x, scales, mode=mode, rounds=mode != "nearest")
        return
    places = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    attributes = some(
        g,
        coordinate_transformation_mode=one_of(g, places),
        nearest_mode=one_of(g, "round_prefer_floor round_prefer_ceil floor ceil"),
    )
    if mode != "nearest":
        attributes |= some(g, exclude_outside=1) | (some(g, antialias=1) if g.opset >= 18 else {})
    nothing = g.constant([], np.float32) if g.opset < 13 else None
    sizes = [scales] if g.chance(0.6) else [nothing, listed(g, [*x.shape[:2], g.size(), g.size()])]
    g.add("Resize", x, nothing, *sizes, mode=mode, rounds=mode != "nearest", **attributes)


def uniform(g: Draft, dtype: Any, shape: list[Any], low: float, high: float) -> Value:
    return g.input(dtype, shape, lambda sizes, _: g.random.uniform(low, high, sizes))


@recipe(2)
def sampling(g: Draft) -> None:
    op = one_of(g, "GridSample RoiAlign MaxRoiPool DeformConv")
    x = not_empty(g, image(g, 2, F32))
    batch, channels, height, width = x.shape
    if op == "GridSample":
        modes = "linear nearest cubic" if g.opset >= 20 else "bilinear nearest bicubic"
        attributes = some(
            g, mode=one_of(g, modes), padding_mode=one_of(g, "border reflection"), align_corners=1
        )
        grid = uniform(g, x.dtype, [batch, g.size(1, 3), 2, 2], -1.5, 1.5)
        g.add(op, bounded(g, x, 1e3), grid, rounds=True, **attributes)
    elif op == "DeformConv":
        offsets = uniform(g, x.dtype, [batch, 4, height, width], -2, 2)
        taps = weights(g, x.dtype, [2, channels, 1, 2])
        g.add(op, x, taps, offsets, pads=[0, 1, 0, 0], rounds=True)
    else:
        count = g.size(1, 3)

        def corners(sizes: list[int], _: int) -> np.ndarray:
            boxes = np.sort(g.random.uniform(-1, 9, (sizes[0], 4)))
            return np.pad(boxes, [(0, 0), (sizes[1] - 4, 0)])

        scale = some(g, spatial_scale=g.pick(ODD_SCALES))
        if op == "MaxRoiPool":
            # Its only judge skips NaN, and starts from the lowest f32.
            g.add(
                op,
                finite(g, x),
                g.input(x.dtype, [count, 5], corners),
                pooled_shape=[2, 3],
                **scale,
            )
            return
        images = g.input(np.int64, [count], lambda sizes, _: np.zeros(sizes))
        attributes = some(g, mode="max", output_height=2, output_width=3, sampling_ratio=2)
        if "mode" in attributes:
            # Infinity under a weight of 0 is NaN too, which the peers' maxima skip.
            finite(g, x)
        # For a sample outside the image, both peers multiply the first pixel by 0.
        g.keep_requests(x, lambda array: np.isfinite(array[..., :1, :1]).all())
        g.add(
            op, x, g.input(x.dtype, [count, 4], corners), images, rounds=True, **attributes, **scale
        )


@recipe()
def suppression(g: Draft) -> None:
    batch, count = g.size(1, 2), g.size(1, 12)
    boxes = uniform(g, np.float32, [batch, count, 4], 0, 4)
    scores = uniform(g, np.float32, [batch, g.size(1, 3), count], 0, 1)
    limits = [parameter(g, [g.pick(ODD_SCALES[:6])], np.float32) for _ in range(g.number(0, 2))]
    most = parameter(g, [g.number(0, 6)])
    g.add("NonMaxSuppression", boxes, scores, most, *limits, **some(g, center_point_box=1))


@recipe(2)
def quantization(g: Draft) -> None:
    x = tensor(g, F32)
    dtype = np.dtype(one_of(g, "uint8 int8"))
    grid = [parameter(g, g.pick(ODD_SCALES) / 7, np.float32), parameter(g, g.number(0, 99), dtype)]
    levels = g.add("QuantizeLinear", x, *grid)
    if g.chance(0.2):
        g.add("MatMulInteger", levels, weights(g, dtype, [x.shape[-1], 3]), grid[1])
        return
    y = g.add("DequantizeLinear", levels, *grid, rounds=True)
    if g.chance():
        stored = g.constant(g.elements(dtype, [fixed(x.shape[-1]), 5]), dtype)
        own = [g.constant(0.3, np.float32), g.constant(g.number(0, 3), dtype)]
        g.add("MatMul", g.pick([x, y]), g.add("DequantizeLinear", stored, *own), rounds=True)


@recipe(2)
def attention(g: Draft) -> None:
    q = bounded(g, tensor(g, F32, [4]))
    keys = g.size(1, 9)
    k = bounded(g, g.input(q.dtype, [*q.shape[:2], keys, q.shape[3]]))
    v = g.input(q.dtype, [*q.shape[:2], keys, g.number(1, 5)])
    seen = g.input(bool, [g.pick([1, q.shape[2]]), keys])
    if g.opset >= 23 and g.chance():
        mask = g.pick([None, seen])
        if mask:
            # Plait's documented choice: a query that sees no key gives 0, whatever the values are.
            finite(g, v)
        g.add("Attention", q, k, v, mask, rounds=True, **some(g, is_causal=1))
        return
    scores = g.add("MatMul", q, g.add("Transpose", k, perm=[0, 1, 3, 2]), rounds=True)
    scale = g.constant(g.pick(ODD_SCALES), q.dtype)
    scores = g.add(one_of(g, "Mul Div"), scores, scale, rounds=True)
    hidden = g.constant(g.pick([-np.inf, -3e38, -1e4]), q.dtype)
    if g.chance():
        scores = g.add("Where", seen, scores, hidden)
    elif g.chance(0.8):
        scores = g.add("Add", scores, g.add("Where", seen, g.constant(0, q.dtype), hidden))
    g.add("MatMul", g.add("Softmax", scores, axis=3, rounds=True), v, rounds=True)


@recipe(2)
def decomposed(g: Draft) -> None:
    """GELU, LayerNorm or RMSNorm, as exporters write them."""
    x = tensor(g, REALS)

    def apply(op: str, *operands: Value | float) -> Value:
        values = [y if isinstance(y, Value) else g.constant(y, x.dtype) for y in operands]
        return g.add(op, *values, rounds=True)

    def mean(y: Value) -> Value:
        return with_list(g, "ReduceMean", y, 18, "axes", [x.rank - 1], rounds=True)

    if g.chance(0.3):
        gate = apply("Add", apply("Erf", apply("Div", x, 2**0.5)), 1)
        apply("Mul", apply("Mul", x, gate), 0.5)
        return
    centred = apply("Sub", x, mean(x)) if g.chance() else x
    y = apply("Div", centred, apply("Sqrt", apply("Add", mean(apply("Pow", centred, 2)), 1e-5)))
    for op in ["Mul", "Add", "Mul"][: g.number(0, 3)]:
        y = apply(op, y, g.pick([weights(g, x.dtype, x.shape[-1:]), partner(g, y)]))


@recipe()
def recurrence(g: Draft) -> None:
    op, gates = g.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    x = bounded(g, not_empty(g, tensor(g, F32, [3])))
    shapes = [[1, gates * 3, x.shape[2]], [1, gates * 3, 3], [1, gates * 6]]
    operands = [weights(g, x.dtype, shape) for shape in shapes[: g.number(2, 3)]]
    g.add(op, x, *operands, outputs=2, hidden_size=3, rounds=True)


def subgraph(nodes: list[Any], inputs: list[Any], outputs: list[str]) -> Any:
    declared = [helper.make_tensor_value_info(*declaration) for declaration in inputs]
    return helper.make_graph(nodes, "part", declared, [ValueInfoProto(name=y) for y in outputs])


@recipe(2)
def control(g: Draft) -> None:
    """A loop whose carried value doubles in size or in value, a scan, or a branch."""
    x = tensor(g, NUMBERS)
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    step = helper.make_node("Concat", ["old", "old"], ["new"], axis=axis_of(g, x))
    if g.chance():
        step = helper.make_node("Add", ["old", "old"], ["new"])
    op = one_of(g, "Loop Scan If")
    if op == "Loop":
        declared = [("i", 7, []), ("go", 9, []), ("old", element, None)]
        nodes = [step, helper.make_node("Identity", ["go"], ["again"])]
        count = g.input(np.int64, [], lambda *_: g.number(0, 2))
        g.add(
            op, count, g.constant(True, bool), x, body=subgraph(nodes, declared, ["again", "new"])
        )
    elif op == "Scan":
        nodes = [helper.make_node("Sub", ["sum", "old"], ["next"]), step]
        declared = [(name, element, [None] * (x.rank - 1)) for name in ["sum", "old"]]
        body = subgraph(nodes, declared, ["next", "new"])
        start = g.input(x.dtype, not_empty(g, x).shape[1:])
        g.add(op, start, x, outputs=2, body=body, num_scan_inputs=1, rounds=True)
    else:
        branches = {
            name: subgraph([helper.make_node("Identity", [x.name], ["old"]), last], [], ["new"])
            for name, last in [
                ("then_branch", step),
                ("else_branch", helper.make_node("Transpose", ["old"], ["new"])),
            ]
        }
        by_size = g.add("Less", computed(g, x, 1), g.constant(3))
        g.add(op, g.pick([by_size, g.input(bool, [])]), captures=[x], **branches)


@recipe(2)
def size_as_a_number(g: Draft) -> None:
    x = tensor(g, NUMBERS)
    size = g.add("Cast", computed(g, x, 1), to=helper.np_dtype_to_tensor_dtype(x.dtype))
    g.add(one_of(g, "Add Mul Max"), x, size, rounds=True)


@recipe()
def narrow_type(g: Draft) -> None:
    """There and back in one node, since NumPy cannot carry these types to ONNX Runtime."""
    x = tensor(g, F32)
    to = g.pick([16, 17, 18, 19, 20])
    there = helper.make_node("Cast", [x.name], ["narrow"], to=to)
    branch = subgraph([there, helper.make_node("Cast", ["narrow"], ["wide"], to=1)], [], ["wide"])
    g.add("If", g.constant(True, bool), captures=[x], then_branch=branch, else_branch=branch)


@recipe(2)
def integer_product(g: Draft) -> None:
    op = one_of(g, "ConvInteger QLinearConv QLinearMatMul Dynamic Dynamic PerAxis")
    x = not_empty(g, image(g, 2, F32) if "Conv" in op else tensor(g, F32, [2, 3]))
    finite(g, x)
    if op == "PerAxis":
        axis = axis_of(g, x)
        scale = uniform(g, np.float32, [x.shape[axis]], 0.01, 0.3)
        grid = [scale, weights(g, np.int8, [x.shape[axis]])]
        levels = g.add("QuantizeLinear", x, *grid, axis=axis)
        g.add("DequantizeLinear", levels, *grid, axis=axis, rounds=True)
        return
    levels = g.add("DynamicQuantizeLinear", x, outputs=3)
    zero, scale = g.values[-3:-1]
    shape = [3, x.shape[1], 2, 2] if "Conv" in op else [x.shape[-1], 3]
    stored = weights(g, np.uint8, shape)
    own = [g.constant(0.037, np.float32), g.constant(g.number(0, 9), np.uint8)]
    attributes = sliding(g, 2) if "Conv" in op else {}
    if op.startswith("QLinear"):
        result = [g.constant(0.0713, np.float32), g.constant(128, np.uint8)]
        g.add(op, levels, scale, zero, stored, *own, *result, **attributes)
        return
    op = op.replace("Dynamic", "MatMulInteger")
    sums = g.add("Cast", g.add(op, levels, stored, zero, own[1], **attributes), to=1)
    g.add("Mul", sums, g.add("Mul", scale, own[0]), rounds=True)


@recipe(2)
def rarer_operator(g: Draft) -> None:
    op = one_of(g, "Det DFT ReverseSequence Col2Im Dropout CastLike AffineGrid Loss Rotary")
    x = not_empty(g, tensor(g, F32, [2, 3]))
    if op in {"Det", "DFT"}:
        # Their sums cancel in other orders than the peers'.
        g.keep_requests(x, lambda array: np.abs(array).max() < 100)
    if op == "Det":
        g.add(
            op, g.add("MatMul", x, weights(g, x.dtype, x.shape[:-3:-1]), rounds=True), rounds=True
        )
    elif op == "DFT":
        signal = g.add("Unsqueeze", x, g.constant([-1]))
        length = parameter(g, g.number(1, 9)) if g.chance() else None
        g.add(op, signal, length, rounds=True, **g.pick([{}, {"inverse": 1}, {"onesided": 1}]))
    elif op == "ReverseSequence":
        steps = per_request(x.shape[0])
        lengths = g.input(
            np.int64, [x.shape[1]], lambda n, r: g.random.integers(1, steps[r] + 2, n)
        )
        g.add(op, x, lengths)
    elif op == "Col2Im":
        columns = g.input(x.dtype, [g.size(1, 2), 8, 6])
        g.add(op, columns, parameter(g, [3, 4]), parameter(g, [2, 2]), rounds=True)
    elif op == "AffineGrid":
        sizes = listed(g, [2, 1, g.size(), g.size()])
        g.add(op, weights(g, x.dtype, [2, 2, 3]), sizes, rounds=True, **some(g, align_corners=1))
    elif op == "Loss":
        classes = per_request(x.shape[1])
        shape = [x.shape[0], *x.shape[2:]]
        labels = g.input(np.int64, shape, lambda n, r: g.random.integers(0, max(classes[r], 1), n))
        op = one_of(g, "SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss")
        attributes = some(g, reduction=one_of(g, "sum none"), ignore_index=1)
        g.add(op, x, labels, rounds=True, **attributes)
    elif op == "Rotary":
        heads = g.input(x.dtype, [2, 3, x.shape[0], 8])
        angles = [weights(g, x.dtype, [2, x.shape[0], 4]) for _ in "ab"]
        g.add("RotaryEmbedding", heads, *angles, rounds=True, **some(g, interleaved=1))
    else:
        g.add(op, x, g.constant(0, np.float64) if op == "CastLike" else None)
