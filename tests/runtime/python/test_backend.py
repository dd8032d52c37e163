import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import plait
from tests.runtime.python import models

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("device", ["CPU", "CPU:0", "reference"])
@pytest.mark.parametrize("inputs", [[X, np.float32(2)], {"s": 2, "x": X}])
def test_a_prepared_model_answers_by_position_and_name(device, inputs):
    model = onnx.load_from_string(models.two_outputs())
    outputs = plait.backend.prepare(model, device, threads=1, rtol=0.1).run(inputs)
    assert_array_equal(outputs, [X * 2, X + 2])
    assert_array_equal(outputs["a"], X + 2)


def test_one_array_is_one_input_and_a_wrong_count_is_refused():
    model = onnx.load_from_string(models.transpose())
    assert_array_equal(plait.backend.run_model(model, X)[0], X.T)
    with pytest.raises(plait.Error, match="2 inputs"):
        plait.backend.run_model(model, [X, X])


def test_a_node_runs_at_the_version_asked_for():
    reshape = onnx.helper.make_node("Reshape", ["x", "shape"], ["y"])
    assert_array_equal(plait.backend.run_node(reshape, [X, np.array([3, 2])])[0], X.reshape(3, 2))
    clip = onnx.helper.make_node("Clip", ["x"], ["y"], max=2.0)
    assert_array_equal(plait.backend.run_node(clip, [X], opset_version=9)[0], X.clip(max=2))


def test_what_is_missing_is_not_compatible():
    known = onnx.load_from_string(models.transpose())
    unknown = models.parse("(float x) => (float y) { y = com.example.Unknown(x) }")
    assert plait.backend.is_compatible(known)
    assert not plait.backend.is_compatible(unknown)
    assert not plait.backend.is_compatible(known, "CUDA:99")
