"""An encoder whose rows are looked up in a table, with the files of sentence-transformers."""

import json

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from tests.support.server_process import save_model

WORDS = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "c", "d", "A", "query"]
TABLE = np.random.default_rng(5).normal(size=(len(WORDS), 4)).astype(np.float32)
GRAPH = """(int64[b, n] input_ids) => (float[b, n, 4] last_hidden_state) {
    last_hidden_state = Gather(table, input_ids)
}"""


def modules(*kinds):
    types = [kind if "." in kind else f"sentence_transformers.models.{kind}" for kind in kinds]
    return [
        {"type": type, "path": f"{place}_{kind}" if place else ""}
        for place, (type, kind) in enumerate(zip(types, kinds, strict=True))
    ]


def make_tokenizer():
    vocabulary = {word: id for id, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


def save(folder, files=None, *, table=TABLE, graph=GRAPH, tokenizer=None):
    """By default the mean, not normalised. A file that is None is left out."""
    save_model(folder / "model.onnx", graph, table=table)
    (tokenizer or make_tokenizer()).save(str(folder / "tokenizer.json"))
    usual = {
        "modules.json": modules("Transformer", "Pooling"),
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": True},
    }
    for name, content in (usual | (files or {})).items():
        if content is not None:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content))
    return folder


def rows(text):
    """Of those words between [CLS] and [SEP]."""
    return TABLE[[WORDS.index(word) for word in f"[CLS] {text} [SEP]".split()]]


# Each text's logits are the sums of its rows, with those of a second text counted twice.
SEQUENCES = """(int64[b, n] input_ids, int64[b, n] token_type_ids) => (float[b, ?] logits) {
    one = Constant <value_ints = [1]> ()  last = Constant <value_ints = [2]> ()
    times = Add(token_type_ids, one)  column = Unsqueeze(times, last)
    factors = Cast <to = 1> (column)
    found = Gather(table, input_ids)  weighted = Mul(found, factors)
    logits = ReduceSum <keepdims = 0> (weighted, one)
}"""
LABELS = ["O", "B-X", "I-X", "B-Y"]


def _save_labelling(folder, kind, labels, graph, weights, config):
    config |= {
        "architectures": [f"BertFor{kind}Classification"],
        "id2label": dict(enumerate(labels)),
    }
    files = {"modules.json": None, "1_Pooling/config.json": None}
    files |= {"config.json": {"max_position_embeddings": 12} | config}
    return save(folder, files, table=weights, graph=graph)


def save_classifier(folder, labels=("no", "maybe", "yes"), **config):
    return _save_labelling(folder, "Sequence", labels, SEQUENCES, TABLE[:, : len(labels)], config)


def save_reranker(folder, **config):
    return save_classifier(folder, ["LABEL_0"], **config)


def save_tagger(folder):
    """`a` begins an X, `b` continues one, and `c` is a Y."""
    weights = 5 * np.eye(4, dtype=np.float32)[[0, 0, 0, 1, 2, 3, 0, 0, 0]]
    graph = GRAPH.replace("last_hidden_state", "logits")
    return _save_labelling(folder, "Token", LABELS, graph, weights, {})


def logits(first, second=None):
    """The sequence classifier's."""
    return rows(first).sum(0) + (0 if second is None else 2 * rows(second)[1:].sum(0))
