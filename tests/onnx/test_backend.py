"""ONNX's own node cases: each gives the expected result, or is refused for a documented reason."""

import collections
import copy
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

from tests.onnx.runner import FailureError, assert_matches, onnx_reference, onnx_runtime

DOCS = (Path(__file__).parents[2] / "docs/operators.md").read_text()
SUPPORTED = set(re.findall(r"`(\w+)`", DOCS.partition("## Limits")[0]))

# The limits in docs/operators.md, as the errors word them.
LIMITS = re.compile(
    r"operators? (is|are) not supported"
    r"|element type (string|complex|float[468]|u?int[24])\w* is not supported"
    r"|inputs other than tensors are not supported"
    r"|known only at run time"
    r"|training mode is not supported"
    r"|\(MaxPool\): its output 1"
    r"|reduction 'mean' is not supported"
)
DYNAMIC_LIMITS = re.compile(
    LIMITS.pattern + r"|(with|on a) dynamic size|a dynamic last axis|its rank depends on"
)
NEEDS_CONSTANT = re.compile(r"known only at run time")


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: dict
    expected: list
    rtol: float
    atol: float


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def in_f64(model, inputs):
    wide = {
        name: a.astype(np.float64) if a.dtype == np.float16 else a for name, a in inputs.items()
    }
    return [output.astype(np.float16) for output in onnx_reference(model, wide)]


def expected_outputs(case, inputs, by_name):
    """What the case lists, except where that is not what its graph computes."""
    if re.fullmatch(
        r"test_averagepool.*_large_count_include_pad_is_1_ceil_mode_is_True", case.name
    ):
        # It counts what a window covers past the padding; PyTorch and ONNX Runtime do not.
        return onnx_runtime(case.model, inputs)
    if re.match(r"test_logsoftmax_small_log_probability.*_expanded", case.name):
        # The expansion spells out log(sum), which loses what the listed values keep.
        return onnx_reference(case.model, inputs)
    if re.match(r"test_attention_4d_causal_fp16", case.name):
        # The listed values were rounded to f16 at every step, and are off by over the tolerance.
        return in_f64(by_name[case.name.removesuffix("_expanded")].model, inputs)
    return list(map(as_array, case.data_sets[0][1]))


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loaded = load_model_tests(kind="node")
    by_name = {case.name: case for case in loaded}
    found = []
    for case in loaded:
        names = [value.name for value in case.model.graph.input]
        named = dict(zip(names, map(as_array, case.data_sets[0][0]), strict=True))
        expected = expected_outputs(case, named, by_name)
        found.append(Case(case.name, case.model, named, expected, case.rtol, case.atol))
    return found


def with_constants(case, names):
    """The case with those inputs as initializers."""
    model = copy.deepcopy(case.model)
    for name in names:
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(np.asarray(case.inputs[name]), name)
        )
    return case._replace(
        model=model, inputs={k: v for k, v in case.inputs.items() if k not in names}
    )


def with_open_sizes(case):
    """The case with a symbol of its own for each axis of each input."""
    model = copy.deepcopy(case.model)
    for value in model.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    return case._replace(model=model)


def storable(case):
    """The case with only inputs that a .npy file can hold."""
    arrays = {k: v for k, v in case.inputs.items() if isinstance(v, (np.ndarray, np.generic))}
    plain = {k: v for k, v in arrays.items() if v.dtype.kind in "biuf" and v.dtype.isbuiltin == 1}
    narrow = [name for name, array in arrays.items() if array.dtype.isbuiltin == 2]
    return with_constants(case, narrow)._replace(inputs=plain)


def attempt(infer, case, limits):
    """The refusal, or None if the results are right."""
    try:
        outputs = infer(case.model, case.inputs)
    except FailureError as error:
        assert limits.search(str(error)), str(error)
        return str(error)
    for actual, expected in zip(outputs, case.expected, strict=True):
        assert_matches(actual, expected, case.rtol, case.atol)
    return None


def outcome(infer, case, dynamic):
    prepare, limits = (with_open_sizes, DYNAMIC_LIMITS) if dynamic else (lambda c: c, LIMITS)
    case = storable(case)
    refusal = attempt(infer, prepare(case), limits)
    if refusal is None:
        return "passed"
    if not NEEDS_CONSTANT.search(refusal):
        return "refused"
    # What decides a shape comes after the data, except in the operators that take no data.
    names = list(case.inputs)
    for constants in (names[1:], names):
        if attempt(infer, prepare(with_constants(case, constants)), limits) is None:
            return "passed with constant inputs"
    return "refused"


def check_all(infer, cases, dynamic=False):
    def judge(case):
        try:
            return outcome(infer, case, dynamic)
        except AssertionError as error:
            return f"{case.name}: {str(error).strip()[:600]}"

    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(judge, cases))
    wrong = [text for text in outcomes if text.startswith("test_")]
    assert not wrong, f"{len(wrong)} cases are wrong:\n" + "\n".join(wrong)
    print(dict(collections.Counter(outcomes)))
    return [case for case, text in zip(cases, outcomes, strict=True) if text.startswith("passed")]


def operators_of(cases):
    return {node.op_type for case in cases for node in case.model.graph.node}


def of_supported_operators(cases):
    return [
        case for case in cases if "_expanded" not in case.name and operators_of([case]) <= SUPPORTED
    ]


def test_each_supported_operator_passes_its_cases(infer, cases):
    chosen = of_supported_operators(cases)
    assert operators_of(check_all(infer, chosen)) == operators_of(chosen)


@pytest.mark.slow
def test_they_pass_with_every_size_dynamic(infer, cases):
    assert check_all(infer, of_supported_operators(cases), dynamic=True)


@pytest.mark.slow
def test_every_case_passes_or_is_refused(infer, cases):
    assert check_all(infer, cases)
