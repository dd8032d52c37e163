import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import plait
from tests.runtime.python import models

X = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture(scope="module")
def transpose():
    return plait.Core().compile(models.transpose())


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize(
    "name",
    "float double float16 bfloat16 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split(),  # noqa: SIM905
)
def test_every_type_goes_in_and_out(name):
    x = X.astype({"float": np.float32, "bfloat16": ml_dtypes.bfloat16}.get(name, name))
    model = plait.Core().compile(models.transpose(name))
    assert model.inputs[0].dtype == x.dtype
    assert_array_equal(model.infer({"x": x})["y"], x.T, strict=True)


LAYOUTS = {
    "fortran": np.asfortranarray(X),
    "strided": X[::-2, ::2],
    "broadcast": np.broadcast_to(X[0], (5, 3)),
    "read-only": np.frombuffer(X.tobytes(), np.float32).reshape(4, 3),
    "unaligned": np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(4, 3),
    "byte-swapped": X.astype(X.dtype.newbyteorder()),
    "empty": X[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_read(transpose, layout):
    x = LAYOUTS[layout]
    expected = x.astype(np.float32).T
    assert_array_equal(transpose.infer({"x": x})["y"], expected, strict=True)
    assert_array_equal(transpose.submit({"x": x}).result()["y"], expected, strict=True)


@pytest.mark.parametrize("x", [OnlyDlpack(X), OnlyDlpack(np.asfortranarray(X)), X.tolist(), X.data])
def test_other_kinds_of_array_are_read(transpose, x):
    assert_array_equal(transpose.infer({"x": x})["y"], X.T, strict=True)


@pytest.mark.parametrize("x", [np.float32(2), np.array(2, np.float32), np.array(2, ">f4"), 2, 2.0])
def test_rank_0_goes_in_and_out(x):
    model = plait.Core().compile(models.content("(float x) => (float y) { y = Neg(x) }"))
    assert_array_equal(model.infer({"x": x})["y"], np.array(-2, np.float32), strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack])
def test_an_input_is_not_copied_if_it_is_shared(wrap):
    model = plait.Core().compile(models.power(), streams=1)
    blocker = model.submit(models.endless())
    x = np.zeros((7, 7), np.float32)
    queued = model.submit({"x": wrap(x)}, share_inputs=True)
    x[:] = models.shift(7)
    blocker.cancel()
    models.assert_is_power(queued.result(), 7)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDlpack, memoryview, list])
def test_one_buffer_can_be_refilled_between_submits(wrap):
    model = plait.Core().compile(models.power(), streams=1)
    blocker = model.submit(models.endless())
    x, futures = np.zeros((8, 8), np.float32), []
    for by in range(8):
        x[:] = models.shift(8, by)
        futures.append(model.submit({"x": wrap(x)}))
    blocker.cancel()
    for by, future in enumerate(futures):
        assert_array_equal(future.result()["y"], models.shift(8, by * (models.STEPS + 1) % 8))


def test_the_items_of_a_sequence_are_copied_too():
    graph = "(seq(float[n]) xs) => (float[m] y) { y = ConcatFromSequence <axis = 0> (xs) }"
    # A request waits for its group, so that it cannot have run by the time of the change.
    model = plait.Core().compile(models.content(graph), hint="throughput", group_wait=0.1)
    xs = [X[0].copy(), X[1].copy()]
    future = model.submit({"xs": [xs[0], OnlyDlpack(xs[1])]})
    xs[0][:] = xs[1][:] = -1
    assert_array_equal(future.result()["y"], X[:2].ravel())


def test_an_output_is_writable_outlives_its_model_and_holds_no_input():
    x = X.copy()
    input_reference = weakref.ref(x)
    y = plait.Core().compile(models.transpose()).infer({"x": x})["y"]
    del x
    gc.collect()
    assert input_reference() is None
    assert not y.flags.owndata
    np.from_dlpack(y)[0, 0] = y[0, 0] + 50
    assert y[0, 0] == 50
    assert_array_equal(y[1:], X.T[1:])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X.astype(np.float64)}, "'x' has type float64, but the model takes int8"),
        ({"x": X.astype(np.complex64)}, "complex64, but the model takes int8"),
        ({"x": [[0.5]]}, "float64, but the model takes int8"),
        ({"x": None}, "input 'x' is not optional"),
        ({"x": [[300]]}, "'x' cannot be read.*300"),
        ({"x": [[1], [2, 3]]}, "'x' cannot be read"),
        ({"x": [1]}, "rank 1"),
        ({"w": X}, r"no input 'w'; its inputs are \['x'\]"),
        ({}, "'x' is missing"),
        ([X], "must map the names"),
    ],
)
def test_a_bad_input_is_named(inputs, message):
    model = plait.Core().compile(models.transpose("int8"))
    future = model.submit(inputs)
    for attempt in (lambda: model.infer(inputs), future.result):
        with pytest.raises(plait.Error, match=message) as caught:
            attempt()
        assert caught.value.code == "invalid_argument"
