"""Real models, against Transformers."""

import json
import math

import pytest

import plait
from tests.support import models
from tests.support.prompts import LANGUAGE_MODELS, PROMPTS


@pytest.mark.slow
@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_greedy_tokens_equal_transformers_alone_and_16_at_once(name):
    expected = json.loads(models.exported(f"{name}-greedy.json").read_text())
    assert [len(tokens) for tokens in expected] == [64] * 20
    folder = models.language_model(name)
    end = json.loads((folder / "generation_config.json").read_text())["eos_token_id"]
    generator = plait.Generator(folder)
    for at_once in (1, 16):
        found = []
        for first in range(0, len(PROMPTS), at_once):
            started = [
                generator.generate(prompt, max_tokens=64, logit_bias={end: -math.inf})
                for prompt in PROMPTS[first : first + at_once]
            ]
            found += [[token.id for token in generation] for generation in started]
        assert found == expected, f"{at_once} at once"
