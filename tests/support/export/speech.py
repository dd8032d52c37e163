"""Recognisers of speech."""

from typing import Any

import torch
import transformers

from tests.support.export.recipe import Recipe
from tests.support.export.text import tokens


def whisper() -> Any:
    return transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")


def whisper_encoder() -> Recipe:
    return Recipe(
        whisper().model.encoder,
        lambda model, features: model(features).last_hidden_state,
        {"input_features": (torch.randn(2, 80, 3000), ("batch",))},
        ["last_hidden_state"],
    )


def whisper_decoder() -> Recipe:
    def call(model: Any, ids: Any, states: Any) -> Any:
        # Without a cache, the model looks for packed sequences, which TorchScript cannot export.
        return model(decoder_input_ids=ids, encoder_outputs=(states,), use_cache=True).logits

    return Recipe(
        whisper(),
        call,
        {
            "input_ids": tokens(5, "length"),
            "encoder_hidden_states": (torch.randn(2, 30, 384), ("batch", "encoder_length")),
        },
        ["logits"],
    )


def wav2vec2() -> Recipe:
    return Recipe(
        transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h"),
        lambda model, samples: model(samples).logits,
        {"input_values": (torch.randn(2, 4000), ("batch", "samples"))},
        ["logits"],
    )
