"""Random convolutional networks, whose layers the CPU fuses, tiles and keeps in bytes."""

import numpy as np

import plait
from tests.graph.onnx import graphs
from tests.graph.onnx.runner import assert_matches, onnx_runtime

CHANNELS = [1, 3, 8, 17, 32, 70]


class Network(graphs.Nodes):
    def __init__(self, seed):
        super().__init__(opset=21)
        self.random = np.random.default_rng(seed)
        self.channels = self.first_channels = self.pick(*CHANNELS)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def reals(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def weights(self, shape):
        return self.reals(*shape) * np.float32(2 / np.sqrt(np.prod(shape[1:])))

    def bias(self):
        return self.reals(self.channels)

    def conv(self, x, side, stride=1, depthwise=False, channels=None):
        groups = self.channels if depthwise else 1
        depth = self.channels // groups
        if not depthwise:
            self.channels = channels or self.pick(*CHANNELS)
        weights = self.weights((self.channels, depth, side, side))
        window = {"group": groups, "strides": [stride] * 2, "pads": [side // 2] * 4}
        return self.add("Conv", x, weights, self.bias(), **window)

    def pool(self, x):
        return self.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def finish(self, x):
        """What follows a convolution or a sum."""
        return self.activate(x)

    def activate(self, x):
        return self.pick(
            lambda: x,
            lambda: self.add("Relu", x),
            lambda: self.add("Clip", x, np.float32(0), np.float32(1.5)),
            lambda: self.add("LeakyRelu", x, alpha=0.25),
            lambda: self.add("HardSwish", x),
            lambda: self.add("Mul", x, self.add("Sigmoid", x)),
        )()

    def depthwise(self, x):
        return self.finish(self.conv(x, self.pick(3, 3, 5, 7), self.pick(1, 2), depthwise=True))

    def dense(self, x):
        return self.finish(self.conv(x, self.pick(1, 1, 3), self.pick(1, 1, 2)))

    def bottleneck(self, x):
        channels = self.channels
        inner = self.finish(self.conv(self.finish(self.conv(x, 1)), 3, depthwise=True))
        return self.finish(self.add("Add", self.finish(self.conv(inner, 1, channels=channels)), x))

    def norm(self, x):
        scale, shift = self.bias(), self.bias()
        if self.channels % 2 == 0 and self.pick(False, True):
            return self.add("GroupNormalization", x, scale, shift, num_groups=2, epsilon=0.1)
        return self.add("InstanceNormalization", x, scale, shift, epsilon=0.1)

    def layers(self, x, *kinds):
        for _ in range(4):
            x = self.pick(self.depthwise, self.dense, self.bottleneck, self.pool, *kinds)(x)
        return x

    def images(self):
        sizes = [(1, 1, 1), (2, 9, 23), (1, 70, 45)]
        return [{"x": 3 * self.reals(n, self.first_channels, h, w)} for n, h, w in sizes]

    def model(self, y):
        return self.build(self.images()[0], lambda x: ["n", x.shape[1], "h", "w"], [y])


class Quantised(Network):
    """All scales are powers of 2, so every sum is exact, and there is one right answer."""

    def weights(self, shape):
        levels = self.random.integers(-127, 128, shape, np.int8)
        step = 2.0 ** -(6 + int(np.log2(np.prod(shape[1:])) / 2))
        scales = (step * self.random.choice([1, 2], shape[0])).astype(np.float32)
        return self.add("DequantizeLinear", levels, scales, np.zeros(shape[0], np.int8), axis=0)

    def bias(self):
        return np.round(super().bias() * 16) / 16

    def activate(self, x):
        return self.pick(lambda: x, lambda: self.add("Relu", x))()

    def finish(self, x):
        zero = self.pick(np.uint8(0), np.uint8(131), np.int8(-128), np.int8(5))
        grid = np.float32(self.pick(1 / 16, 1 / 32)), zero
        return self.add(
            "DequantizeLinear", self.add("QuantizeLinear", self.activate(x), *grid), *grid
        )

    def pool(self, x):
        return self.finish(super().pool(x))


def compiled(model, **options):
    return plait.Core().compile(model.SerializeToString(), **{"device": "cpu"} | options)


def result(model, image):
    (array,) = model.infer(image).values()
    return array


def test_real_networks_agree_with_onnx_runtime_and_fusing_them_changes_no_bit():
    reports = ""
    for seed in range(40):
        network = Network(seed)
        model = network.model(network.layers(network.dense("x"), network.norm))
        fused = compiled(model, threads=1 + seed % 2)
        apart = compiled(model, disabled_passes=["fuse-convolutions"])
        reports += fused.describe()
        for image in network.images():
            actual, (expected,) = result(fused, image), onnx_runtime(model, image)
            assert_matches(actual, expected, 0, 1e-4 * np.abs(expected).max(), f"seed {seed}")
            np.testing.assert_array_equal(actual, result(apart, image), f"seed {seed}")
    assert ", depthwise conv" in reports


def test_quantised_networks_are_exact():
    reports = ""
    for seed in range(40):
        network = Quantised(seed)
        model = network.model(network.layers(network.finish("x")))
        in_bytes = compiled(model, threads=1 + seed % 2)
        reference = compiled(model, device="reference", disabled_passes=["all"])
        reports += in_bytes.describe()
        for image in network.images():
            expected = result(reference, image)
            np.testing.assert_array_equal(result(in_bytes, image), expected, f"seed {seed}")
    for kernel in "int8 conv", "int8 depthwise", "max_pool":
        assert any(kernel in line and "-> u8" in line for line in reports.splitlines()), kernel
