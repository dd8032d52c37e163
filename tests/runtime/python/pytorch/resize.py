"""`F.interpolate`, exported at several opsets, against PyTorch's own results."""

import io
from fractions import Fraction

import numpy as np
import pytest
import torch
from torch.nn import functional

import plait

SCALES = [0.1, 0.2, 0.3, 1 / 3, 0.4, 0.6, 2 / 3, 0.7, 0.9, 1.1, 1.2, 1.3, 1.6, 1.7, 2.3, 2.5, 3]
pytestmark = pytest.mark.filterwarnings("ignore")


class Sweep(torch.nn.Module):
    def __init__(self, scales, form):
        super().__init__()
        self.scales, self.form = scales, form

    def forward(self, x):
        return [functional.interpolate(x, scale_factor=s, **self.form) for s in self.scales]


def exported(module, opset):
    file = io.BytesIO()
    torch.onnx.export(
        module,
        torch.zeros(1, 2, 40, 30),
        file,
        input_names=["x"],
        dynamic_axes={"x": {2: "height", 3: "width"}},
        opset_version=opset,
        dynamo=False,
    )
    return plait.Core().compile(file.getvalue())


def picture(height, width):
    return torch.from_numpy(np.random.default_rng(0).random((1, 2, height, width), np.float32))


def strays(size, scale):
    """Where PyTorch's own rounding makes it miss pixel floor(i / scale)."""
    line = torch.arange(size, dtype=torch.float32)[None, None]
    taken = functional.interpolate(line, scale_factor=scale, mode="nearest").numpy().ravel()
    meant = Fraction(scale).limit_denominator(10)
    return taken != np.arange(len(taken)) * meant.denominator // meant.numerator


def test_pytorch_misses_the_pixel_of_the_fraction_at_one_scale():
    assert [scale for scale in SCALES if strays(61, scale).any()] == [2.3]


@pytest.mark.parametrize("opset", [9, 10, 11, 13, 18])
def test_nearest_takes_the_same_pixels(opset):
    # Before opset 11, ONNX has no way to say that shrinking rounds down.
    module = Sweep([s for s in SCALES if s > 1 or opset >= 11], {"mode": "nearest"})
    model = exported(module, opset)
    for x in (picture(10, 20), picture(37, 61)):
        outputs = model.infer({"x": x}).values()
        for scale, actual, expected in zip(module.scales, outputs, module(x), strict=True):
            assert actual.shape == expected.shape
            sound = ~strays(x.shape[2], scale)[:, None] & ~strays(x.shape[3], scale)
            np.testing.assert_array_equal(
                actual[..., sound], expected.numpy()[..., sound], str(scale)
            )


@pytest.mark.parametrize("opset", [11, 13, 18])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("aligned", [False, True])
def test_interpolation_gives_the_same_values(opset, mode, aligned):
    module = Sweep(SCALES, {"mode": mode, "align_corners": aligned})
    model = exported(module, opset)
    for x in (picture(20, 30), picture(37, 61)):
        outputs = model.infer({"x": x}).values()
        for scale, actual, expected in zip(SCALES, outputs, module(x.double()), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-6, err_msg=str(scale))
