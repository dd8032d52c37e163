"""A language model with its tokenizer."""

import os
import threading
import weakref
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from plait import _checks, _native, _options
from plait._core import Core
from plait._error import Error, too_long
from plait._text import sampling
from plait._text.constraints import Bounds
from plait._text.files import TextFiles
from plait._text.generation import Generation
from plait._text.grammar import Grammar, Vocabulary
from plait._text.logits_processors import Chain, Factories
from plait._text.prompts import Prompt, Prompts, has_messages
from plait._text.relay import Relay

if TYPE_CHECKING:
    from tokenizers import Tokenizer
    from typing_extensions import Unpack


def _original_length(config: Mapping[str, Any]) -> object:
    """Of a model with LongRoPE. Newer files keep it among the parameters of the rotations."""
    key = "original_max_position_embeddings"
    rope = config.get("rope_parameters") or config.get("rope_scaling")
    is_long = isinstance(rope, dict) and rope.get("rope_type", rope.get("type")) in (
        "longrope",
        "su",
    )
    return config.get(key) or (rope.get(key) if rope and is_long else None)


class Generator:
    """Continues many prompts at once. Any thread may use it, and its requests keep it alive."""

    __module__ = "plait"

    tokenizer: "Tokenizer"
    context_length: int
    # Whether the server lets requests without a salt reuse each other's prompts.
    _shares_prefixes = False

    def __init__(
        self,
        model: str | os.PathLike[str] | TextFiles,
        *,
        device: str = "auto",
        fallback: bool = True,
        precision: _options.Precision = "f32",
        threads: int = 0,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_dir_bytes: int = _options.CACHE_DIR_BYTES,
        context_length: int | None = None,
        kv_cache_bytes: int = _options.KV_CACHE_BYTES,
        queue_limit: int = 1024,
        logits_processors: Factories | None = None,
    ) -> None:
        """`model` is a folder with tokenizer.json, an ONNX file in one, or an `hf:` name.

        The options up to `cache_dir_bytes` are those of `Core.compile`. `kv_cache_bytes` is the
        budget for all requests' keys and values. `logits_processors` maps the names that requests
        may ask for to classes. Each request gets `Class(**parameters)`, which is called with its
        tokens and logits, and changes the logits or returns new ones.
        """
        options = _options.checked(
            device=device,
            fallback=fallback,
            precision=precision,
            threads=threads,
            cache_dir=cache_dir,
            cache_dir_bytes=cache_dir_bytes,
        )
        self._factories = dict(_checks.mapping("logits_processors", logits_processors or {}))
        for name, factory in self._factories.items():
            if not callable(factory):
                raise _checks.wrong(f"the processor {name!r}", factory, "a class")
        files = model if isinstance(model, TextFiles) else TextFiles(model)
        self._prompts = Prompts(files)
        self.tokenizer = self._prompts.tokenizer
        self._vocabulary: Vocabulary | None = None
        # By process, since a fork may find the parent's held.
        self._indexing: dict[int, threading.Lock] = {}
        self._defaults = {
            "max_tokens": 256,
            "stop_tokens": self._prompts.special("eos_token"),
            **sampling.defaults(files),
        }
        most = [*files.lengths(), None][0]
        if context_length is None:
            # Past its original length, LongRoPE would have to know the whole prompt's.
            original = _original_length(files.json("config.json"))
            context_length = most or 4096
            if isinstance(original, int) and original >= 2:
                context_length = min(context_length, original)
        self.context_length = _checks.integer("context_length", context_length, 2, most or 2**31)
        settings = (
            _options.native(options),
            self.context_length,
            _checks.integer("kv_cache_bytes", kv_cache_bytes, 1),
            _checks.integer("queue_limit", queue_limit, 1, 2**31 - 1),
        )
        decoder, *others = files.graphs()
        # Empty for a decoder-only model.
        self._decoder_start = sampling.decoder_start(files) if others else []
        core, path, self._relay = Core(), os.fsencode(decoder), Relay()
        try:
            self._engine = _native.make_engine(core._core, path, self._relay.mailbox, *settings)
        finally:
            _native.log_warnings()
        weakref.finalize(self, self._relay.close, self._engine)
        self._relay.start()

    def generate(self, prompt: Prompt, **options: "Unpack[sampling.GenerateOptions]") -> Generation:
        """Starts to continue a text or token ids, or to answer messages with a role and a content.

        An encoder-decoder's prompt goes to its encoder.
        An option that is left out or None is as generation_config.json has it. A prompt or an
        option that is wrong raises at once.
        """
        return self._start(prompt, has_messages(prompt), options)

    def _grammar(self, schema: str, start: int, stops: list[int]) -> Grammar:
        if not stops:
            raise Error("json_schema needs stop_tokens, so that the reply can end")
        with self._indexing.setdefault(os.getpid(), threading.Lock()):
            end = [*self._defaults["stop_tokens"], *stops][0]
            self._vocabulary = self._vocabulary or Vocabulary(self.tokenizer, end)
        return Grammar(self._vocabulary, schema, start, stops)

    def _tokens(self, prompt: Prompt, variables: Mapping[str, Any], opening: str) -> list[int]:
        tokens = self._prompts.encode("the prompt", prompt, self.context_length, variables, opening)
        return (
            self._prompts.special("bos_token") if not tokens and isinstance(prompt, str) else tokens
        )

    def _encoder_inputs(self, tokens: list[int]) -> dict[str, NDArray[Any]]:
        if (names := self._engine.encoder_inputs()) != ["input_ids"]:
            raise Error(f"the model's encoder takes {', '.join(names)}, not text", "unsupported")
        if not tokens:
            raise Error("the prompt is empty")
        return {"input_ids": np.array([tokens], np.int64)}

    def _start(
        self,
        prompt: Prompt,
        is_reply: bool,
        options: Mapping[str, object],
        opening: str = "",
        *,
        encoder_inputs: Mapping[str, NDArray[Any]] | None = None,
        cache_prompt: bool = True,
    ) -> Generation:
        """A reply to messages goes on from `opening`. With `encoder_inputs`, the prompt is the
        decoder's."""
        given = sampling.checked(options)
        chosen = {**self._defaults, **given, "cache_prompt": cache_prompt}
        chosen["logit_bias"] = {**self._defaults["logit_bias"], **chosen["logit_bias"]}
        asked, constraints = chosen.pop("logits_processors", {}), chosen.pop("constraints")
        schema, stops = chosen.pop("json_schema", None), chosen["stop_tokens"]
        tokens = read = self._tokens(prompt, chosen.pop("chat_template_kwargs", {}), opening)
        if self._decoder_start and encoder_inputs is None:
            encoder_inputs, tokens, is_reply = self._encoder_inputs(read), self._decoder_start, True
        if encoder_inputs is not None:
            chosen["encoder_inputs"] = dict(encoder_inputs)
        if schema and constraints:
            # The schema would allow neither of the forced tokens.
            tokens = tokens + constraints.forced_bos_token_id * (len(tokens) == 1)
            constraints = replace(constraints, forced_eos_token_id=[])
        if len(tokens) >= self.context_length:
            raise too_long(f"the prompt fills the context length of {len(tokens)} tokens")
        most = chosen["max_tokens"] = min(chosen["max_tokens"], self.context_length - len(tokens))
        chosen["forces_end"] = bool(constraints and constraints.forced_eos_token_id)
        first = constraints and partial(
            constraints.apply, Bounds(np.array(read), len(tokens), len(tokens) + most, stops)
        )
        last = self._grammar(schema, len(tokens), stops) if schema else None
        has_steps = asked or first or last
        chain = Chain(self._factories, asked, self.tokenizer, first, last) if has_steps else None
        generation = Generation(self, tokens, is_reply, chosen, chain)
        generation.prompt_tokens = read
        return generation
