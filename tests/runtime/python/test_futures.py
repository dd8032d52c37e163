import asyncio
import concurrent.futures
import gc
import queue
import weakref

import numpy as np
import pytest

import plait
from tests.runtime.python.models import assert_is_power, content, endless, power, shift

# Only a hang reaches it.
PATIENCE = 30


@pytest.fixture(scope="module")
def model():
    return plait.Core().compile(power(), threads=1, streams=1)


def test_threads_share_a_model():
    model = plait.Core().compile(power(), hint="throughput", threads=2)

    def ask(size):
        future = model.submit({"x": shift(size + 1)})
        assert_is_power(model.infer({"x": shift(size)}), size)
        assert_is_power(future.result(PATIENCE), size + 1)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(1, 33)))


def test_cancel_stops_running_and_queued_requests_and_no_others(model):
    running, queued, kept = (model.submit(x) for x in (endless(), endless(), {"x": shift(9)}))
    with pytest.raises(concurrent.futures.TimeoutError):
        running.result(0.01)
    assert queued.cancel()
    assert running.cancel()
    assert not concurrent.futures.wait([running, queued, kept], PATIENCE).not_done
    with pytest.raises(concurrent.futures.CancelledError):
        running.result()
    assert not kept.cancel()
    assert_is_power(kept.result(), 9)


def test_submit_does_not_wait_for_room(model):
    futures = [model.submit(endless())]
    futures += [model.submit({"x": shift(2)}) for _ in range(2000)]
    assert all(future.cancel() for future in reversed(futures))


def test_an_error_in_a_kernel_fails_its_own_future():
    graph = "(float[3] t, int64[n] i) => (float[n] y) { y = Gather(t, i) }"
    model = plait.Core().compile(content(graph), hint="throughput")
    bad, good = (model.submit({"t": [4, 5, 6], "i": [index]}) for index in (3, 2))
    assert isinstance(bad.exception(PATIENCE), plait.Error)
    np.testing.assert_array_equal(good.result(PATIENCE)["y"], [6])


def test_a_callback_may_raise_infer_and_wait(model, caplog):
    results = queue.SimpleQueue()

    def nested(future):
        other = model.submit({"x": shift(8)})
        concurrent.futures.wait([other])
        results.put([future.result(), other.result(), model.infer({"x": shift(9)})])

    blocker = model.submit(endless())
    future = model.submit({"x": shift(7)})
    future.add_done_callback(lambda _: 1 / 0)
    future.add_done_callback(nested)
    blocker.cancel()
    for size, outputs in enumerate(results.get(timeout=PATIENCE), start=7):
        assert_is_power(outputs, size)
    assert "ZeroDivisionError" in caplog.text


def test_a_request_keeps_its_model_and_inputs_only_while_in_flight():
    model, x = plait.Core().compile(power(), streams=1), shift(9)
    released = queue.SimpleQueue()
    weakref.finalize(x, released.put, "x")
    blocker, future = model.submit(endless()), model.submit({"x": x}, share_inputs=True)
    del model, x
    gc.collect()
    assert released.empty()
    blocker.cancel()
    assert_is_power(future.result(PATIENCE), 9)
    assert released.get(timeout=PATIENCE) == "x"


def test_asyncio_awaits_and_cancels(model):
    async def main():
        slow = model.submit(endless())
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(slow, 0.01)
        with pytest.raises(plait.Error, match="missing"):
            await model.submit({})
        results = await asyncio.gather(
            model.submit({"x": shift(8)}), asyncio.wrap_future(model.submit({"x": shift(9)}))
        )
        assert slow.cancelled()
        return results

    for size, outputs in enumerate(asyncio.run(asyncio.wait_for(main(), PATIENCE)), start=8):
        assert_is_power(outputs, size)
