"""A convolution's output depends on its own window alone."""

import numpy as np
import pytest

import plait
from tests.graph.onnx.graphs import Nodes, random
from tests.graph.onnx.runner import assert_matches, onnx_runtime

DEVICES = ["cpu", "reference", "opencl"]


@pytest.fixture(scope="module")
def core():
    return plait.Core()


def compiled(core, device, nodes, **inputs):
    """A function from the inputs to the last node's output."""
    model = nodes.build(inputs, lambda x: x.shape, nodes.nodes[-1].output)
    ready = core.compile(model.SerializeToString(), device=device)
    return model, lambda **given: next(iter(ready.infer(inputs | given).values()))


def by_windows(x, weights):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    with np.errstate(invalid="ignore"):
        return np.einsum("nchwij,fcij->nfhw", windows, weights.astype(np.float64))


@pytest.mark.parametrize("device", DEVICES)
def test_whole_numbers_give_exact_sums(core, device):
    corner = np.zeros((1, 16, 16, 16), np.float32)
    corner[:, :, :3, :5] = 1
    whole = np.round(random(1, 16, 16, 16) * 20), np.round(random(16, 16, 3, 3) * 5)
    for x, weights in [(corner, np.ones((16, 16, 3, 3), np.float32)), whole]:
        nodes = Nodes(18)
        nodes.add("Conv", "x", weights, pads=[1] * 4)
        _, infer = compiled(core, device, nodes, x=x)
        np.testing.assert_array_equal(infer(), by_windows(x, weights))


@pytest.mark.parametrize("device", DEVICES)
def test_an_outlier_reaches_only_the_windows_that_hold_it(core, device):
    x, weights = random(1, 64, 56, 56), random(64, 64, 3, 3) / 20
    weights[0, 7] = 0
    nodes = Nodes(18)
    nodes.add("Relu", nodes.add("Conv", "x", weights, random(64), pads=[1] * 4))
    _, infer = compiled(core, device, nodes, x=x)
    plain = infer()
    for value in [1e6, np.nan, np.inf, -np.inf, -3.4e38]:
        # Two neighbours, whose sum would overflow.
        spoilt = x.copy()
        spoilt[0, 7, 21, 30:32] = value
        y, inside = infer(x=spoilt), np.s_[:, :, 20:23, 29:33]
        sums = by_windows(spoilt[:, :, 19:24, 28:34], weights)[:, :, 1:-1, 1:-1]
        expected = np.maximum(sums + random(64)[:, None, None], 0).astype(np.float32)
        assert_matches(y[inside], expected, rtol=1e-4, atol=1e-4)
        y[inside] = plain[inside]
        np.testing.assert_array_equal(y, plain)


def test_an_outlier_among_zeros_leaves_nothing_under_a_weight_of_zero(core):
    x, weights = np.zeros((1, 64, 56, 56), np.float32), random(64, 64, 3, 3)
    x[0, 7, 21, 30], weights[:, :, 1, 1] = 1e6, 0
    nodes = Nodes(18)
    nodes.add("Conv", "x", weights, pads=[1] * 4)
    _, infer = compiled(core, "cpu", nodes, x=x)
    np.testing.assert_array_equal(infer()[0, :, 21, 30], 0)


@pytest.mark.parametrize("device", [*DEVICES[:2], pytest.param("opencl", marks=pytest.mark.slow)])
@pytest.mark.parametrize("variable", [False, True], ids=["constant", "variable"])
@pytest.mark.parametrize(
    ("window", "attributes"),
    [
        ([3, 3], {"strides": [2, 2]}),
        ([3, 3], {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1], "group": 2}),
        ([4, 5], {"strides": [2, 3], "pads": [1, 3, 2, 0]}),
        ([3, 2], {"strides": [2, 3], "dilations": [2, 2]}),
        ([1, 2], {"strides": [2, 4], "group": 4}),
        ([7], {"strides": [4], "dilations": [3], "pads": [5, 1]}),
        ([5], {"strides": [4], "dilations": [6], "group": 2}),
        ([3, 2, 3], {"strides": [2, 1, 3], "dilations": [1, 2, 2]}),
    ],
    ids=str,
)
def test_conv_transpose_spreads_nan_only_under_its_taps(core, device, variable, window, attributes):
    x, weights = random(2, 4, *[5] * len(window)), random(4, 3, *window)
    x[(0, 1, *[2] * len(window))] = np.nan
    x[(1, 2, *[4] * len(window))] = np.inf
    inputs = {"x": x} | ({"w": weights} if variable else {})
    nodes = Nodes(18)
    bias = random(3 * attributes.get("group", 1))
    nodes.add("ConvTranspose", "x", "w" if variable else weights, bias, **attributes)
    model, infer = compiled(core, device, nodes, **inputs)
    assert_matches(infer(), onnx_runtime(model, inputs)[0], atol=1e-5)


def test_windows_over_an_empty_image_give_the_bias(core):
    nodes = Nodes(18)
    nodes.add("Conv", "x", "w", np.float32([3, 4]), pads=[1] * 4)
    _, infer = compiled(core, "cpu", nodes, x=random(1, 2, 0, 1), w=random(2, 2, 1, 1))
    assert_matches(infer(), np.broadcast_to(np.float32([3, 4])[:, None, None], (1, 2, 2, 3)))
