"""A language model's published weights as a GGUF file, for token ids: it has no tokenizer."""

import json
import os
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (It gives NumPy bfloat16.)
import numpy as np
from numpy.typing import NDArray

from bench.peers.llamacpp.packages import imported
from tests.support.models import FOLDER, downloaded
from tests.support.prompts import LANGUAGE_MODELS

Weights = dict[str, NDArray[np.float32]]


def config_of(name: str) -> Any:
    return json.loads(downloaded(LANGUAGE_MODELS[name], "config.json").read_text())


def from_gpt2(config: Any, weights: Weights, writer: Any) -> Weights:
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    # GPT-2 keeps its matrices transposed, and its causal mask among them.
    return {
        name: array.T if name.endswith(("c_attn.weight", "c_fc.weight", "c_proj.weight")) else array
        for name, array in weights.items()
        if not name.endswith(".attn.bias")
    }


def from_llama(config: Any, weights: Weights, writer: Any) -> Weights:
    width = config["hidden_size"]
    head = width // config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head)
    writer.add_rope_freq_base(config["rope_theta"])
    # Transformers rotates one half of a head with the other; llama.cpp rotates neighbours.
    return {
        name: array.reshape(-1, 2, head // 2, width).swapaxes(1, 2).reshape(array.shape)
        if name.endswith(("q_proj.weight", "k_proj.weight"))
        else array
        for name, array in weights.items()
    }


ARCHITECTURES = {"gpt2": from_gpt2, "llama": from_llama}


def quantise(rows: NDArray[np.float32], kind: str) -> Any:
    gguf = imported("gguf")
    return gguf.quants.quantize(rows, gguf.GGMLQuantizationType[kind])


def convert(name: str, quantised: bool, path: Path) -> None:
    gguf, config = imported("gguf"), config_of(name)
    file = downloaded(LANGUAGE_MODELS[name], "model.safetensors")
    stored = imported("safetensors.numpy").load_file(file)
    weights = {key: array.astype(np.float32, copy=False) for key, array in stored.items()}
    architecture = config["model_type"]
    writer = gguf.GGUFWriter(path, architecture)
    # With the default of 32, each of AVX-512's loads may straddle two cache lines.
    writer.add_custom_alignment(64)
    writer.add_file_type(gguf.LlamaFileType["MOSTLY_Q4_0" if quantised else "ALL_F32"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], len(weights))
    for key, array in ARCHITECTURES[architecture](config, weights, writer).items():
        own = names.get_name(key, try_suffixes=(".weight", ".bias"))
        if own == "token_embd.weight":
            # This also makes the logits, and GPT-2's 50,257 rows would miss the fast matmul.
            array = np.pad(array, ((0, -len(array) % 16), (0, 0)))
            writer.add_vocab_size(len(array))
        kind = "F32"
        if quantised and array.ndim == 2:
            # As llama-quantize does, where the width is no multiple of 256.
            kind = "Q8_0" if own == "token_embd.weight" else "Q4_0"
        blocks = quantise(np.ascontiguousarray(array), kind)
        writer.add_tensor(own, blocks, raw_dtype=gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def converted(name: str, quantised: bool) -> Path:
    """Its logits go on past the vocabulary, to a multiple of 16."""
    path = FOLDER / f"{name}-{'q4_0' if quantised else 'f32'}.gguf"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        convert(name, quantised, unfinished)
        unfinished.replace(path)
    return path
