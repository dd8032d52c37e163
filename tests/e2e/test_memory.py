"""Memory follows the streams, not the requests that wait or have been served."""

import numpy as np
import onnx
import pytest

from bench.suites import memory
from tests.support import models, traffic


def test_64_in_flight_take_little_more_than_2():
    requests = traffic.sentences(traffic.mixed_lengths(128))
    few, many = (memory.peak(models.minilm(), requests, count) for count in (2, 64))
    assert many <= 1.2 * few


@pytest.mark.slow
def test_64_pictures_in_flight_take_little_more_than_2():
    requests = traffic.images(64)
    few, many = (memory.peak(models.RESNET50.path(), requests, count) for count in (2, 64))
    assert many <= 1.2 * few


def test_memory_stays_flat_while_new_shapes_keep_coming(cli):
    path = cli.model("""
        attend (int64[batch, length] ids) => (float[batch, length, 8] y) {
            rows = Gather(table, ids)
            q = MatMul(rows, weights)
            k = Transpose <perm = [0, 2, 1]> (rows)
            scores = MatMul(q, k)
            shares = Softmax(scores)
            y = MatMul(shares, rows)
        }""")
    model = onnx.load(path)
    random = np.random.default_rng(0)
    for name in ("table", "weights"):
        values = random.random((8, 8), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path)

    shapes = random.integers(1, [24, 64], (10_000, 2))
    requests = [{"ids": random.integers(0, 8, shape)} for shape in shapes]
    first, *later = memory.history(path, requests)
    assert max(later) <= 1.05 * first
