import functools

import pytest

from tests.onnx import runner


@pytest.fixture(params=["cpu", "reference"])
def infer(request, plait):
    """`infer(model, inputs)`, on each device in turn."""
    return functools.partial(runner.run, plait, request.param)
