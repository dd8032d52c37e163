"""Sorting, sampling and signal operators, with dynamic sizes, against ONNX Runtime or NumPy."""

import itertools

import numpy as np
import pytest

from tests.graph.onnx.graphs import Graph, floats, random
from tests.graph.onnx.runner import FailureError, assert_matches, onnx_reference, onnx_runtime


def integers(high, *shape):
    return np.random.default_rng(shape).integers(0, high, shape)


def test_top_k_keeps_ties_in_order(infer):
    graph = Graph()
    for axis, largest, k in itertools.product([0, 1, -1], [0, 1], [[0], [1], "k"]):
        graph.add("TopK", "x", k, axis=axis, largest=largest, outputs=2)
    graph.add("TopK", "x", [300], axis=1, outputs=2)
    graph.check(infer, onnx_runtime, x=floats(integers(9, 4, 300, 3)), k=np.array([3]))


def test_top_k_counts_nan_as_largest_and_needs_enough_elements(infer):
    graph = Graph()
    graph.add("TopK", "x", [3], outputs=[1])
    inputs = {"x": floats([1, np.nan, -np.inf, np.inf, 0])}
    assert infer(graph.model(inputs), inputs)[0].tolist() == [1, 3, 0]
    with pytest.raises(FailureError, match=r"elements to pick is \d+, and must be at most"):
        infer(graph.model(inputs), {"x": floats([1, 2])})


@pytest.mark.parametrize("shape", [(30, 2, 2), (1, 9, 1)])
def test_unique(infer, shape):
    graph = Graph()
    for axis, in_order in itertools.product([{}, {"axis": 0}, {"axis": -2}], [0, 1]):
        graph.add("Unique", "x", sorted=in_order, outputs=4, **axis)
    graph.check(infer, onnx_runtime, x=integers(2, *shape))


def test_nothing_is_unique_in_an_empty_tensor(infer):
    graph = Graph()
    graph.add("Unique", "x", sorted=0, outputs=4)
    inputs = {"x": random(0)}
    assert [y.shape for y in infer(graph.model(inputs), inputs)] == [(0,)] * 4


@pytest.mark.parametrize("count", [0, 80])
def test_non_max_suppression(infer, count):
    graph = Graph()
    for centred, most in itertools.product([0, 1], [0, 5, 2**63 - 1]):
        limits = [[most], floats([0.3]), floats([-1])]
        graph.add("NonMaxSuppression", "boxes", "scores", *limits, center_point_box=centred)
    graph.add("NonMaxSuppression", "boxes", "scores", [9])
    graph.check(infer, onnx_runtime, boxes=abs(random(2, count, 4)), scores=random(2, 3, count))


def test_determinants(infer):
    graph = Graph()
    graph.add("Det", "x")
    x = random(3, 6, 6)
    x[1, 0, 0], x[2, :, 3] = 0, 0
    graph.check(infer, lambda *_: [floats(np.linalg.det(x.astype(np.float64)))], x=x)


@pytest.mark.parametrize("length", [2, 17, 126, 400, 509])
def test_fourier_transforms_of_any_length(infer, length):
    x = random(2, length, 3, 2).astype(np.float64)
    z = x[..., 0] + 1j * x[..., 1]
    graph = Graph()
    expected = []
    for size in [None, 1, 22, 35]:
        given = "" if size is None else size
        graph.add("DFT", "x", given, 1)
        graph.add("DFT", "x", given, 1, inverse=1)
        graph.add("DFT", "real", given, 1, onesided=1)
        graph.add("DFT", "x", given, 1, inverse=1, onesided=1)
        spectra = [np.fft.fft(z, size, 1), np.fft.ifft(z, size, 1), np.fft.rfft(z.real, size, 1)]
        expected += [np.stack([s.real, s.imag], -1) for s in spectra]
        expected.append(np.fft.irfft(z, size, 1)[..., None])
    graph.check(infer, lambda *_: expected, 1e-11, x=x, real=x[..., :1])


