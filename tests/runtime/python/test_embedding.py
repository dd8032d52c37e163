"""Metadata, bounds on dimensions, a choice of outputs, and buffers for them."""

import asyncio
import queue
import time

import numpy as np
import onnx
import pytest

import plait
from tests.runtime.python import models

X = np.arange(6, dtype=np.float32).reshape(2, 3)
INPUTS = {"x": X, "s": np.float32(2)}


def test_metadata_is_listed():
    model = models.parse("(float x) => (float y) { y = Neg(x) }")
    onnx.helper.set_model_props(model, {"labels": "ä,b", "rate": "22050"})
    content = model.SerializeToString()
    assert plait.Core().compile(content).metadata == {"labels": "ä,b", "rate": "22050"}
    assert plait.InferenceSession(content).get_modelmeta().custom_metadata_map["rate"] == "22050"


def test_a_fixed_dimension_shows_in_the_shapes():
    model = plait.Core().compile(models.two_outputs(), dimensions={"n": 2})
    assert [info.shape for info in model.outputs] == [(2, 3), (2, 3)]
    np.testing.assert_array_equal(model.infer(INPUTS)["z"], X * 2)
    with pytest.raises(plait.Error, match=r"has shape \[1, 3\], but the model takes \[2, 3\]"):
        model.infer(INPUTS | {"x": X[:1]})


def test_a_bound_includes_its_ends():
    model = plait.Core().compile(models.two_outputs(), dimensions={"n": (1, 2)})
    for rows in 1, 2:
        assert model.infer(INPUTS | {"x": X[:rows]})["a"].shape == (rows, 3)
    for rows in 0, 3:
        with pytest.raises(plait.Error, match=f"input 'x' sets n = {rows}, which must be at "):
            model.infer(INPUTS | {"x": np.zeros((rows, 3), np.float32)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dimensions": {"batch": 1}}, r"no dynamic dimension 'batch'; it has \[n\]"),
        ({"dimensions": {"n": (3, 2)}}, "cannot be from 3 to 2"),
        ({"dimensions": {"n": -1}}, "must be a size"),
        ({"outputs": ["q"]}, r"computes 'q'; its outputs are \[z, a\]"),
        ({"outputs": "z"}, "must be a list"),
    ],
)
def test_options_that_do_not_fit_the_model_are_named(options, message):
    with pytest.raises(plait.Error, match=message) as caught:
        plait.Core().compile(models.two_outputs(), **options)
    assert caught.value.code == "invalid_argument"


def test_only_the_chosen_outputs_are_computed():
    content = models.content("""(float[n, 3] x) => (float[n, 3] y, float[n, 3] z) {
        inner = Neg(x)
        y = Abs(inner)
        z = com.example.Unknown(y)
    }""")
    outputs = plait.Core().compile(content, outputs=["y", "inner"]).infer({"x": X})
    assert list(outputs) == ["y", "inner"]
    np.testing.assert_array_equal(outputs["inner"], -X)


@pytest.mark.parametrize("call", ["infer", "submit"])
def test_an_output_goes_to_the_start_of_its_buffer(call):
    buffer = np.full(8, -1, np.float32)
    outputs = getattr(plait.Core().compile(models.two_outputs()), call)(INPUTS, out={"a": buffer})
    outputs = outputs if call == "infer" else outputs.result()
    np.testing.assert_array_equal(buffer, [2, 3, 4, 5, 6, 7, -1, -1])
    assert outputs["a"].base is buffer
    np.testing.assert_array_equal(outputs["a"], X + 2, strict=True)
    np.testing.assert_array_equal(outputs["z"], X * 2, strict=True)


def test_buffers_serve_outputs_that_no_kernel_writes():
    model = plait.Core().compile(
        models.content("""(float[n, 3] x, int64[1] axes)
            => (float[n, 3] same, float[] sum, float[] again) {
        same = Identity(x)
        turned = Neg(axes)
        sum = ReduceSum(x, turned)
        again = Identity(sum)
    }""")
    )
    out = {name: np.zeros(6, np.float32) for name in ("same", "sum", "again")}
    model.infer({"x": X, "axes": [1]}, out=out)
    np.testing.assert_array_equal(out["same"], X.ravel())
    np.testing.assert_array_equal([out["sum"], out["again"]], [[3, 12, 0, 0, 0, 0]] * 2)


def test_a_buffer_that_cannot_be_used_is_an_error():
    model = plait.Core().compile(models.two_outputs())
    shared = np.zeros(11, np.float32)
    for out, message in [
        ({"a": np.zeros(5, np.float32)}, r"'a' is f32\[2, 3\], which does not fit .* f32\[5\]"),
        ({"a": np.zeros(6)}, r"does not fit in its buffer of f64"),
        ({"a": X}, "overlaps 'x'"),
        ({"a": shared[:6], "z": shared[5:]}, "overlaps 'z'"),
        ({"a": np.zeros(12, np.float32)[::2]}, "writable, C-contiguous"),
        ({"q": shared}, "no output 'q'"),
    ]:
        with pytest.raises(plait.Error, match=message):
            model.infer(INPUTS, out=out)


def test_a_cancelled_request_no_longer_writes_to_its_buffer():
    model = plait.Core().compile(
        models.content("(float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }"), threads=1
    )
    x = np.ones((1500, 1500), np.float32)
    buffer = np.zeros_like(x)
    future = model.submit({"x": x}, out={"y": buffer})
    while not buffer[0, 0] and not future.done():
        time.sleep(0.001)
    assert future.cancel() == future.cancelled()
    buffer[:] = -1
    model.infer({"x": x[:1, :1]})
    assert (buffer == -1).all()


@pytest.mark.parametrize(
    ("type_name", "numbers"),
    [
        ("int32", [np.array([2**32 + 5, 1])]),
        ("uint8", [[np.int64(-1), 1]]),
        ("int4", [[8, 1]]),
        ("int4", [[1.5, 1]]),
    ],
)
def test_a_list_is_not_narrowed_to_other_values(type_name, numbers):
    model = plait.Core().compile(models.transpose(type_name))
    assert model.infer({"x": [np.array([7, 1])]})["y"].tolist() == [[7], [1]]
    with pytest.raises(plait.Error, match=type_name):
        model.infer({"x": numbers})


def test_a_callback_may_await_another_request():
    model = plait.Core().compile(models.power(), streams=1)
    results = queue.SimpleQueue()

    async def again():
        return await model.submit({"x": models.shift(7)})

    blocker = model.submit(models.endless())
    model.submit({"x": models.shift(7)}).add_done_callback(
        lambda _: results.put(asyncio.run(again()))
    )
    blocker.cancel()
    models.assert_is_power(results.get(timeout=60), 7)
