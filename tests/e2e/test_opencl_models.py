"""Whole models on `opencl`, with nothing left to `cpu`."""

import numpy as np
import pytest

from bench.drivers.plait_runner import PlaitRunner
from tests.support import models, samples
from tests.support.accuracy import LEAST_COSINE, TOLERANCE, cosine, relative_error

ALONE = ("-d", "opencl", "--no-fallback")
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        pytest.param(models.MINILM, (2, 9), id="minilm"),
        pytest.param(models.MINILM, (2, 21), id="minilm-longer", marks=slow),
        pytest.param(models.RESNET50, (1,), id="resnet50", marks=slow),
        pytest.param(models.MODELS["distilgpt2"], (3, 5, 17), id="distilgpt2", marks=slow),
        pytest.param(models.MODELS["distilgpt2"], (1, 1, 300), id="distilgpt2-step", marks=slow),
    ],
)
def test_a_model_matches_the_reference(cli, model, sizes):
    inputs = model.sample(*sizes)
    actual = cli.infer(model.path(), inputs, *ALONE)
    assert relative_error(actual, cli.infer(model.path(), inputs, "-d", "reference")) <= TOLERANCE


@slow
@pytest.mark.parametrize(
    ("path", "options"),
    [
        (models.minilm_fp16, ()),
        (models.minilm, ("--precision", "bf16")),
        (models.minilm, ("--precision", "f16")),
    ],
)
def test_minilm_in_16_bits_stays_close(cli, path, options):
    inputs = samples.segmented_text(2, 9)
    actual = cli.infer(path(), inputs, *ALONE, *options)
    assert cosine(actual, cli.infer(models.minilm(), inputs, "-d", "reference")) >= LEAST_COSINE


def test_woven_requests_get_the_bits_of_lone_ones():
    """Together they have enough rows for a GPU's largest tile, and alone for its two others."""
    requests = [samples.segmented_text(1, length) for length in (3, 40, 7, 19, 11, 33)]

    def outputs(*disabled):
        settings = "throughput", 1, len(requests), disabled, "opencl"
        with PlaitRunner(models.minilm(), requests, *settings) as runner:
            return [each["last_hidden_state"].tobytes() for each in runner.outputs()]

    assert outputs() == outputs("weave")


@slow
def test_positions_past_31_bits_are_reached(cli):
    """The sums take two gigabytes, on the device alone."""
    rows, columns = 32771, 65537
    model = cli.model(f"""
        wide (uint8[{rows}, 1] a, uint8[{columns}] b, int64[3] at) => (uint8[3] y)
        <int64[1] all = {{-1}}>
        {{
            sums = Add(a, b)
            flat = Reshape(sums, all)
            y = Gather(flat, at)
        }}""")
    random = np.random.default_rng(0)
    a, b = random.integers(0, 256, (rows, 1), np.uint8), random.integers(0, 256, columns, np.uint8)
    at = np.array([2**31 - 1, 2**31 + 70001, rows * columns - 1])
    y = cli.infer(model, {"a": a, "b": b, "at": at}, *ALONE)["y"]
    np.testing.assert_array_equal(y, a[at // columns, 0] + b[at % columns])
