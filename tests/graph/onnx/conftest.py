import functools

import pytest

from tests.graph.onnx import runner


@pytest.fixture(params=["cpu", "reference", pytest.param("cached", marks=pytest.mark.slow)])
def infer(request, plait):
    """`infer(model, inputs)`, on each device in turn, and on `cpu` through the cache."""
    if request.param == "cached":
        return functools.partial(runner.run, plait, "cpu", cached=True)
    return functools.partial(runner.run, plait, request.param)
