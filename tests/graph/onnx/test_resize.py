"""Resize and Upsample, against exact fractions. test_pytorch.py compares with PyTorch."""

import math
from fractions import Fraction

import numpy as np
import pytest

import plait
from tests.graph.onnx.graphs import Graph
from tests.runtime.execute.compiled import Compiled, floats, ints

HALF = Fraction(1, 2)
SCALES = [
    *(Fraction(tenths, 10) for tenths in range(1, 36)),
    *(Fraction(n, d) for n, d in [(1, 3), (2, 3), (1, 7), (22, 7), (29, 100), (800, 1333)]),
]
TRANSFORMS = {
    "asymmetric": lambda i, scale: i / scale,
    "half_pixel": lambda i, scale: (i + HALF) / scale - HALF,
    "tf_half_pixel_for_nn": lambda i, scale: (i + HALF) / scale,
}
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
}
PYTORCH_NEAREST = (
    'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"'
)


def nearest(size, scale, transform="asymmetric", rounding="floor"):
    # An axis that keeps its scale stays as it is, whatever the transform.
    if scale == 1:
        return count(size)
    places = (
        ROUNDINGS[rounding](TRANSFORMS[transform](i, scale)) for i in range(int(size * scale))
    )
    return np.array([min(max(place, 0), size - 1) for place in places], np.float32)


def as_f32(*scales):
    return np.array([float(scale) for scale in scales], np.float32)


def count(size):
    return np.arange(size, dtype=np.float32)


def by_constant(scale, element="float"):
    return Compiled(
        f"""({element}[n] x) => ({element}[m] y) <float[1] s = {{{scale}}}> {{
          y = Resize<{PYTORCH_NEAREST}>(x, , s)
        }}""",
        opset=18,
    )


def test_a_fifth_takes_every_fifth_pixel():
    by_constant(0.2).gives(np.float32([0, 5]), x=count(10))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_nearest_takes_the_pixel_of_the_fraction_that_was_meant(infer, transform):
    graph, expected = Graph(opset=11), []
    for scale in SCALES:
        for rounding in ROUNDINGS:
            form = {"coordinate_transformation_mode": transform, "nearest_mode": rounding}
            graph.add("Resize", "x", as_f32(), as_f32(scale), **form)
            expected.append(nearest(100, scale, transform, rounding))
    graph.check(infer, lambda *_: expected, tolerance=0, x=count(100))


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10)])
def test_old_opsets_round_down_when_they_enlarge_and_up_when_they_shrink(infer, op, opset):
    graph, expected = Graph(opset), []
    for scale in SCALES:
        if opset == 7:
            graph.add(op, "x", scales=[float(scale)])
        else:
            graph.add(op, "x", as_f32(scale))
        expected.append(nearest(100, scale, rounding="ceil" if scale < 1 else "floor"))
    graph.check(infer, lambda *_: expected, tolerance=0, x=count(100))


def test_a_long_signal_does_not_drift():
    expected = np.arange(3_000_000) * 10 // 3
    by_constant(0.3, "int32").gives(
        expected.astype(np.int32), x=np.arange(10_000_000, dtype=np.int32)
    )


FED_SCALES = (
    f"(float[b, n] x, float[2] s) => (float[b, m] y) {{ y = Resize<{PYTORCH_NEAREST}>(x, , s) }}"
)


def programs_with(model, kernel):
    """A profile lists the steps of each variant."""
    return sum(step.kernel == kernel for step in model.profile())


def test_scales_that_a_request_brings_need_one_compilation():
    resize = Compiled(FED_SCALES, profile=True)
    for scale in SCALES:
        resize.gives(nearest(100, scale)[None], x=count(100)[None], s=as_f32(1, scale))
    assert programs_with(resize.model, "resample") == 1


@pytest.mark.parametrize("scale", [0, -2, np.nan, np.inf, 1e-9])
def test_a_bad_scale_fails_only_its_request(scale):
    resize = Compiled(FED_SCALES)
    with pytest.raises(plait.Error, match="its scales must be from"):
        resize(x=count(4)[None], s=as_f32(1, scale))
    resize.gives(np.float32([[0, 2]]), x=count(4)[None], s=as_f32(1, 0.5))


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_antialiasing_serves_every_size_with_one_compilation(policy):
    resize = Compiled(
        f"""(float[1, 2, h, w] x, int64[2] size) => (float[1, 2, a, b] y) {{
          y = Resize<mode="linear", antialias=1, axes=[2, 3], keep_aspect_ratio_policy="{policy}">(
            x, , , size)
        }}""",
        opset=19,
    )
    assert "compiled for each value" not in resize.model.describe()
    for height, width, size in [(40, 60, [10, 10]), (9, 27, [3, 3]), (6, 4, [12, 12])]:
        resize.matches_peer(x=floats(1, 2, height, width), size=ints(size))


def test_crops_that_a_request_brings_need_one_compilation():
    resize = Compiled(
        """(float[1, 2, h, w] x, float[8] roi) => (float[1, 2, 3, 4] y)
        <int64[4] size = {1, 2, 3, 4}> {
          y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize",
                     extrapolation_value=7.0>(x, roi, , size)
        }""",
        opset=19,
    )
    assert "compiled for each value" not in resize.model.describe()
    for top, left, bottom, right in [(0.1, 0.2, 0.7, 0.9), (-0.3, 0.5, 0.8, 1.4)]:
        resize.matches_peer(x=floats(1, 2, 9, 7), roi=as_f32(0, 0, top, left, 1, 1, bottom, right))


def test_an_outlier_reaches_only_the_pixels_that_weigh_it(infer):
    graph = Graph()
    graph.add(
        "Resize", "x", "", "", [7], mode="linear", coordinate_transformation_mode="align_corners"
    )
    expected = [np.float32([0, np.inf, np.inf, np.inf, 2, 3, 4])]
    graph.check(infer, lambda *_: expected, x=np.float32([0, np.inf, 2, 4]))


@pytest.mark.parametrize("mode", ['"linear"', '"nearest", nearest_mode="round_prefer_ceil"'])
def test_an_axis_that_a_request_leaves_at_its_size_does_not_shift(mode):
    resize = Compiled(
        f"""(float[n, c, h, w] x, int64[4] size) => (y) <float[0] none = {{}}> {{
          y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", mode={mode}>(
            x, none, none, size)
        }}""",
        opset=11,
    )
    resize.matches_peer(x=floats(1, 3, 2, 2), size=ints([1, 3, 4, 4]))


def test_resized_integers_round_halves_to_even():
    resize = Compiled(
        """(uint8[n] x) => (y) <int64[1] size = {1}> {
          y = Resize<mode="linear", antialias=1>(x, , , size) }"""
    )
    for pair, mean in [([0, 1], 0), ([1, 2], 2), ([2, 3], 2)]:
        resize.gives(np.uint8([mean]), x=np.uint8(pair))
