"""A decoder of Llama's architecture with seeded 4-bit weights, in ONNX Runtime's operators."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support.traffic import Tensors

BLOCK = 32
POSITIONS = 512


@dataclass(frozen=True)
class PackedDecoder:
    """Its table of embeddings is also its last matrix."""

    layers: int = 2
    heads: int = 4
    key_heads: int = 2
    head_size: int = 32
    inner: int = 352
    vocabulary: int = 4000
    dtype: str = "float16"

    def save(self, file: Path) -> None:
        onnx.save(_Writer(self).model(), file)

    def request(self, tokens: list[int], before: Tensors | None = None) -> Tensors:
        """The step that follows the one with the outputs `before`."""
        empty = np.zeros((1, self.key_heads, 0, self.head_size), self.dtype)
        pasts = {
            f"past_key_values.{layer}.{part}": before[f"present.{layer}.{part}"]
            if before
            else empty
            for layer in range(self.layers)
            for part in ("key", "value")
        }
        length = pasts["past_key_values.0.key"].shape[2] + len(tokens)
        mask = np.ones((1, length), np.int64)
        return {"input_ids": np.array([tokens], np.int64), "attention_mask": mask, **pasts}


class _Writer:
    def __init__(self, sizes: PackedDecoder) -> None:
        self.sizes = sizes
        self.width = sizes.heads * sizes.head_size
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def name(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def add(self, op: str, *operands: Any, names: tuple[str, ...] = (), **attributes: Any) -> str:
        domain, _, op = op.rpartition(".")
        inputs, outputs = list(map(self.name, operands)), names or [f"v{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, inputs, outputs, domain=domain, **attributes))
        return outputs[0]

    def weights(self, size_k: int, columns: int) -> tuple[str, str]:
        """Fields and scales that keep a row's variance. Signs cancel the fields' mean of -0.5."""
        fields = self.random.integers(0, 256, (columns, size_k // BLOCK, BLOCK // 2), np.uint8)
        signs = self.random.choice([-1, 1], fields.shape[:2])
        scales = signs * self.random.uniform(0.15, 0.3, fields.shape[:2]) / size_k**0.5
        return self.name(fields), self.name(scales.astype(self.sizes.dtype))

    def linear(self, x: str, size_k: int, columns: int, weights: tuple[str, ...] = ()) -> str:
        operands = weights or self.weights(size_k, columns)
        sizes: dict[str, Any] = {"K": size_k, "N": columns, "bits": 4, "block_size": BLOCK}
        return self.add("com.microsoft.MatMulNBits", x, *operands, **sizes)

    def norm(self, x: str) -> str:
        return self.add("RMSNormalization", x, np.ones(self.width, self.sizes.dtype))

    def layer(self, x: str, number: int, shared: list[str]) -> str:
        sizes, width = self.sizes, self.width
        normed = self.norm(x)
        heads = (sizes.heads, sizes.key_heads, sizes.key_heads)
        mixed = self.add(
            "com.microsoft.GroupQueryAttention",
            *(self.linear(normed, width, count * sizes.head_size) for count in heads),
            f"past_key_values.{number}.key",
            f"past_key_values.{number}.value",
            *shared,
            names=(f"mixed{number}", f"present.{number}.key", f"present.{number}.value"),
            num_heads=sizes.heads,
            kv_num_heads=sizes.key_heads,
            do_rotary=1,
        )
        x = self.add("Add", x, self.linear(mixed, width, width))
        normed = self.norm(x)
        gate, up = (self.linear(normed, width, sizes.inner) for _ in range(2))
        inner = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
        return self.add("Add", x, self.linear(inner, sizes.inner, width))

    def model(self) -> onnx.ModelProto:
        sizes, i32 = self.sizes, onnx.TensorProto.INT32
        last = self.add("Sub", self.add("ReduceSum", "attention_mask", [1]), [1])
        total = self.add("Gather", self.add("Shape", "attention_mask"), 1)
        rates = 10_000 ** -np.linspace(0, 1, sizes.head_size // 2, endpoint=False)
        angles = np.outer(np.arange(POSITIONS), rates)
        shared = [self.add("Cast", last, to=i32), self.add("Cast", total, to=i32)]
        shared += [self.name(wave(angles).astype(sizes.dtype)) for wave in (np.cos, np.sin)]

        fields, scales = self.weights(self.width, sizes.vocabulary)
        table = self.add("Reshape", fields, [sizes.vocabulary, -1])
        look_up = "com.microsoft.GatherBlockQuantized"
        x = self.add(look_up, table, "input_ids", scales, bits=4, block_size=BLOCK)
        for number in range(sizes.layers):
            x = self.layer(x, number, shared)
        logits = self.linear(self.norm(x), self.width, sizes.vocabulary, (fields, scales))
        self.add("Identity", logits, names=("logits",))

        cache = (1, sizes.key_heads, "past", sizes.head_size)
        shapes = {"input_ids": (1, "new"), "attention_mask": (1, "total")}
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                ["batch", *shapes.get(name, cache)[1:]],
            )
            for name, x in sizes.request([0]).items()
        ]
        names = [
            "logits",
            *(past.name.replace("past_key_values", "present") for past in inputs[2:]),
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "decoder", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)
