"""Encoders and decoders of text."""

from typing import Any

import torch
import transformers

from tests.support.export.recipe import Axes, Recipe
from tests.support.prompts import LANGUAGE_MODELS


def tokens(length: int, name: str) -> tuple[Any, Axes]:
    return torch.arange(2 * length).reshape(2, length) + 100, ("batch", name)


def mask(length: int, name: str) -> tuple[Any, Axes]:
    """With padding, because a tracer leaves out a mask that hides nothing."""
    values = torch.ones(2, length, dtype=torch.int64)
    values[1, -1] = 0
    return values, ("batch", name)


def bert() -> Recipe:
    def call(model: Any, ids: Any, attention_mask: Any, types: Any) -> Any:
        result = model(input_ids=ids, attention_mask=attention_mask, token_type_ids=types)
        return result.last_hidden_state, result.pooler_output

    return Recipe(
        transformers.BertModel.from_pretrained("google-bert/bert-base-uncased"),
        call,
        {
            "input_ids": tokens(7, "length"),
            "attention_mask": mask(7, "length"),
            "token_type_ids": mask(7, "length"),
        },
        ["last_hidden_state", "pooler_output"],
    )


def reranker() -> Recipe:
    repository = "cross-encoder/ms-marco-MiniLM-L6-v2"
    return Recipe(
        transformers.AutoModelForSequenceClassification.from_pretrained(repository),
        lambda model, ids, mask, types: model(ids, mask, types).logits,
        {
            "input_ids": tokens(7, "length"),
            "attention_mask": mask(7, "length"),
            "token_type_ids": mask(7, "length"),
        },
        ["logits"],
    )


def encoder(model: Any) -> Recipe:
    return Recipe(
        model,
        lambda model, ids, mask: model(input_ids=ids, attention_mask=mask).last_hidden_state,
        {"input_ids": tokens(7, "length"), "attention_mask": mask(7, "length")},
        ["last_hidden_state"],
    )


def distilbert() -> Recipe:
    repository = "distilbert/distilbert-base-uncased"
    return encoder(transformers.DistilBertModel.from_pretrained(repository))


def t5() -> Any:
    return transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")


def t5_encoder() -> Recipe:
    return encoder(t5().encoder)


def t5_decoder() -> Recipe:
    def call(model: Any, ids: Any, states: Any, attention_mask: Any) -> Any:
        return model(
            decoder_input_ids=ids,
            encoder_outputs=(states,),
            attention_mask=attention_mask,
            use_cache=False,
        ).logits

    return Recipe(
        t5(),
        call,
        {
            "input_ids": tokens(5, "length"),
            "encoder_hidden_states": (torch.randn(2, 7, 512), ("batch", "encoder_length")),
            "encoder_attention_mask": mask(7, "encoder_length"),
        },
        ["logits"],
    )


def language_model(name: str) -> Any:
    repository = LANGUAGE_MODELS[name]
    return transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)


def decoder(name: str) -> Recipe:
    """With past keys and values, under the names that Optimum gives them."""

    def call(model: Any, ids: Any, attention_mask: Any, positions: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for index, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, index)
        logits = model(
            input_ids=ids,
            attention_mask=attention_mask,
            position_ids=positions,
            past_key_values=cache,
        ).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    model = language_model(name)
    config = model.config
    parts = [f"{n}.{part}" for n in range(config.num_hidden_layers) for part in ("key", "value")]
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    past_shape = (2, heads, 5, config.hidden_size // config.num_attention_heads)
    past_axes = ("batch", None, "past_length")
    return Recipe(
        model,
        call,
        {
            "input_ids": tokens(3, "length"),
            "attention_mask": mask(8, "total_length"),
            "position_ids": tokens(3, "length"),
            **{f"past_key_values.{p}": (torch.randn(past_shape), past_axes) for p in parts},
        },
        ["logits", *(f"present.{part}" for part in parts)],
    )
