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
