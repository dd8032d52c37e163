"""Batched greedy decoding through llama.cpp's C API."""

import ctypes
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from bench.peers.llamacpp.convert import config_of, converted
from bench.peers.llamacpp.packages import imported

GGML_LOG_LEVEL_ERROR = 4


@dataclass(frozen=True)
class Settings:
    flash_attention: bool
    cache_type: str
    unified_cache: bool
    micro_batch: int = 512

    def __str__(self) -> str:
        flash = "on" if self.flash_attention else "off"
        cache = f"{'unified' if self.unified_cache else 'split'} {self.cache_type} cache"
        return f"flash attention {flash}, {cache}, micro-batches of {self.micro_batch}"


def log(level: int, text: bytes, _: int | None) -> None:
    if level == GGML_LOG_LEVEL_ERROR:
        sys.stderr.write(text.decode(errors="replace"))


# llama.cpp keeps the pointer, so this must live on.
LOG = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(log)


def bindings() -> ModuleType:
    api = imported("llama_cpp")
    api.llama_log_set(LOG, None)
    api.llama_backend_init()
    return api


def build() -> str:
    """The version, and the features that it was compiled with."""
    api = bindings()
    features = api.llama_print_system_info().decode().partition(":")[2]
    names = (each.strip().removesuffix(" = 1") for each in features.split("|"))
    return f"llama-cpp-python {api.__version__}: {' '.join(names).strip()}"


class Decoder:
    """Use it in a `with` statement, which frees the model."""

    def __init__(self, name: str, threads: int, quantised: bool = False) -> None:
        self.api, self.threads = bindings(), threads
        self.vocabulary = config_of(name)["vocab_size"]
        path = converted(name, quantised)
        options = self.api.llama_model_default_params()
        # A copy of the weights is a little faster than a mapping of the file.
        options.load_mode = self.api.LLAMA_LOAD_MODE_NONE
        self.model = self.api.llama_model_load_from_file(bytes(path), options)
        if not self.model:
            raise RuntimeError(f"llama.cpp cannot load {path}")
        self.row = self.api.llama_vocab_n_tokens(self.api.llama_model_get_vocab(self.model))

    def __enter__(self) -> "Decoder":
        return self

    def __exit__(self, *_: object) -> None:
        self.api.llama_model_free(self.model)

    def generate(
        self, settings: Settings, prompts: list[list[int]], count: int
    ) -> list[tuple[list[int], list[float]]]:
        """Each prompt's new tokens, and the seconds after set-up at which each was ready."""
        with self._context(settings, prompts, count) as (context, batch):
            # The first step pays for touching the buffers.
            self._step(context, batch, prompts, [0] * len(prompts))
            self.api.llama_memory_clear(self.api.llama_get_memory(context), False)
            sequences, times = [list(prompt) for prompt in prompts], []
            cached = [0] * len(prompts)
            start = time.perf_counter()
            for _ in range(count):
                tokens = self._step(context, batch, sequences, cached)
                cached = [len(sequence) for sequence in sequences]
                for sequence, token in zip(sequences, tokens, strict=True):
                    sequence.append(token)
                times.append(time.perf_counter() - start)
        return [(sequence[-count:], times) for sequence in sequences]

    @contextmanager
    def _context(
        self, settings: Settings, prompts: list[list[int]], count: int
    ) -> Iterator[tuple[Any, Any]]:
        api = self.api
        options = api.llama_context_default_params()
        options.n_seq_max = len(prompts)
        options.n_ctx = len(prompts) * (max(map(len, prompts)) + count)
        options.n_batch = max(sum(map(len, prompts)), settings.micro_batch)
        options.n_ubatch = settings.micro_batch
        options.n_threads = options.n_threads_batch = self.threads
        flash = "ENABLED" if settings.flash_attention else "DISABLED"
        options.flash_attn_type = getattr(api, f"LLAMA_FLASH_ATTN_TYPE_{flash}")
        options.type_k = options.type_v = getattr(api, f"GGML_TYPE_{settings.cache_type.upper()}")
        options.kv_unified = settings.unified_cache
        options.no_perf = True
        with ExitStack() as stack:
            context = api.llama_init_from_model(self.model, options)
            if not context:
                raise RuntimeError(f"llama.cpp cannot make a context with {settings}")
            stack.callback(api.llama_free, context)
            batch = api.llama_batch_init(options.n_batch, 0, 1)
            stack.callback(api.llama_batch_free, batch)
            yield context, batch

    def _step(
        self, context: Any, batch: Any, sequences: list[list[int]], cached: list[int]
    ) -> list[int]:
        """Decodes all that is not cached as one batch, and gives each sequence's next token."""
        size = 0
        for index, sequence in enumerate(sequences):
            for position in range(cached[index], len(sequence)):
                batch.token[size], batch.pos[size] = sequence[position], position
                batch.n_seq_id[size], batch.seq_id[size][0] = 1, index
                batch.logits[size] = position == len(sequence) - 1
                size += 1
        batch.n_tokens = size
        if status := self.api.llama_decode(context, batch):
            raise RuntimeError(f"llama_decode returned {status}")
        rows = np.ctypeslib.as_array(self.api.llama_get_logits(context), (len(sequences), self.row))
        # One at a time, since NumPy would copy a slice of them all.
        return [int(row[: self.vocabulary].argmax()) for row in rows]
