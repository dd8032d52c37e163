"""ONNX's backend suite: loading its cases, and judging Plait on them."""

import copy
import os
import re
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

import plait
import plait.backend
from tests.graph.onnx.runner import BFLOAT16

# The last release of onnx that ships the cases as files. The set-up unpacks it here.
RELEASE = "1.21.0"
UNPACKED = Path(sys.prefix, "share/plait", f"onnx-{RELEASE}")
KINDS = ["node", "simple", "pytorch-converted", "pytorch-operator"]

PASSED = "passed"
# The stored outputs are one draw of NumPy's generator, so only types and shapes can be compared.
RANDOM = re.compile(r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?")
DRAWS_DIFFER = "differs: it draws other random numbers"


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: dict
    expected: list
    rtol: float = 1e-3
    atol: float = 1e-7


def given_inputs(model):
    constants = {tensor.name for tensor in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def read_value(path, declared):
    message, convert = {
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
    }[declared.type.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


def read_case(folder):
    model = onnx.load(folder / "model.onnx")
    (data,) = folder.glob("test_data_set_*")
    inputs = {
        value.name: read_value(data / f"input_{index}.pb", value)
        for index, value in enumerate(given_inputs(model))
    }
    outputs = [read_value(data / f"output_{i}.pb", v) for i, v in enumerate(model.graph.output)]
    return Case(folder.name, model, inputs, outputs)


def data_folder():
    data = Path(os.environ.get("PLAIT_ONNX_CASES", UNPACKED / "onnx/backend/test/data"))
    assert data.is_dir(), f"{data} is missing: run ./plait test, or set PLAIT_ONNX_CASES"
    return data


def stored_cases():
    data = data_folder()
    return [read_case(folder) for kind in KINDS for folder in sorted((data / kind).iterdir())]


def newest_cases():
    """The node cases that the installed onnx generates."""
    from onnx.backend.test.loader import load_model_tests

    def plain(value):
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        return np.asarray(value) if isinstance(value, np.generic) else value

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loaded = load_model_tests(kind="node")
    cases = []
    for case in loaded:
        inputs, outputs = (list(map(plain, values)) for values in case.data_sets[0])
        names = [value.name for value in given_inputs(case.model)]
        named = dict(zip(names, inputs, strict=True))
        # The runner of this release widens the tolerance for bf16.
        coarse = all(getattr(output, "dtype", None) == BFLOAT16 for output in outputs)
        rtol = max(case.rtol, 2**-6) if coarse else case.rtol
        cases.append(Case(case.name, case.model, named, outputs, rtol, case.atol))
    return cases


def with_open_sizes(case):
    """The case with a symbol of its own for each axis of each input."""
    model = copy.deepcopy(case.model)
    for value in given_inputs(model):
        for dim in value.type.tensor_type.shape.dim:
            dim.Clear()
    return case._replace(model=model)


def assert_same(actual, expected, case, compare_values=True):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple)
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, case, compare_values)
    elif expected.dtype.kind in "OU":
        assert (actual.shape, actual.tolist()) == (expected.shape, expected.tolist())
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if not compare_values:
            return
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, expected)
            return
        if expected.dtype.kind == "V" or expected.dtype.itemsize == 1:
            actual, expected = actual.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)


def cause_of(error):
    """A refusal in one line, without the names of nodes."""
    text = str(error).removeprefix("cannot load the model: ")
    text = re.sub(r" \(nodes? '.*\)$|^node '[^']*' ", "", text, flags=re.MULTILINE)
    return re.sub(r"^\((\S+)\)", r"\1", " ".join(text.split()))


def outcome(case, device, disputes, **options):
    """`PASSED`, or why the case does not count. A wrong value raises.

    `disputes` has a reason and a better oracle for each pattern of names whose outputs are wrong.
    """
    try:
        outputs = plait.backend.prepare(case.model, device, threads=1, **options).run(case.inputs)
    except plait.Error as error:
        if error.code != "unsupported":
            raise
        return f"refused: {cause_of(error)}"
    if RANDOM.fullmatch(case.name):
        assert_same(outputs, case.expected, case, compare_values=False)
        return DRAWS_DIFFER
    for pattern, (reason, oracle) in disputes.items():
        if re.fullmatch(pattern, case.name):
            assert_same(outputs, oracle(case.model, case.inputs), case)
            return f"differs: {reason}"
    assert_same(outputs, case.expected, case)
    return PASSED


def outcomes(cases, device, disputes, **options):
    found, wrong = {}, []
    for case in cases:
        try:
            found[case.name] = outcome(case, device, disputes, **options)
        except (AssertionError, plait.Error) as error:
            wrong.append(f"{case.name}: {' '.join(str(error).split())[:400]}")
    assert not wrong, f"{len(wrong)} cases are wrong:\n" + "\n".join(wrong)
    return found
