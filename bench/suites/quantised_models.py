"""SmolLM2-135M, quantised in the ways that quantised.py times."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from bench.peers.llamacpp.convert import quantise
from tests.support.models import derived, exported

NAME = "smollm2"
BLOCK = 32
HEAD = "/model/lm_head/MatMul"
TABLE = "/model/model/embed_tokens/Gather"


def blocks_of(rows: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The fields and the scales of Q4_0 or Q8_0, as MatMulNBits has them."""
    blocks = quantise(rows, f"Q{bits}_0").reshape(len(rows), -1, 2 + BLOCK * bits // 8)
    scales = blocks[..., :2].copy().view(np.float16)[..., 0].astype(np.float32)
    fields = blocks[..., 2:]
    if bits == 8:
        return fields ^ 0x80, scales
    fields = np.concatenate([fields & 15, fields >> 4], axis=-1)
    return fields[..., ::2] | fields[..., 1::2] << 4, scales


def write_blocks(accuracy_level: int, quantises_head: bool, path: Path) -> None:
    model = onnx.load(exported(NAME))
    weights = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in model.graph.node:
        if node.name == TABLE and quantises_head:
            name = node.input[0]
            fields, scales = blocks_of(weights[name], 8)
            fields = fields.reshape(len(fields), -1)
            node.op_type, attributes = "GatherBlockQuantized", {"bits": 8}
        elif node.op_type == "MatMul" and node.input[1] in weights:
            if node.name == HEAD and not quantises_head:
                continue
            name, bits = node.input[1], 8 if node.name == HEAD else 4
            size_k, columns = weights[name].shape
            fields, scales = blocks_of(np.ascontiguousarray(weights[name].T), bits)
            node.op_type = "MatMulNBits"
            attributes = {"K": size_k, "N": columns, "bits": bits, "accuracy_level": accuracy_level}
        else:
            continue
        weights |= {name: fields, f"{name}.scales": scales}
        node.domain = "com.microsoft"
        node.input.append(f"{name}.scales")
        del node.attribute[:]
        attributes["block_size"] = BLOCK
        node.attribute.extend(helper.make_attribute(*each) for each in attributes.items())
    del model.graph.initializer[:]
    model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, path)


def q4_0(accuracy_level: int) -> Path:
    """The very weights of llama.cpp's Q4_0 file, whose tied table and head are Q8_0."""
    return derived(
        f"{NAME}-q4_0-level{accuracy_level}", partial(write_blocks, accuracy_level, True)
    )


def q4_with_f32_head() -> Path:
    """With the table and the head in f32, as ONNX Runtime's quantiser leaves tied ones."""
    return derived(f"{NAME}-q4-f32-head", partial(write_blocks, 0, False))


def int8() -> Path:
    """Dynamically quantised. It has only the last token's logits, so that nobody computes more."""

    def write(path: Path) -> None:
        model = onnx.load(exported(NAME))
        nodes = model.graph.node
        place, head = next((i, node) for i, node in enumerate(nodes) if node.name == HEAD)
        bounds = {"last.start": -1, "last.end": np.iinfo(np.int64).max, "last.axis": 1}
        model.graph.initializer.extend(
            numpy_helper.from_array(np.array([value]), name) for name, value in bounds.items()
        )
        rows, head.input[0] = head.input[0], "last"
        nodes.insert(place, helper.make_node("Slice", [rows, *bounds], ["last"]))
        # Without reduce_range, ONNX Runtime's sums saturate on a CPU without VNNI.
        quantize_dynamic(
            model, path, weight_type=QuantType.QInt8, per_channel=True, reduce_range=True
        )

    return derived(f"{NAME}-int8", write)
