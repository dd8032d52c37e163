"""A text as one vector, as sentence-transformers would make it."""

from typing import Any

import numpy as np

from plait._core import Core
from plait._error import Error
from plait._text import embedding_config
from plait._text.embedding_inputs import EmbeddingInputs, Tokens
from plait._text.files import TextFiles
from plait._text.pooling import Vectors, pool

_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}
_POOLED = "sentence_embedding"
_UNPOOLED = ("token_embeddings", "last_hidden_state")
# These number their positions from after the padding token's id.
_OFFSET_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")


def _unit(vector: Vectors) -> Vectors:
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-12), np.float32)


class Embedder:
    def __init__(self, model: str, **options: Any) -> None:
        files = TextFiles(model)
        self._config = config = embedding_config.read(files)
        self.inputs = EmbeddingInputs(files, config)
        own = files.json("config.json")
        self._first_position = 0
        if own.get("model_type") in _OFFSET_POSITIONS:
            self._first_position = own.get("pad_token_id", 1) + 1
        self._model = Core().compile(files.onnx, hint="throughput", **options)
        for unknown in {info.name for info in self._model.inputs} - _INPUTS:
            raise Error(f"the model is no text encoder: it takes '{unknown}'", "unsupported")
        self._output = self._choose_output([info.name for info in self._model.outputs])

    def _choose_output(self, outputs: list[str]) -> str:
        config = self._config
        # A graph's own pooling does not know where the prompt ends.
        skips_prompt = config.prompt and not config.include_prompt
        if _POOLED in outputs and not skips_prompt:
            return _POOLED
        unpooled = [name for name in _UNPOOLED if name in outputs]
        if _POOLED in outputs and (config.obstacle or not unpooled):
            cause = f"include_prompt is false, but the output {_POOLED} pools the prompt too"
        elif config.obstacle:
            cause = f"{config.obstacle}: export the model with its modules, as the output {_POOLED}"
        elif not unpooled:
            cause = f"the model has none of the outputs {', '.join((_POOLED, *_UNPOOLED))}"
        else:
            return unpooled[0]
        raise Error(cause, "unsupported")

    async def embed(self, tokens: Tokens, dimensions: int | None) -> Vectors:
        """With `dimensions`, only the first that many, normalised anew as OpenAI does."""
        count = len(tokens.ids)
        values = {
            "input_ids": tokens.ids,
            "attention_mask": [1] * count,
            "token_type_ids": tokens.type_ids,
            "position_ids": range(self._first_position, self._first_position + count),
        }
        inputs = {i.name: np.array([values[i.name]], i.dtype) for i in self._model.inputs}
        outputs = await self._model.submit(inputs, share_inputs=True)
        vector: Any = np.asarray(outputs[self._output], np.float32)[0]
        if vector.ndim == 2:
            vector = pool(self._config.poolings, vector, tokens.skipped)
        if (dimensions or 0) > len(vector):
            raise Error(f"dimensions is {dimensions}, but the model has {len(vector)}")
        if not np.isfinite(vector := vector[:dimensions]).all():
            raise Error("the model's embedding is not finite", "internal")
        vector = _unit(vector) if self._config.normalises else vector
        return np.asarray(vector[: dimensions or self._config.truncate_dim], np.float32)