def test_spectrograms(infer):
    graph = Graph()
    for name, periodic in itertools.product(["Hann", "Hamming", "Blackman"], [0, 1]):
        graph.add("STFT", "x", 160, graph.add(f"{name}Window", 400, periodic=periodic))
    graph.add("STFT", "x", 100, "", 64, onesided=0)
    for bands, length in [(80, 400), (8, 512)]:
        graph.add("MelWeightMatrix", bands, length, 16000, floats(20), floats(7600))
    graph.check(infer, onnx_runtime, 2e-3, x=random(2, 1000, 1))


@pytest.mark.parametrize("image", [(5, 7), (3, 2, 4)])
def test_grid_sample(infer, image):
    graph = Graph()
    modes = ["nearest", "linear", "cubic"] if len(image) == 2 else ["nearest", "linear"]
    for mode, padding, aligned in itertools.product(
        modes, ["zeros", "border", "reflection"], [0, 1]
    ):
        graph.add("GridSample", "x", "grid", mode=mode, padding_mode=padding, align_corners=aligned)
    for aligned in [0, 1]:
        graph.add("AffineGrid", "theta", graph.add("Shape", "x"), align_corners=aligned)
    count = len(image)
    grid, theta = random(2, *[4] * count, count) * 1.5, random(2, count, count + 1)
    graph.check(infer, onnx_runtime, x=random(2, 3, *image), grid=grid, theta=theta)


def test_grid_points_may_be_infinitely_far_from_an_image_with_nan(infer):
    graph = Graph()
    for padding in ["zeros", "border"]:
        graph.add("GridSample", "x", "grid", padding_mode=padding)
    inputs = {"x": floats([[[np.nan, 2, 3]]]), "grid": floats([[[-np.inf], [np.inf], [np.nan]]])}
    zeros, border = infer(graph.model(inputs), inputs)
    assert_matches(zeros, floats([[[0, 0, np.nan]]]))
    assert_matches(border, floats([[[np.nan, 3, np.nan]]]))


@pytest.mark.parametrize("count", [0, 7])
def test_regions_are_pooled(infer, count):
    corner = random(count, 2) * 6 + 8
    rois = np.concatenate([corner, corner + abs(random(count, 3)[:, :2]) * 12], 1)
    images = integers(2, count)
    graph = Graph(21)
    for mode, ratio, transform in itertools.product(
        ["avg", "max"], [0, 2], ["half_pixel", "output_half_pixel"]
    ):
        form = {"mode": mode, "sampling_ratio": ratio, "coordinate_transformation_mode": transform}
        sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
        graph.add("RoiAlign", "x", "rois", "images", **form, **sizes)
    inputs = {"x": random(2, 3, 9, 11), "rois": rois, "images": images}
    graph.check(infer, onnx_runtime if count else onnx_reference, **inputs)
    graph = Graph(21)
    graph.add("MaxRoiPool", "x", "rois", pooled_shape=[2, 3], spatial_scale=0.5)
    graph.check(infer, onnx_runtime, x=inputs["x"], rois=floats(np.c_[images, rois]))


def align(infer, mode, x, box, expected, **attributes):
    graph = Graph(21)
    graph.add("RoiAlign", "x", "rois", np.int64([0]), mode=mode, **attributes)
    graph.check(infer, lambda *_: [floats([[[[expected]]]])], x=x, rois=floats([box]))


def test_nan_reaches_the_regions_that_sample_it_and_no_others(infer):
    x = np.ones((1, 1, 4, 4), np.float32)
    x[0, 0, 0, 0] = np.nan
    align(infer, "avg", x, [2.5, 2.5, 8.5, 3.5], 0.5, sampling_ratio=2)
    align(infer, "max", x, [0, 0, 4, 4], np.nan)


def test_a_region_may_be_far_larger_than_its_image(infer):
    align(infer, "max", -np.ones((1, 1, 16, 16), np.float32), [-1e12, -1e12, 1e12, 1e12], 0)


def test_a_region_stays_in_a_row_whose_length_f32_cannot_hold(infer):
    width = 2**24 + 4
    x = np.ones((1, 1, 2, width), np.float32)
    x[0, 0, 1, 0] = 777
    align(infer, "avg", x, [width, 0, width, 0], 1, sampling_ratio=1)


