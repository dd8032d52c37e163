"""Text encoders from the hub, as Optimum exports them, and what their own libraries make of texts.

`python -m tests.support.encoders NAME` runs in the environment `clients`.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from tests.support.models import FOLDER, made_by_clients

ENCODERS = {
    "minilm": ("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction"),
    "mpnet": ("sentence-transformers/all-mpnet-base-v2", "feature-extraction"),
    "e5": ("intfloat/e5-small-v2", "feature-extraction"),
    "ms-marco": ("cross-encoder/ms-marco-MiniLM-L6-v2", "text-classification"),
    "sst-2": ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", "text-classification"),
    "ner": ("dslim/bert-base-NER", "token-classification"),
}
QUERY = "Who built the loom in Lyon?"
TEXTS = [
    "A loom.",
    "Joseph Marie Jacquard showed his loom to Napoleon in Lyon, and IBM later sold punched cards.",
    "",
    "  Spaces,\ttabs and\nlines  ",
    "Ткацкий станок Жаккара. 織機は東京で作られた。 نول 😀 Zürich's naïve Müller",
    "Ada Lovelace wrote that the engine weaves patterns, as looms in London weave flowers. " * 60,
]
AGGREGATIONS = "none", "simple", "first", "average", "max"


def encoder(name: str) -> Path:
    """Its folder, with the libraries' results in expected.json. The first use exports it."""
    return made_by_clients(f"encoders/{name}", __name__, name)


def _expected(name: str) -> Any:
    from sentence_transformers import CrossEncoder, SentenceTransformer
    from transformers import pipeline

    repository, task = ENCODERS[name]
    if task == "feature-extraction":
        return SentenceTransformer(repository).encode(TEXTS, batch_size=1).tolist()
    if name == "ms-marco":
        pairs = [(query, text) for query in (QUERY, TEXTS[-1]) for text in TEXTS]
        return CrossEncoder(repository).predict(pairs, batch_size=2).tolist()
    run = pipeline(task, repository)
    if task == "text-classification":
        return run(TEXTS, top_k=None, truncation=True)
    return {how: run(TEXTS, aggregation_strategy=how) for how in AGGREGATIONS}


def _export(name: str) -> None:
    from huggingface_hub import hf_hub_download
    from optimum.exporters.onnx import main_export

    repository, task = ENCODERS[name]
    draft = FOLDER / "encoders" / f"{name}.{os.getpid()}"
    main_export(repository, draft, task=task, library_name="transformers", do_validation=False)
    if task == "feature-extraction":
        (draft / "1_Pooling").mkdir(exist_ok=True)
        for file in "modules.json", "sentence_bert_config.json", "1_Pooling/config.json":
            shutil.copyfile(hf_hub_download(repository, file), draft / file)
    (draft / "expected.json").write_text(json.dumps(_expected(name), default=lambda x: x.item()))
    draft.replace(draft.with_name(name))


if __name__ == "__main__":
    _export(sys.argv[1])
