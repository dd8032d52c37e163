"""Requests that give an input with a default, or two sizes for one axis name."""

import os
import shutil

import numpy as np
import onnx
import pytest

import plait
from bench.peers.memory import status_bytes
from tests.runtime.execute.compiled import Compiled, floats
from tests.support import models, samples

F = np.float32
SCALED = "(float[n] x, float keep) => (float[n] y) <float keep = {1}> { y = Mul(x, keep) }"
JOINED = """(float[batch, sequence] past, float[batch, sequence] x) => (float[batch, ?] y) {
    y = Concat<axis = 1>(past, x) }"""


def test_an_input_with_a_default_is_a_constant_until_it_is_given(build):
    model = build(SCALED)
    assert [info.name for info in model.model.inputs] == ["x"]
    assert [info.name for info in model.model.inputs_with_defaults] == ["keep"]
    assert "input %keep" not in model.model.describe()
    for _ in range(2):
        model.gives(F([2, 4]), x=F([2, 4]))
        model.gives(F([1, 2]), x=F([2, 4]), keep=F(0.5))
    with pytest.raises(plait.Error, match=r"'keep' has shape \[2\]"):
        model(x=F([2, 4]), keep=F([1, 2]))


def test_a_default_may_decide_a_shape_or_an_axis(build):
    model = build("""(float[2, 6] x, int64[?] shape, int64[1] axes) => (float[?] y)
        <int64[2] shape = {3, 4}, int64[1] axes = {0}> {
        z = Reshape(x, shape)  y = ReduceSum<keepdims = 0>(z, axes) }""")
    x = floats(2, 6)
    for given in {}, {"axes": np.array([1])}, {"shape": np.array([6, 2]), "axes": np.array([1])}:
        model.matches_peer(x=x, **given)


def test_one_axis_name_may_have_two_sizes(build):
    model = build(JOINED)
    model.gives(F([[1, 2, 3]]), past=F([[1, 2]]), x=F([[3]]))
    model.gives(F([[1, 3]]), past=F([[1]]), x=F([[3]]))
    model.matches_peer(past=floats(3, 0), x=floats(3, 5))
    build("(float[n, n] x) => (float[n, n] y) { y = Transpose(x) }").matches_peer(x=floats(2, 3))
    added = build("(float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }")
    added.matches_peer(a=floats(1), b=floats(3))


def test_sizes_that_an_operator_needs_equal_are_refused_with_both_causes(build):
    cause = r"'x' has shape \[2, 1\], but 'past' sets batch = 1; node 'y' \(Concat\): cannot join"
    with pytest.raises(plait.Error, match=cause) as error:
        build(JOINED)(past=F([[1]]), x=F([[3], [4]]))
    assert error.value.code == "invalid_argument"


def test_bounds_hold_for_each_size_of_a_name():
    model = Compiled(JOINED, dimensions={"sequence": (1, 4)})
    model.matches_peer(past=floats(1, 4), x=floats(1, 2))
    with pytest.raises(plait.Error, match="sizes up to 4"):
        model(past=floats(1, 4), x=floats(1, 5))


def test_departing_requests_mix_with_others_in_flight():
    model = Compiled(JOINED, hint="throughput").model
    requests = [{"past": floats(2, i % 3), "x": floats(2, 2, seed=i)} for i in range(60)]
    for future, request in [(model.submit(request), request) for request in requests]:
        np.testing.assert_array_equal(future.result()["y"], np.hstack([*request.values()]))


def weighted(value, size=2048):
    graph = "(float[1, w] x, float keep) => (float[1, w] y) <float keep = {1}>"
    graph += "{ z = MatMul(x, weights)  y = Mul(z, keep) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> model {graph}')
    weights = onnx.numpy_helper.from_array(np.full((size, size), value, F), "weights")
    model.graph.initializer.append(weights)
    return model


def halved(model):
    return model.infer({"x": np.ones((1, 2048), F), "keep": F(0.5)})["y"][0, 0]


@pytest.mark.parametrize("fate", ["bytes", "cached", "deleted", "renamed", "replaced", "external"])
def test_a_variant_has_the_weights_that_were_loaded(fate, tmp_path):
    file = tmp_path / "model.onnx"
    onnx.save(weighted(1), file, save_as_external_data=fate == "external")
    options = {"cache_dir": tmp_path / "cache"} if fate == "cached" else {}
    for _ in range(2):
        model = plait.Core().compile(file.read_bytes() if fate == "bytes" else file, **options)
    if fate == "deleted":
        file.unlink()
    if fate == "renamed":
        file.rename(tmp_path / "old.onnx")
    if fate == "replaced":
        onnx.save(weighted(3), tmp_path / "new.onnx")
        (tmp_path / "new.onnx").replace(file)
    assert halved(model) == 1024


@pytest.mark.parametrize("name", ["model.onnx", "weights"])
def test_a_file_that_is_overwritten_fails_only_the_requests_that_need_it(name, tmp_path):
    for value in 1, 3:
        (tmp_path / str(value)).mkdir()
        file = tmp_path / f"{value}/model.onnx"
        onnx.save(
            weighted(value), file, save_as_external_data=name == "weights", location="weights"
        )
    model = plait.Core().compile(tmp_path / "1/model.onnx")
    before = (tmp_path / "1" / name).stat()
    shutil.copyfile(tmp_path / "3" / name, tmp_path / "1" / name)
    os.utime(tmp_path / "1" / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(plait.Error, match="files have changed since it was loaded"):
        halved(model)
    assert model.infer({"x": np.ones((1, 2048), F)})["y"][0, 0] == 2048


def test_neither_a_refusal_nor_a_variant_keeps_a_second_copy_of_the_weights():
    model = plait.Core().compile(models.minilm())
    request = samples.segmented_text(2, 16)
    request["token_type_ids"][:] = 0
    expected = model.infer(request)["last_hidden_state"]
    before = status_bytes("VmRSS")
    with pytest.raises(plait.Error, match="sets sequence_length = 16"):
        model.infer(request | {"attention_mask": np.ones((2, 12), np.int64)})
    found = model.infer(request | {"token_type_ids": np.zeros((1, 16), np.int64)})
    np.testing.assert_allclose(found["last_hidden_state"], expected, atol=1e-5)
    assert status_bytes("VmRSS") - before < 20e6
