"""The com.microsoft operators, with dynamic sizes, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest

import plait.backend
from tests.graph.onnx.graphs import Graph, random
from tests.graph.onnx.runner import FailureError, assert_matches, onnx_runtime
from tests.support import models

MS = "com.microsoft."
ANGLES = random(32, 8)


def int32(values):
    return np.array(values, np.int32)


def masks(queries, keys):
    """Each form of mask, for a batch of 2."""
    scattered = int32(random(2, queries, keys) > -1)
    scattered[..., 0] = 1
    return {"ends": int32([keys, keys - 1]), "flat": scattered[:, 0], "full": scattered}


@pytest.mark.parametrize(("queries", "past"), [(5, 0), (1, 4), (3, 2)])
def test_attention(infer, queries, past):
    keys = queries + past
    inputs = masks(queries, keys) | {"x": random(2, queries, 6), "past": random(2, 2, 3, past, 4)}
    inputs |= {"bias": random(1, 3, queries, keys), "spans": int32([keys, keys - 1, 0, 0])}
    projection = ["x", random(6, 36) / 2, random(36)]
    graph = Graph()
    for mask, causal, bias in itertools.product(
        ["", "ends", "spans", "flat", "full"], [0, 1], ["", "bias"] if past == 0 else [""]
    ):
        form = {"num_heads": 3, "unidirectional": causal, "outputs": 2}
        graph.add(MS + "Attention", *projection, mask, "" if bias else "past", bias, **form)
    form = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 20], "scale": 0.3}
    graph.add(MS + "Attention", *projection, int32([queries, queries, 0, queries // 2]), **form)
    graph.check(infer, onnx_runtime, **inputs)


@pytest.mark.parametrize(("queries", "past"), [(5, 0), (1, 4), (3, 2)])
def test_multi_head_attention(infer, queries, past):
    keys = queries + past
    inputs = masks(queries, keys) | dict(zip("qkv", random(3, 2, queries, 12), strict=True))
    inputs |= dict(zip(["past_k", "past_v"], random(2, 2, 3, past, 4), strict=True))
    inputs |= dict(zip(["head_k", "head_v"], random(2, 2, 3, keys, 4), strict=True))
    inputs |= {"bias": random(2, 1, queries, keys), "wide": random(2, queries, 18)}
    graph = Graph()
    for mask, causal, bias in itertools.product(["", "ends", "flat", "full"], [0, 1], ["", "bias"]):
        operands = [*"qkv", random(36), mask, bias, "past_k", "past_v"]
        form = {"num_heads": 3, "unidirectional": causal, "outputs": 3}
        graph.add(MS + "MultiHeadAttention", *operands, **form)
    graph.add(MS + "MultiHeadAttention", "q", "head_k", "head_v", random(36), "flat", num_heads=3)
    graph.add(MS + "MultiHeadAttention", "q", "k", "wide", random(42), num_heads=3, scale=0.1)
    graph.check(infer, onnx_runtime, **inputs)


def test_packed_projections_attend_as_separate_ones(infer):
    qkv = random(2, 5, 3, 3, 4)
    inputs = {name: qkv[..., i, :].reshape(2, 5, 12) for i, name in enumerate("qkv")}
    separate, packed = Graph(), Graph()
    for operands in [["qkv"], ["q", "kv"]]:
        separate.add(MS + "MultiHeadAttention", *"qkv", num_heads=3)
        packed.add(MS + "MultiHeadAttention", *operands, num_heads=3)
    expected = onnx_runtime(separate.model(inputs), inputs)
    packed.check(infer, lambda *_: expected, q=inputs["q"], qkv=qkv, kv=qkv[..., 1:, :])


def group_query_inputs(queries, capacity, lengths):
    batch = len(lengths)
    inputs = {"q": random(batch, queries, 64), "packed": random(batch, queries, 128)}
    inputs |= dict(zip("kv", random(2, batch, queries, 32), strict=True))
    inputs |= dict(zip(["past_k", "past_v"], random(2, batch, 2, capacity, 16), strict=True))
    return inputs | {"last": int32(lengths) - 1, "total": int32(max(lengths))}


@pytest.mark.parametrize(
    ("queries", "capacity", "lengths"),
    [(5, 0, [5, 5]), (1, 6, [7, 4]), (3, 4, [7]), (1, 9, [5, 2]), (4, 9, [4])],
    ids=["prompt", "token", "later prompt", "token in a large cache", "prompt in a large cache"],
)
def test_group_query_attention(infer, queries, capacity, lengths):
    inputs = group_query_inputs(queries, capacity, lengths)
    inputs["bias"] = random(1, 4, queries, max(lengths))
    rotary = [np.cos(ANGLES), np.sin(ANGLES)]
    positions = np.arange(queries) + np.full((len(lengths), 1), 3)
    graph = Graph()
    for operands, (more, form) in itertools.product(
        [["q", "k", "v"], ["packed", "", ""]],
        [
            ([], {}),
            ([], {"local_window_size": 2, "scale": 0.4}),
            ([], {"softcap": 1.5}),
            ([], {"smooth_softmax": 1}),
            (rotary, {"do_rotary": 1}),
            ([*rotary, positions], {"do_rotary": 1, "rotary_interleaved": 1}),
            (["", "", "", "bias"], {}),
            (["", "", "", "", random(4)], {}),
        ],
    ):
        operands = [*operands, "past_k", "past_v", "last", "total", *more]
        form = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **form}
        graph.add(MS + "GroupQueryAttention", *operands, **form)
    graph.check(infer, onnx_runtime, **inputs)


def test_a_first_prompt_is_padded_on_the_right(infer):
    inputs = group_query_inputs(5, 0, [5, 2])
    graph = Graph()
    operands = [*"qkv", "", "", "last", "total", np.cos(ANGLES), np.sin(ANGLES)]
    form = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 2}
    graph.add(MS + "GroupQueryAttention", *operands, outputs=3, **form)
    model = graph.model(inputs)
    actual, expected = infer(model, inputs)[0], onnx_runtime(model, inputs)[0]
    assert np.isfinite(actual).all()
    assert_matches(actual[0], expected[0], atol=1e-5)
    assert_matches(actual[1, :2], expected[1, :2], atol=1e-5)


def test_a_sequence_longer_than_its_cache_fails_the_request(infer):
    inputs = group_query_inputs(1, 2, [7])
    graph = Graph()
    operands = [*"qkv", "past_k", "past_v", "last", "total"]
    graph.add(MS + "GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2)
    with pytest.raises(FailureError, match="index 6 is out of range"):
        infer(graph.model(inputs), inputs)


def test_rotary_embedding(infer):
    graph = Graph()
    for x, at, interleaved in itertools.product(["flat", "heads"], ["start", "each"], [0, 1]):
        for pairs, form in [(8, {}), (3, {"rotary_embedding_dim": 6, "num_heads": 2})]:
            caches = np.cos(ANGLES[:, :pairs]), np.sin(ANGLES[:, :pairs])
            graph.add(MS + "RotaryEmbedding", x, at, *caches, interleaved=interleaved, **form)
    positions = {"start": np.array([4]), "each": np.array([[3, 0, 9], [1, 2, 31]])}
    graph.check(infer, onnx_runtime, flat=random(2, 3, 32), heads=random(2, 2, 3, 16), **positions)


def test_norms_and_activations(infer):
    scale, shift, bias = random(3, 8)
    graph = Graph()
    for skip, more in itertools.product(["skip", "shared"], [[], [bias]]):
        graph.add(MS + "SkipLayerNormalization", "x", skip, scale, shift, *more, outputs=[0, 3])
        form = {"epsilon": 0.1, "outputs": [0, 3]}
        graph.add(MS + "SkipSimplifiedLayerNormalization", "x", skip, scale, *more, **form)
    graph.add(MS + "SkipLayerNormalization", "x", "skip", scale)
    graph.add("SimplifiedLayerNormalization", "x", scale, epsilon=0.1, stash_type=1)
    for name, more in [("Gelu", []), ("BiasGelu", [bias]), ("FastGelu", []), ("FastGelu", [bias])]:
        graph.add(MS + name, "x", *more)
    graph.add(MS + "QuickGelu", "x")
    graph.add(MS + "QuickGelu", "x", alpha=1.0)
    x, skip = random(2, 2, 3, 8)
    graph.check(infer, onnx_runtime, x=x, skip=skip, shared=random(1, 3, 8))


def test_diffusion_operators_equal_their_parts(infer):
    scale, shift = random(2, 6)
    fused, parts = Graph(), Graph()
    fused.add(MS + "GroupNorm", "x", scale, shift, groups=2, activation=1)
    fused.add(MS + "BiasSplitGelu", "x", shift)
    first = parts.add("Transpose", "x", perm=[0, 3, 1, 2])
    normal = parts.add("GroupNormalization", first, scale, shift, num_groups=2)
    parts.add("Split", parts.add("Add", "x", shift), axis=-1, num_outputs=2, outputs=2)
    parts.add("Gelu", parts.nodes[-1].output[1])
    parts.add("Transpose", normal, perm=[0, 2, 3, 1])
    inputs = {"x": random(2, 3, 4, 6)}
    *_, value, _, gate, y = onnx_runtime(parts.model(inputs), inputs)
    fused.check(infer, lambda *_: [y / (1 + np.exp(-y)), value * gate], **inputs)


def test_embed_layer_norm(infer):
    words, places, segments, norm = random(9, 8), random(6, 8), random(2, 8), random(2, 1, 8)[:, 0]
    graph = Graph()
    name = MS + "EmbedLayerNormalization"
    graph.add(name, "ids", "kinds", words, places, segments, *norm, "mask", outputs=3)
    graph.add(name, "ids", "", words, places, "", *norm, "", int32([[5, 1, 0]]), outputs=2)
    inputs = {"kinds": int32([[0, 1, 1], [0, 0, 1]]), "mask": int32([[1, 1, 0], [1, 1, 1]])}
    graph.check(infer, onnx_runtime, ids=int32([[1, 8, 0], [3, 3, 2]]), **inputs)


def test_fused_products(infer):
    graph = Graph()
    for flags in itertools.product([0, 1], repeat=4):
        form = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags, strict=True))
        graph.add(MS + "FusedMatMul", "a", "b", alpha=0.5, **form)
    for name, settings in {
        "Relu": [],
        "Tanh": [],
        "Sigmoid": [],
        "LeakyRelu": [0.2],
        "HardSigmoid": [0.3, 0.4],
        "Clip": [-0.5, 1.0],
    }.items():
        form = {"activation": name} | ({"activation_params": settings} if settings else {})
        for residual in ["", "x"]:
            operands = ["x", random(3, 3, 3, 3) / 4, random(3), residual]
            graph.add(MS + "FusedConv", *operands, pads=[1] * 4, **form)
        if name != "Clip":
            form = dict(zip(["activation_alpha", "activation_beta"], settings, strict=False))
            operands = ["rows", random(5, 4), random(5)]
            graph.add(MS + "FusedGemm", *operands, transB=1, activation=name, **form)
    a, b = random(2, 3, 3, 3, 3)
    graph.check(infer, onnx_runtime, a=a, b=b, x=random(2, 3, 4, 5), rows=random(3, 4))


def test_minilm_as_the_transformer_optimiser_leaves_it():
    from onnxruntime.transformers.optimizer import optimize_by_fusion

    original = onnx.load(models.minilm())
    ids = np.random.default_rng(0).integers(1000, 9000, (3, 21))
    mask = (np.arange(21) < np.array([[21], [4], [13]])).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
    (expected,) = onnx_runtime(original, inputs)
    model = optimize_by_fusion(original, "bert", num_heads=12, hidden_size=384)
    model.topological_sort()
    used = {node.op_type for node in model.model.graph.node}
    assert {"Attention", "SkipLayerNormalization", "BiasGelu"} <= used
    (actual,) = plait.backend.run_model(model.model, inputs)
    assert abs(actual - expected).max() < 1e-4 * abs(expected).max()
