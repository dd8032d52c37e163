import numpy as np
import onnxruntime
import pytest

import plait
from tests.runtime.python import models

FEED = {"x": np.arange(6, dtype=np.float32).reshape(2, 3), "s": np.array(3, np.float32)}


@pytest.mark.parametrize("options_from", [plait, onnxruntime])
def test_a_session_answers_as_onnx_runtime_does(options_from):
    options = options_from.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    providers = ["CPUExecutionProvider"]
    ours = plait.InferenceSession(models.two_outputs(), sess_options=options, providers=providers)
    theirs = onnxruntime.InferenceSession(models.two_outputs(), providers=providers)

    def described(session):
        ports = session.get_inputs() + session.get_outputs()
        return [(port.name, port.type, port.shape) for port in ports], session.get_providers()

    assert described(ours) == described(theirs)
    for names in (None, [], ["a"], ["a", "z"]):
        np.testing.assert_array_equal(ours.run(names, FEED), theirs.run(names, FEED), strict=True)


def test_a_provider_that_is_not_available_is_skipped_with_a_warning():
    providers = [("CUDAExecutionProvider", {"device_id": 99}), "reference"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = plait.InferenceSession(models.two_outputs(), providers=providers)
    assert session.get_providers() == ["reference", "CPUExecutionProvider"]


def test_the_thread_option_reaches_the_compiler():
    with pytest.raises(plait.Error, match="threads is 100000"):
        plait.InferenceSession(models.two_outputs(), plait.SessionOptions(100_000))


def test_an_unknown_output_is_named():
    with pytest.raises(plait.Error, match="no output 'q'"):
        plait.InferenceSession(models.two_outputs()).run(["q"], FEED)
