"""A text as one vector, as sentence-transformers would make it."""

from typing import Any

import numpy as np

from plait import _checks
from plait._error import Error
from plait._text import settings
from plait._text.encoder_inputs import Cutting, Tokens
from plait._text.files import TextFiles
from plait._text.layers import LAYERS, Layer, unit
from plait._text.pooling import FLAGS, pool
from plait._text.settings import Settings
from plait._text.task import InputTypes, Json, OutputRanks, Task, Vectors, finite

_POOLED = "sentence_embedding"
_UNPOOLED = ("token_embeddings", "last_hidden_state")
OUTPUTS = (_POOLED, *_UNPOOLED)


def _poolings(files: TextFiles, given: Settings) -> list[str]:
    if files.read(given.name) is None:
        is_decoder = files.architecture().endswith("ForCausalLM")
        is_causal = is_decoder and files.json("config.json").get("is_causal", True)
        return ["lasttoken" if is_causal else "mean"]
    modes = given.values.get("pooling_mode") or [
        mode for mode, key in FLAGS.items() if given.get(key, _checks.flag)
    ]
    modes = _checks.several(modes)
    if not modes or not all(str(mode) in FLAGS for mode in modes):
        raise given.damaged(f"its pooling must be among {', '.join(FLAGS)}")
    return modes


def _layers(files: TextFiles, modules: list[tuple[str, str]]) -> list[Layer]:
    """Those that follow the pooling. Raises for a module that only the graph could apply."""

    def obstacle(cause: str) -> Error:
        remedy = f"export the model with its modules, as the output {_POOLED}"
        return Error(f"modules.json has {cause}: {remedy}", "unsupported")

    steps = modules[1:] if modules and modules[0][0] == "Transformer" else modules
    if modules and not steps:
        raise obstacle("no Pooling")
    for place, (kind, _) in enumerate(steps):
        if kind not in (LAYERS if place else ("Pooling",)):
            raise obstacle(f"a {kind}")
    return [LAYERS[kind](files, folder) for kind, folder in steps[1:]]


class Embedding(Task):
    name = "embedding"

    def __init__(self, files: TextFiles, types: InputTypes, outputs: OutputRanks) -> None:
        modules = settings.modules(files)
        general = Settings(files, "", settings.GENERAL)
        general.refuse_all_but("model_type", "SentenceTransformer")
        transformer = settings.transformer(
            files, "feature-extraction", "last_hidden_state", "token_embeddings"
        )
        folder = dict(modules).get("Pooling")
        pooling = Settings(files, folder or "1_Pooling", "config.json", needed=folder is not None)
        super().__init__(settings.inputs_of(files, transformer), types)
        # Whether its own files say that a long text is cut.
        self.cuts = bool(modules or transformer.values.get("max_seq_length"))
        self._poolings = _poolings(files, pooling)
        self._pools_prompt = pooling.get("include_prompt", _checks.flag) is not False
        self._normalises = not modules or modules[-1][0] == "Normalize"
        self._truncate_dim = general.get("truncate_dim", _checks.integer, 1)
        self._prompts = {
            "query": "",
            "document": "",
            **(general.get("prompts", _checks.mapping) or {}),
        }
        self._default_prompt = general.get("default_prompt_name", _checks.text)
        if self._default_prompt and not isinstance(self._prompts.get(self._default_prompt), str):
            cause = f"default_prompt_name is {self._default_prompt!r}, but prompts has no such text"
            raise general.damaged(cause)

        unpooled = [name for name in _UNPOOLED if name in outputs]
        # A graph's own pooling does not know where the prompt ends.
        skips_prompts = not self._pools_prompt and any(self._prompts.values())
        self.output, self._layers = _POOLED, []
        try:
            if _POOLED not in outputs or (skips_prompts and unpooled):
                # `vector` applies a last Normalize.
                self._layers = _layers(files, modules)[: -1 if self._normalises else None]
                self.output = unpooled[0]
        except Error:
            if _POOLED not in outputs:
                raise
        # Without modules.json, only the graph knows whether its vectors have length 1.
        self._follows_graph = not modules and self.output == _POOLED
        self.prompt(None)

    def describe(self) -> Json:
        names = [mode.replace("lasttoken", "last_token") for mode in self._poolings]
        return {"embedding": {"pooling": "+".join(names)}}

    def prompt(self, name: object) -> str:
        """What goes before each text."""
        if name is None and not self._default_prompt:
            return ""
        name = _checks.choice(
            "prompt_name", self._default_prompt if name is None else name, self._prompts
        )
        prompt = _checks.text(f"the prompt {name!r}", self._prompts[name] or "")
        if prompt and not self._pools_prompt and self.output == _POOLED:
            cause = f"include_prompt is false, but the output {_POOLED} pools the prompt too"
            raise Error(cause, "unsupported")
        return prompt

    def read(self, name: str, given: object, prompt: str, cutting: Cutting) -> tuple[Tokens, int]:
        """With how many of the first are left out of the pooling. Token ids get no prompt."""
        if isinstance(given, list):
            if not given:
                raise Error(f"{name} is empty")
            return self.inputs.join(name, [self.inputs.piece_of_ids(name, given)], cutting), 0
        piece = self.inputs.piece(name, prompt + _checks.text(name, given), cutting)
        tokens = self.inputs.join(name, [piece], cutting)
        skipped = self.inputs.prefix_length(prompt) if prompt and not self._pools_prompt else 0
        if len(tokens.ids) <= skipped:
            raise Error(f"{name} has no token to embed")
        return tokens, skipped

    def vector(
        self, output: Any, skipped: int, dimensions: int | None, normalize: bool | None = None
    ) -> Vectors:
        """With `dimensions`, only the first that many, normalised anew as OpenAI does."""
        vector = np.asarray(output[0], np.float32)
        if vector.ndim == 2:
            vector = pool(self._poolings, vector, skipped)
        for layer in self._layers:
            vector = layer(vector)
        normalises = self._normalises
        if self._follows_graph:
            normalises = abs(float(vector @ vector) - 1) < 0.01
        if (dimensions or 0) > len(vector):
            raise Error(f"dimensions is {dimensions}, but the model has {len(vector)}")
        # sentence-transformers cuts at truncate_dim after its modules, and before a caller's wish.
        vector = finite(
            vector[: dimensions or (self._truncate_dim if normalize else None)], "embedding"
        )
        if normalises if normalize is None else normalize:
            vector = unit(vector)
        return vector[: dimensions or self._truncate_dim]
