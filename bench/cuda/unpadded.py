"""A BERT in PyTorch that computes no padding: its tokens lie end to end, as in Plait."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from tests.support.traffic import Tensors


def attend(heads: list[Any], lengths: Any, ends: Any) -> Any:
    """Queries, keys and values of [tokens, heads, head size]."""
    if not heads[0].is_cpu:
        from torch.nn.attention.varlen import varlen_attn  # From PyTorch 2.10 on.

        return varlen_attn(*heads, ends, ends, int(lengths.max()), int(lengths.max()))
    # A rehearsal, for which that has no kernel.
    texts = zip(*(x.transpose(0, 1).split(lengths.tolist(), 1) for x in heads), strict=True)
    return torch.cat([scaled_dot_product_attention(*text) for text in texts], 1).transpose(0, 1)


def run(bert: Any, batch: Tensors) -> Any:
    """Gives [tokens, width], or where nothing was padding, [batch, length, width]."""
    is_real = batch["attention_mask"] == 1
    lengths = is_real.sum(1)
    on_host = (
        batch["input_ids"][is_real],
        is_real.nonzero()[1],
        np.cumsum([0, *lengths], dtype=np.int32),
    )
    ids, positions, ends = (
        torch.from_numpy(np.ascontiguousarray(x)).to(bert.device) for x in on_host
    )
    with torch.inference_mode():
        x = bert.embeddings(ids[None], torch.zeros_like(ids[None]), positions[None])[0]
        for layer in bert.encoder.layer:
            own = layer.attention.self
            projections = own.query, own.key, own.value
            heads = [each(x).unflatten(1, (own.num_attention_heads, -1)) for each in projections]
            x = layer.attention.output(attend(heads, lengths, ends).flatten(1), x)
            x = layer.output(layer.intermediate(x), x)
        y = x.cpu().numpy()
    return y.reshape(*is_real.shape, -1) if is_real.all() else y
