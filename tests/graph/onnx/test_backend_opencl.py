"""ONNX's backend suite on `opencl`, where each new kernel takes a third of a second to build."""

from pathlib import Path

import numpy as np
import pytest

import plait.backend
from tests.graph.onnx import suite
from tests.graph.onnx.test_backend import ROOT, STORED_DISPUTES
from tests.support.lists import assert_current

# A case for each family of kernels.
SAMPLE = [
    "add_bcast",
    "argmax_keepdims_random",
    "attention_4d_causal",
    "averagepool_2d_ceil",
    "cast_FLOAT_to_FLOAT16",
    "constant_pad",
    "conv_with_strides_padding",
    "cumsum_2d_axis_1",
    "gather_negative_indices",
    "gemm_all_attributes",
    "layer_normalization_3d_axis1_epsilon",
    "reduce_max_keepdims_random",
    "scatternd_add",
    "softmax_axis_1",
    "transpose_all_permutations_3",
]


@pytest.fixture(scope="module", autouse=True)
def open_device():
    """While one model lives, the device keeps the programs that cases share."""
    model = plait.backend.prepare(node_cases(["relu"])[0].model, "opencl")
    yield model


def run(cases, caplog):
    """The outcomes, and the names of the cases in which a node ran on `cpu`."""
    fell_back = set()

    def watched():
        for case in cases:
            yield case
            if "fall back" in caplog.text:
                fell_back.add(case.name)
            caplog.clear()

    return suite.outcomes(watched(), "opencl", STORED_DISPUTES), fell_back


def node_cases(names):
    return [suite.read_case(suite.data_folder() / "node" / f"test_{name}") for name in names]


def is_numeric(case):
    values = [*case.inputs.values(), *case.expected]
    return all(isinstance(value, np.ndarray) and value.dtype.kind not in "OU" for value in values)


def test_a_sample_passes_and_only_the_determinant_falls_back(caplog):
    outcomes, fell_back = run(node_cases([*SAMPLE, "det_nd"]), caplog)
    assert set(outcomes.values()) == {suite.PASSED}
    assert fell_back == {"test_det_nd"}


@pytest.mark.slow
def test_the_same_cases_pass_as_on_cpu_and_only_those_listed_fall_back(caplog):
    cases = suite.stored_cases()
    outcomes, fell_back = run(cases, caplog)
    assert outcomes == suite.outcomes(cases, "cpu", STORED_DISPUTES)
    listed = "".join(f"{name}\n" for name in sorted(fell_back))
    assert_current(Path(__file__).with_name("falls_back_from_opencl.txt"), listed)

    nodes = {folder.name for folder in (suite.data_folder() / "node").iterdir()}
    numeric = {case.name for case in cases if case.name in nodes and is_numeric(case)}
    alone = {name for name in numeric - fell_back if outcomes[name] == suite.PASSED}
    claim = f"{len(alone):,} of the {len(numeric):,} numeric node cases pass with no fallback"
    assert claim in (ROOT / "docs/gpu-kernels.md").read_text()
