"""The operators that the importer expands give ONNX Runtime's outputs, in about its memory."""

import pytest

from bench.suites.operators.__main__ import FIXED_MEMORY, MOST_MEMORY, agree
from bench.suites.operators.cases import CASES
from bench.suites.operators.measure import in_onnx_runtime, in_plait, measure

IN_CI = [
    *("RoiAlign", "MaxRoiPool", "MaxPool/indices", "NonMaxSuppression", "ArgMax", "NonZero"),
    *("NonMaxSuppression/no-limit", "Resize/antialias", "Compress"),
]
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.mark.parametrize(
    "name",
    [name if name in IN_CI else pytest.param(name, marks=pytest.mark.slow) for name in CASES],
)
def test_at_a_real_size(name):
    node = CASES[name](1)
    theirs, ours = (measure(runtime, node, rounds=1) for runtime in (in_onnx_runtime, in_plait))
    assert agree(ours, theirs)
    assert ours.peak <= MOST_MEMORY * theirs.peak + FIXED_MEMORY
