"""The execution provider, in the sessions of this process."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

from bench.peers.memory import status_bytes
from tests.runtime.execute.compiled import assert_same, floats
from tests.runtime.onnxruntime.sessions import placement, plain, with_plait
from tests.support import classical, models, samples, traffic
from tests.support.accuracy import Oracle
from tests.support.shipped import SHIPPED

F = np.float32


def parsed(graph):
    header = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1, "ai.onnx.ml" : 3]>'
    return onnx.parser.parse_model(f"{header} model {graph}").SerializeToString()


def check(graph, *requests):
    session, peer = with_plait(parsed(graph)), plain(parsed(graph))
    for inputs in requests:
        assert_same(session.run(None, inputs), peer.run(None, inputs))
    return placement(session)


def warnings_in(capfd):
    return [line for line in capfd.readouterr().err.splitlines() if "Plait" in line]


def test_what_plait_lacks_is_left_with_one_warning_and_the_fewest_partitions(capfd):
    graph = """(float[3, 3] x) => (float[3, 3] y) {
        a = Tanh(x)  b = com.microsoft.Inverse(a)  c = Sigmoid(x)  d = com.microsoft.Inverse(c)
        e = Add(b, d)  y = Mul(e, a) }"""
    x = F([[2, 0, 1], [0, 3, -1], [-2, 0, 2]])
    assert check(graph, {"x": x}) == ([["Sigmoid", "Tanh"], ["Add", "Mul"]], ["Inverse"] * 2)
    (warning,) = warnings_in(capfd)
    assert "com.microsoft.Inverse" in warning


def test_a_size_that_the_file_notes_for_an_inner_value_binds_nothing():
    graph = """(float[n, 2, 2] x) => (float[n, 2, 2] y) <float[1, 2, 2] t> {
        t = com.microsoft.Inverse(x)  y = Relu(t) }"""
    requests = [{"x": F([[[2, 0], [0, -4]]] * count)} for count in (1, 3)]
    assert check(graph, *requests) == ([["Relu"]], ["Inverse"])


def test_a_form_that_plait_refuses_is_left(capfd):
    graph = """(float[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2] x, float[2] z)
        => (float[?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 2] y, float[2] w) {
        y = Relu(x)  w = Exp(z) }"""
    inputs = {"x": floats(*[1] * 12, 2), "z": floats(2)}
    assert check(graph, inputs) == ([["Exp"]], ["Relu"])
    (warning,) = warnings_in(capfd)
    assert "13 axes" in warning


def test_a_device_that_is_missing_leaves_all_to_onnx_runtime(capfd):
    model = parsed("(float[n] x) => (float[n] y) { y = Neg(x) }")
    session = with_plait(model, device="nowhere")
    assert placement(session) == ([], ["Neg"])
    assert session.run(None, {"x": F([1])})[0] == -1
    (warning,) = warnings_in(capfd)
    assert "nowhere" in warning


@pytest.mark.parametrize(
    ("option", "cause"),
    [({"thread": 2}, "no option 'thread'"), ({"precision": "f8"}, "must be one of")],
)
def test_a_wrong_option_is_an_error(option, cause):
    with pytest.raises(Exception, match=cause):
        with_plait(parsed("(float[n] x) => (float[n] y) { y = Neg(x) }"), **option)


LOOP = """(float[2, 2] x, int64 count, bool flip) => (float[2, 2] y, float[?, 2, 2] all)
    <float[2, 2] w = {2, 1, 0, 3}> {
    y, all = Loop(count, , x) <body = step(int64 i, bool c, float[2, 2] a)
        => (bool d, float[2, 2] b, float[2, 2] e) <float half = {0.5}> {
        d = Identity(c)  p = MatMul(a, w)  e = Mul(p, half)
        b = If(flip) <then_branch = yes() => (float[2, 2] u) { t = Sub(e, w)  u = %s(t) },
                      else_branch = no() => (float[2, 2] v) { v = Add(e, x) }> }> }"""


@pytest.mark.parametrize("inner", ["Tanh", "com.microsoft.Inverse"])
def test_subgraphs_go_whole_where_they_can(inner):
    requests = [
        {"x": floats(2, 2), "count": np.array(count), "flip": np.array(flip)}
        for count in (1, 3)
        for flip in (False, True)
    ]
    own, left = check(LOOP % inner, *requests)
    if inner == "Tanh":
        assert (own, left) == ([["Loop"]], [])
    else:
        assert left == ["If", "Inverse", "Loop"]


def test_sequences_stay_inside_a_partition_or_with_onnx_runtime(capfd):
    graph = """(float[4] x, int64 i) => (float[1] y, seq(float[1]) rest) {
        parts = SplitToSequence(x)  y = SequenceAt(parts, i)
        z = Neg(x)  rest = SplitToSequence(z) }"""
    own, left = check(graph, {"x": floats(4), "i": np.array(2)})
    assert (own, left) == ([["Neg", "SequenceAt", "SplitToSequence"]], ["SplitToSequence"])
    assert warnings_in(capfd) == []


def test_strings_defaults_empty_tensors_and_unequal_axes_cross():
    graph = """(string[n] a, string[n] b, float[m] x, float keep) => (string[?] c, float[m] y)
        <float keep = {1}> { c = Concat<axis = 0>(a, b)  y = Mul(x, keep) }"""
    words = np.array(["", "naïve"], object)
    first = {"a": words, "b": words, "x": floats(3)}
    second = {"a": words, "b": words[1:], "x": floats(0), "keep": np.array(2, F)}
    assert check(graph, first, second, second | {"x": floats(2)})[1] == []


def test_a_bad_request_fails_by_cause_and_the_next_one_runs():
    graph = "(int64[n] i) => (float[n] y) <float[2] t = {5, 6}> { y = Gather(t, i) }"
    session = with_plait(parsed(graph))
    with pytest.raises(onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument, match="7"):
        session.run(None, {"i": np.array([7])})
    assert session.run(None, {"i": np.array([1])})[0] == 6


def test_a_forest_runs_on_plait_and_its_maps_are_made_by_onnx_runtime():
    from sklearn.ensemble import RandomForestClassifier

    x = classical.table(200)
    estimator = RandomForestClassifier(5, random_state=0).fit(x, classical.classes(x, 3))
    session = with_plait(classical.converted(estimator, zipmap=True))
    assert placement(session)[1] == ["ZipMap"]
    found = [list(row.values()) for row in session.run(None, {"x": x})[1]]
    np.testing.assert_allclose(found, estimator.predict_proba(x), atol=1e-6)


def test_threads_on_one_session_get_the_bits_of_lone_runs_and_the_weights_exist_once():
    before = status_bytes("VmRSS")
    session = with_plait(models.minilm(), threads=2)
    assert status_bytes("VmRSS") - before < 1.3 * models.minilm().stat().st_size
    own, left = placement(session)
    assert (len(own), left) == (1, [])
    requests = traffic.sentences(traffic.mixed_lengths(48))
    lone = [session.run(None, request)[0] for request in requests]
    np.testing.assert_allclose(lone[0], plain(models.minilm()).run(None, requests[0])[0], atol=1e-5)
    with ThreadPoolExecutor(16) as pool:
        woven = pool.map(lambda request: session.run(None, request)[0].tobytes(), requests)
        assert list(woven) == [array.tobytes() for array in lone]


def test_the_cache_and_skip_padding_apply(tmp_path):
    request = samples.segmented_text(2, 16)
    request["attention_mask"][:] = [[1] * 16, [1] * 4 + [0] * 12]
    for _ in range(2):
        session = with_plait(models.minilm(), cache_dir=tmp_path, skip_padding=True)
        states = session.run(None, request)[0]
        assert states[1, :4].all()
        assert not states[1, 4:].any()
        assert len(list(tmp_path.glob("*.plait-model"))) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", models.MODELS | SHIPPED)
def test_a_real_model_runs_whole_on_plait(name):
    model = (models.MODELS | SHIPPED)[name]
    session = with_plait(model.path())
    assert placement(session)[1] == []
    names = [output.name for output in session.get_outputs()]
    requests = model.requests()
    outputs = [dict(zip(names, session.run(None, each), strict=True)) for each in requests]
    verdict = Oracle(model, requests).judge(outputs)
    assert verdict, str(verdict)
