"""Encoder-decoders as Optimum exports them, and the tokens of Transformers' greedy search.

`python -m tests.support.encoder_decoders NAME` runs in the environment `clients`.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from tests.support.models import FOLDER, made_by_clients

PROMPTS = [
    "Translate to German: The weaver sits at her loom.",
    "Translate to French: How many threads does this cloth have?",
    "What is the capital of Italy?",
    "Is wool warmer than linen? Answer yes or no.",
    "Write a sentence about a river.",
    "Give me a recipe for bread.",
    "a",
    "",
    "What is 12 plus 30?",
    "Summarize: " + "The mill by the river spun cotton for a century, until floods closed it. " * 9,
    "Review: The shuttle broke on the first day. Is this review positive or negative?",
    "Continue the story: Once upon a time a spider wove a web so large that",
    "List five colours.",
    "Explain step by step why the sky is blue.",
    "  Spaces,\ttabs and\nlines  ",
    "Zürich's naïve café: 織機 😀",
    "Fill in the blank: The <extra_id_0> walks in the park.",
    "Correct the grammar: She have two looms and weave every days.",
    "Write a question whose answer is Lyon.",
    "Write a long letter to a friend about your holiday. " + "Mention the sea. " * 50,
]
MOST_TOKENS = 40
# Those of facebook/bart-large-cnn, in proportion.
_BART_SEARCH = {
    "forced_bos_token_id": 0,
    "forced_eos_token_id": 2,
    "min_length": 12,
    "no_repeat_ngram_size": 3,
    "encoder_no_repeat_ngram_size": 2,
}


def encoder_decoder(name: str) -> Path:
    """The folder of flan-t5 or bart, with the tokens in expected.json. The first use exports it."""
    return made_by_clients(f"encoder-decoders/{name}", __name__, name)


def _small_bart() -> tuple[Any, Any]:
    """With seeded weights, and a token for each byte."""
    import torch
    import transformers
    from tokenizers import ByteLevelBPETokenizer

    bytewise = ByteLevelBPETokenizer()
    bytewise.train_from_iterator(PROMPTS, 300, special_tokens=["<s>", "<pad>", "</s>", "<unk>"])
    tokenizer = transformers.BartTokenizerFast(tokenizer_object=bytewise._tokenizer)
    tokenizer.backend_tokenizer.post_processor = _roberta_processing()
    sizes = {"layers": 2, "attention_heads": 4, "ffn_dim": 128}
    config = transformers.BartConfig(
        vocab_size=len(tokenizer),
        d_model=64,
        max_position_embeddings=1024,
        init_std=0.25,
        **{f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()},
    )
    torch.manual_seed(0)
    model = transformers.BartForConditionalGeneration(config).eval()
    # So that some replies end by themselves.
    model.final_logits_bias[0, config.eos_token_id] = 3
    model.generation_config.update(**_BART_SEARCH)
    return model, tokenizer


def _roberta_processing() -> Any:
    from tokenizers.processors import RobertaProcessing

    return RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)


def _export(name: str) -> None:
    import transformers
    from optimum.exporters.onnx import onnx_export_from_model

    if name == "bart":
        model, tokenizer = _small_bart()
    else:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
        tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    expected = []
    for prompt in PROMPTS:
        inputs = tokenizer(prompt, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=MOST_TOKENS)[0, 1:].tolist()
        text = tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        expected.append({"prompt": inputs["input_ids"][0].tolist(), "tokens": tokens, "text": text})
    draft = FOLDER / "encoder-decoders" / f"{name}.{os.getpid()}"
    onnx_export_from_model(model, draft, task="text2text-generation-with-past", do_validation=False)
    tokenizer.save_pretrained(draft)
    (draft / "expected.json").write_text(json.dumps(expected))
    draft.replace(draft.with_name(name))


if __name__ == "__main__":
    _export(sys.argv[1])
