import functools

import pytest

from tests.runtime.execute import compiled


@pytest.fixture(params=["cpu", "reference"])
def build(request):
    """`build(graph)`, on each device in turn."""
    return functools.partial(compiled.Compiled, device=request.param)
