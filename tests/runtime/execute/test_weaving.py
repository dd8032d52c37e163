"""Random models with branches, loops and masks: company changes no bit of a result."""

import numpy as np
import pytest

from tests.runtime.execute.compiled import Compiled, floats, ints
from tests.runtime.execute.encoders import Encoder, assert_same_bits, padded

TOGETHER = {"device": "cpu", "hint": "throughput", "streams": 1, "group_wait": 0.05}
ALONE = {"device": "cpu", "threads": 1, "disabled_passes": ["weave", "trim-padding"]}


def random_model(seed, kinds):
    encoder = Encoder(seed)

    def block(x, depth=0):
        kind = encoder.random.choice(kinds if depth < 2 else ["feed_forward"])
        if kind in ("branch", "loop"):
            return getattr(encoder, kind)(x, lambda y: block(y, depth + 1))
        return getattr(encoder, kind)(x)

    x = encoder.attention(encoder.embed())
    for _ in range(3):
        x = block(x)
    ends = [encoder.first_token, encoder.masked_mean, encoder.linear]
    return encoder.model(ends[seed % len(ends)](x))


@pytest.mark.parametrize("seed", range(24))
def test_a_woven_result_equals_the_lone_one(seed):
    graph = random_model(seed, ["feed_forward", "attention", "recurrent", "branch", "loop"])
    woven = Compiled(graph, **TOGETHER, threads=1 + seed % 2, profile=True).model
    alone = Compiled(graph, **ALONE)
    random = np.random.default_rng(seed)
    requests = [padded(random.integers(1, 20, random.integers(1, 4)), seed=i) for i in range(14)]
    for request, future in [(each, woven.submit(each)) for each in requests]:
        assert_same_bits(future.result(), alone.model.infer(request))
    expected = alone.peer.run(None, requests[0])[0]
    np.testing.assert_allclose(alone(**requests[0])[0], expected, atol=2e-5)


@pytest.mark.parametrize("seed", range(9))
def test_an_item_of_a_sliced_batch_equals_the_lone_one(seed):
    graph = random_model(seed, ["feed_forward", "attention", "recurrent"])
    sliced = Compiled(graph, device="cpu", profile=True).model
    alone = Compiled(graph, **ALONE).model
    batch = padded(np.random.default_rng(seed).integers(0, 60, 1500))
    results = sliced.infer(batch)["y"]
    assert max(step.calls for step in sliced.profile()) > 1
    for first in range(0, len(results), 97):
        item = {name: array[first : first + 1] for name, array in batch.items()}
        assert_same_bits({"y": results[first : first + 1]}, alone.infer(item))


@pytest.mark.parametrize("kind", ["branch", "loop", "recurrent"])
def test_requests_share_the_steps_inside(kind):
    encoder = Encoder()
    inside = [] if kind == "recurrent" else [encoder.feed_forward]
    graph = encoder.model(getattr(encoder, kind)(encoder.embed(), *inside))
    model = Compiled(graph, **TOGETHER, profile=True).model
    requests = [padded([1 + i % 5], seed=i) for i in range(60)]
    for future in [model.submit(each) for each in requests]:
        future.result()
    calls = [step.calls for step in model.profile() if step.flops > 0]
    assert calls
    assert 0 < min(calls) <= max(calls) < 20


def test_an_endless_loop_does_not_hold_up_its_group():
    model = Compiled(
        """(int64 count, float[n, 2] x) => (float[n, 2] y) {
        w = Constant<value = float[2, 2] {0, 1, 1, 0}>()
        y = Loop(count, "", x) <body = b (int64 i, bool c, float[n, 2] v)
            => (bool go, float[n, 2] u) { go = Identity(c) u = MatMul(v, w) }>
    }""",
        **TOGETHER,
    ).model
    x = floats(3, 2)
    endless = model.submit({"count": ints(2**62), "x": x})
    short = [model.submit({"count": ints(count), "x": x}) for count in (1, 2, 20_001)]
    try:
        for future, expected in zip(short, (x[:, ::-1], x, x[:, ::-1]), strict=True):
            np.testing.assert_array_equal(future.result(60)["y"], expected)
    finally:
        assert endless.cancel()
