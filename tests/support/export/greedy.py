"""The tokens with which Transformers continues each prompt, always taking the likeliest."""

import json
from pathlib import Path

import transformers

from tests.support.export.text import language_model
from tests.support.prompts import LANGUAGE_MODELS, PROMPTS


def continuations(name: str) -> list[list[int]]:
    """Each has 64 tokens: the one that ends a text is forbidden."""
    model = language_model(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(LANGUAGE_MODELS[name])
    found = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**inputs, do_sample=False, min_new_tokens=64, max_new_tokens=64)
        found.append(tokens[0, -64:].tolist())
    return found


def save(tokens: list[list[int]], path: Path) -> None:
    path.write_text(json.dumps(tokens))
