"""A seeded decoder of one layer with a tokenizer of bytes, and what it computes, in NumPy."""

import json

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.support.server_process import save_model

CONTEXT = 200
MERGES = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("n", "d"), ("nd", "Ã")]
END = 256 + len(MERGES)
VOCABULARY = END + 2
TEMPLATE = """{% for message in messages %}
    {% if message.role == 'tool' %}{{ raise_exception('no tools here') }}{% endif %}
{{ bos_token + message.role }}:{% generation %}{{ message.content + eos_token }}{% endgeneration %}
{% endfor %}
{% if add_generation_prompt %}{{ bos_token }}assistant:{% endif %}"""

GRAPH = f"""(
    int64[b, n] input_ids, int64[b, total] attention_mask, int64[b, n] position_ids,
    float[b, 2, past, 8] "past_key_values.0.key", float[b, 2, past, 8] "past_key_values.0.value"
) => (
    float[b, n, {VOCABULARY}] logits,
    float[b, 2, total, 8] "present.0.key", float[b, 2, total, 8] "present.0.value"
) {{
    words = Gather(embeddings, input_ids)  places = Gather(positions, position_ids)
    x = Add(words, places)
    q1 = MatMul(x, wq)  q2 = Reshape(q1, heads)  q = Transpose <perm = [0, 2, 1, 3]> (q2)
    k1 = MatMul(x, wk)  k2 = Reshape(k1, heads)  k = Transpose <perm = [0, 2, 1, 3]> (k2)
    v1 = MatMul(x, wv)  v2 = Reshape(v1, heads)  v = Transpose <perm = [0, 2, 1, 3]> (v2)
    "present.0.key" = Concat <axis = 2> ("past_key_values.0.key", k)
    "present.0.value" = Concat <axis = 2> ("past_key_values.0.value", v)
    keys = Transpose <perm = [0, 1, 3, 2]> ("present.0.key")  scores = MatMul(q, keys)
    counts = CumSum <exclusive = 1> (attention_mask, one)  columns = Unsqueeze(counts, one_two)
    rows = Unsqueeze(position_ids, one_three)  later = Greater(columns, rows)
    masked = Where(later, lowest, scores)  weights = Softmax(masked)
    a1 = MatMul(weights, "present.0.value")  a2 = Transpose <perm = [0, 2, 1, 3]> (a1)
    a = Reshape(a2, joined)  y = Add(x, a)  logits = MatMul(y, head)
}}"""
_random = np.random.default_rng(7)
WEIGHTS = {
    name: _random.normal(0, 0.5, shape).astype(np.float32)
    for name, shape in {
        "embeddings": (VOCABULARY, 16),
        "positions": (CONTEXT, 16),
        **dict.fromkeys(("wq", "wk", "wv"), (16, 16)),
        "head": (16, VOCABULARY),
    }.items()
}


def make_tokenizer():
    words = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
    tokenizer = Tokenizer(models.BPE({word: id for id, word in enumerate(words)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>", "<start>"])
    return tokenizer


TOKENIZER = make_tokenizer()


def save(folder, context=CONTEXT, **generation_config):
    lists = {"heads": [0, 0, 2, 8], "joined": [0, 0, 16], "one_two": [1, 2], "one_three": [1, 3]}
    constants = {**lists, "one": 1, "lowest": np.float32(-1e30)}
    arrays = {name: np.array(value) for name, value in constants.items()}
    arrays["positions"] = np.resize(WEIGHTS["positions"], (context, 16))
    save_model(folder / "onnx/model.onnx", GRAPH, **WEIGHTS | arrays)
    TOKENIZER.save(str(folder / "tokenizer.json"))
    tokens = {"bos_token": {"content": "<start>"}, "eos_token": "<end>"}
    for name, content in {
        "config": {"max_position_embeddings": context},
        "generation_config": {"eos_token_id": END, **generation_config},
        "tokenizer_config": {"chat_template": TEMPLATE, **tokens},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def encode(text):
    return TOKENIZER.encode(text).ids


def log_probabilities(tokens):
    """Of the next token."""
    w = {name: weights.astype(np.float64) for name, weights in WEIGHTS.items()}
    x = w["embeddings"][tokens] + w["positions"][: len(tokens)]
    q, k, v = ((x @ w[name]).reshape(-1, 2, 8) for name in ("wq", "wk", "wv"))
    scores = np.exp(np.einsum("hd,nhd->nh", q[-1], k))
    logits = (x[-1] + np.einsum("nh,nhd->hd", scores / scores.sum(0), v).ravel()) @ w["head"]
    return logits - np.log(np.exp(logits).sum())


def greedy(prompt, count):
    tokens = encode(prompt)
    start = len(tokens)
    while len(tokens) < start + count and END not in tokens[start:][-1:]:
        tokens.append(int(log_probabilities(tokens).argmax()))
    return tokens[start:]
