"""Random graphs, against ONNX Runtime and onnx's evaluator, which share no code with Plait."""

import pytest

import plait
from tests.graph.onnx.differential.verdict import judge

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("device", "seeds", "fewest_operators"),
    [
        ("cpu", range(250), 100),
        ("opencl", range(2), 5),
        pytest.param("cpu", range(250, 4000), 130, marks=slow),
        pytest.param("reference", range(4000, 4500), 100, marks=slow),
        pytest.param("opencl", range(2, 60), 50, marks=slow),
    ],
    ids=str,
)
def test_plait_agrees_with_its_peers_where_they_agree(device, seeds, fewest_operators):
    core = plait.Core()
    verdicts = [judge(core, seed, device) for seed in seeds]
    faults = [fault for verdict in verdicts for fault in verdict.faults]
    assert not faults, "\n".join(faults)

    judged = [verdict.model for verdict in verdicts if len(verdict.feeds) > 1]
    assert len(judged) >= 0.9 * len(seeds)
    assert len({node.op_type for model in judged for node in model.graph.node}) >= fewest_operators
