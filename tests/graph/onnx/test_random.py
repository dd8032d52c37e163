"""Random operators follow their distributions. Bounds are at 5 standard deviations or more."""

import math

import numpy as np
import onnx
import pytest

from tests.graph.onnx.graphs import Graph, floats

COUNT = 40_000
ZEROS = {"x": np.zeros((2, COUNT // 2), np.float32)}


def assert_follows(samples, cdf):
    """Kolmogorov and Smirnov's test, at a level of 1e-7."""
    ranks = np.array([cdf(float(value)) for value in np.sort(samples, axis=None)])
    assert abs(ranks - np.arange(ranks.size) / ranks.size).max() < 2.9 / math.sqrt(ranks.size)


@pytest.mark.parametrize("dtype", [onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE])
def test_distributions(infer, dtype):
    graph = Graph()
    graph.add("RandomUniform", shape=[COUNT], low=-1.0, high=3.0, seed=1.0, dtype=dtype)
    graph.add("RandomUniformLike", "x", seed=2.0, dtype=dtype)
    graph.add("RandomNormal", shape=[COUNT], mean=2.0, scale=0.5, seed=3.0, dtype=dtype)
    graph.add("RandomNormalLike", "x", seed=4.0, dtype=dtype)
    wide, unit, shifted, normal = infer(graph.model(ZEROS), ZEROS)
    assert (normal.shape, normal.dtype) == (unit.shape, unit.dtype)
    assert unit.shape == ZEROS["x"].shape
    assert unit.dtype == onnx.helper.tensor_dtype_to_np_dtype(dtype)
    assert_follows(wide, lambda v: (v + 1) / 4)
    assert_follows(unit, lambda v: v)
    for samples in [(shifted - 2) * 2, normal]:
        assert_follows(samples, lambda v: (1 + math.erf(v / math.sqrt(2))) / 2)
    for pair in [(wide[1:], wide[:-1]), (wide, unit.ravel()), normal]:
        assert abs(np.corrcoef(*pair)[0, 1]) < 0.04


def test_only_a_seed_repeats_the_numbers(infer):
    graph = Graph()
    for settings in [{"seed": 0.5}, {}, {}]:
        graph.add("RandomUniformLike", "x", **settings)
    graph.add("RandomNormal", shape=[9])
    first, second = (infer(graph.model(ZEROS), ZEROS) for _ in range(2))
    assert np.array_equal(first[0], second[0])
    for a, b in [(first[1], first[2]), (first[1], second[1]), (first[3], second[3])]:
        assert np.mean(a == b) < 0.2


def test_choices_have_their_probabilities(infer):
    shares = floats([[0.1, 0, 0.6, 0.3], [0, 0, 1, 0]])
    with np.errstate(divide="ignore"):
        inputs = {"logits": np.log(shares) + 500, "p": np.repeat(shares[..., None], COUNT, -1)}
    graph = Graph()
    graph.add("Multinomial", "logits", sample_size=COUNT, seed=5.0)
    graph.add("Bernoulli", "p", seed=6.0)
    classes, coins = infer(graph.model(inputs), inputs)
    assert classes.dtype == np.int32
    for found in [(classes[:, None] == np.arange(4)[:, None]).mean(-1), coins.mean(-1)]:
        np.testing.assert_allclose(found, shares, atol=0.013)
        assert (found[shares == 0] == 0).all()


@pytest.mark.parametrize("training", [True, False])
def test_dropout_scales_what_it_keeps(infer, training):
    inputs = {"x": ZEROS["x"] + 3, "training": np.array(training)}
    graph = Graph()
    graph.add("Dropout", "x", floats(0.25), "training", seed=7, outputs=2)
    y, kept = infer(graph.model(inputs), inputs)
    assert np.array_equal(y, kept * (4 if training else 3))
    assert kept.mean() == (pytest.approx(0.75, abs=0.012) if training else 1)