def test_deformable_convolution(infer):
    graph = Graph()
    form = {"strides": [2, 1], "pads": [1, 0, 0, 1], "dilations": [1, 2]}
    operands = ["x", random(6, 2, 3, 2), "offsets", random(6), "mask"]
    graph.add("DeformConv", *operands, group=2, offset_group=2, **form)
    inputs = {"offsets": random(2, 24, 2, 4), "mask": random(2, 12, 2, 4)}
    graph.check(infer, onnx_reference, x=random(2, 4, 5, 5), **inputs)


def test_a_deformable_window_that_its_parts_do_not_divide(infer):
    graph = Graph()
    graph.add("DeformConv", "x", random(3, 2, 5, 5), "offsets")
    graph.check(infer, onnx_reference, x=random(2, 2, 6, 7), offsets=random(2, 50, 2, 3))


@pytest.mark.parametrize("shape", [(2, 3, 7, 8), (1, 1, 4, 5)])
def test_pooled_positions_lead_back(infer, shape):
    graph = Graph()
    for order, ceil_mode in itertools.product([0, 1], [0, 1]):
        form = {"strides": [2, 3], "pads": [1, 0, 1, 1], "dilations": [1, 2], "outputs": 2}
        graph.add(
            "MaxPool", "x", kernel_shape=[3, 2], storage_order=order, ceil_mode=ceil_mode, **form
        )
    form = {"kernel_shape": [2, 2], "strides": [2, 2]}
    graph.add("MaxUnpool", *graph.add("MaxPool", "x", outputs=2, **form), list(shape), **form)
    graph.check(infer, onnx_runtime, x=floats(integers(5, *shape)) - 5)


def test_col2im(infer):
    graph = Graph()
    form = {"strides": [2, 1], "pads": [1, 0, 0, 1], "dilations": [1, 2]}
    graph.add("Col2Im", "x", "image", [3, 2], **form)
    graph.check(infer, onnx_runtime, x=random(2, 12, 8), image=np.array([5, 5]))


@pytest.mark.parametrize("shape", [(3, 40), (2,), (2, 1)])
def test_ngrams_are_counted(infer, shape):
    pool = [0, 2, 3, 0, 1, 2, 2, 1, 0, 3, 1, 0, 1, 2, 2, 2, 2]
    form = {"pool_int64s": pool, "ngram_counts": [0, 3, 11], "max_gram_length": 3}
    form |= {"ngram_indexes": [8, 0, 7, 1, 6, 2, 5, 3, 4], "weights": random(9).tolist()}
    graph = Graph()
    for mode, shortest, skips in itertools.product(["TF", "IDF", "TFIDF"], [1, 2], [0, 2]):
        settings = {"mode": mode, "min_gram_length": shortest, "max_skip_count": skips}
        graph.add("TfIdfVectorizer", "x", **form, **settings)
    graph.check(infer, onnx_runtime, x=integers(5, *shape))


def test_an_integer_mean_rounds_down_without_overflow(infer):
    graph = Graph(29)
    big = 2**63 - 1
    graph.add("ScatterND", "x", [[0], [0], [1], [2]], [big, big - 2, -2, 2], reduction="mean")
    inputs = {"x": np.array([big, 1, 1, 7])}
    assert_matches(infer(graph.model(inputs), inputs)[0], np.array([big - 1, -1, 1, 7]))


@pytest.mark.parametrize(
    ("op_type", "operands"),
    [
        ("ReverseSequence", [[1, 5]]),
        ("ReverseSequence", [[1, -1]]),
        ("TensorScatter", [random(3, 2, 1), [0, 1, 0]]),
        ("NegativeLogLikelihoodLoss", [[[0], [1], [2]]]),
    ],
)
def test_a_position_out_of_range_fails_the_request(infer, op_type, operands):
    graph = Graph(24)
    graph.add(op_type, "x", *operands)
    inputs = {"x": random(3, 2, 1)}
    with pytest.raises(FailureError, match="is out of range"):
        infer(graph.model(inputs), inputs)
