"""ONNX's backend suite: each case gives its stored outputs, or is listed with the cause.

With PLAIT_REWRITE=1 the list and the operator table are written instead of checked.
"""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.graph.onnx import operator_table, suite
from tests.graph.onnx.runner import onnx_reference, onnx_runtime, parse
from tests.support.lists import assert_current

ROOT = Path(__file__).parents[3]
IMPORTED = set(
    re.findall(r"`([\w.]+)`", (ROOT / "docs/operators.md").read_text().partition("## Limits")[0])
)


def in_f64(model, inputs):
    """ONNX's reference, without the rounding of the type that the first input has."""
    narrow = next(iter(inputs.values())).dtype
    wide = {name: a.astype(np.float64) if a.dtype == narrow else a for name, a in inputs.items()}
    return [output.astype(narrow) for output in onnx_reference(model, wide)]


def causal_attention_in_f64(_, inputs):
    graph = "(double Q, double K, double V) => (Y) { Y = Attention<is_causal = 1>(Q, K, V) }"
    return in_f64(parse(graph, opset=23), inputs)


def wrapped(model, inputs):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(model.graph.output[0].type.tensor_type.elem_type)
    return [inputs["input"].astype(np.int64).astype(dtype)]


# These cases do not count as passed, but must match the oracle that is named.
CORRECTED = ("later releases of onnx correct this case", onnx_runtime)
ROUNDED = ("the stored outputs have more rounding error than the tolerance", in_f64)
STORED_DISPUTES = {
    r"test_maxunpool_export_with_output_shape": CORRECTED,
    r"test_qlinearmatmul_.D_int8_float(16|32)": CORRECTED,
    r"test_resize_downsample_scales_(cubic|linear)_align_corners": CORRECTED,
    r"test_dft_inverse(_opset19)?": ROUNDED,
}
NEWEST_DISPUTES = {
    r"test_averagepool.*_large_count_include_pad_is_1_ceil_mode_is_True": (
        "it counts what a window covers past the padding",
        onnx_runtime,
    ),
    r"test_logsoftmax_small_log_probability(?!_float16).*_expanded.*": (
        "the expansion loses what the stored outputs keep",
        onnx_reference,
    ),
    r"test_attention_4d_causal_fp16(_expanded)?": (ROUNDED[0], causal_attention_in_f64),
    r"test_cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?": (
        "what is out of range is undefined, and wraps in the cases of onnx 1.21",
        wrapped,
    ),
    r"test_dft_inverse(_opset19)?": ROUNDED,
}


@pytest.fixture(scope="module")
def cases():
    return suite.stored_cases()


@pytest.fixture(scope="module")
def outcomes(cases):
    return suite.outcomes(cases, "cpu", STORED_DISPUTES)


def passed(outcomes):
    return {name for name, outcome in outcomes.items() if outcome == suite.PASSED}


def operators(cases):
    return {node.op_type for case in cases for node in case.model.graph.node}


def test_at_least_95_percent_pass(outcomes):
    assert len(outcomes) == 1818
    assert len(passed(outcomes)) >= 0.95 * len(outcomes)


def test_the_others_are_listed_with_their_causes(outcomes):
    lines = [f"{name}: {text}\n" for name, text in outcomes.items() if text != suite.PASSED]
    assert_current(Path(__file__).with_name("not_passed.txt"), "".join(sorted(lines)))


def test_the_operator_table_is_current(cases, outcomes):
    assert_current(ROOT / "docs/operator-table.md", operator_table.page(cases, outcomes, IMPORTED))


@pytest.mark.slow
def test_the_reference_device_passes_the_same(cases, outcomes):
    assert suite.outcomes(cases, "reference", STORED_DISPUTES) == outcomes


@pytest.mark.slow
def test_the_same_pass_from_the_cache(cases, outcomes, tmp_path):
    assert suite.outcomes(cases, "cpu", STORED_DISPUTES, cache_dir=tmp_path) == outcomes
    # An entry that cannot be restored is removed. The rest are refused, or have variants.
    assert len([*tmp_path.iterdir()]) > 0.8 * len(cases)


@pytest.mark.slow
def test_the_same_pass_with_every_size_dynamic(cases, outcomes):
    dynamic = suite.outcomes(map(suite.with_open_sizes, cases), "cpu", STORED_DISPUTES)
    assert {name: dynamic[name] for name in passed(outcomes) - passed(dynamic)} == {}


@pytest.mark.slow
def test_the_newest_cases_pass_or_are_refused():
    cases = suite.newest_cases()
    suite.outcomes(map(suite.with_open_sizes, cases), "cpu", NEWEST_DISPUTES)
    good = passed(suite.outcomes(cases, "cpu", NEWEST_DISPUTES))
    untested = operators(cases) - operators(case for case in cases if case.name in good)
    assert untested & IMPORTED == {"Bernoulli", "RandomUniformLike"}
