"""The generated MatMul on `opencl` against CLBlast's, at MiniLM's and ResNet-50's sizes."""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import plait
from bench.machine import cpu_name
from bench.peers.clblast import ClBlast, Matrix
from tests.support.accuracy import TOLERANCE, relative_error
from tests.support.samples import normal

TARGET = 0.8
ROUNDS, SECONDS = 3, 0.05

# Rows, K and columns. A convolution has a row for each pixel.
SIZES = {
    "MiniLM": [(m, *w) for m in (16, 128, 512) for w in ((384, 384), (384, 1536), (1536, 384))],
    "ResNet-50": [
        (12544, 147, 64),
        *(
            size
            for m, c in ((3136, 64), (784, 128), (196, 256), (49, 512))
            for size in ((m, 4 * c, c), (m, 9 * c, c), (m, c, 4 * c))
        ),
        (1, 2048, 1000),
    ],
}


def generated(x: Matrix, w: Matrix) -> tuple[Callable[[], object], Matrix]:
    """A whole request, with its copies to and from the device, and its result."""
    ports = [[helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", len(w)])]]
    ports.append([helper.make_empty_tensor_value_info("y")])
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = helper.make_graph(
        [node], "product", ports[0], ports[1], [numpy_helper.from_array(w, "w")]
    )
    content = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
    model = plait.Core().compile(content.SerializeToString(), device="opencl")
    y = model.infer({"x": x})["y"]
    return lambda: model.infer({"x": x}, out={"y": y}), y


def seconds_each(run: Callable[[], object]) -> float:
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        run()
        count += 1
    return (time.perf_counter() - start) / count


def compare(peer: ClBlast, rows: int, depth: int, columns: int) -> tuple[float, float]:
    """GFLOP/s for Plait, and for CLBlast with the weights in the order that suits it better."""
    x, w = normal(1, rows, depth), normal(1, depth, columns, seed=1)
    entrants = [generated(x, w), peer.product(x, w, False), peer.product(x, w, True)]
    expected = x.astype(np.float64) @ w
    if any(relative_error({"y": y}, {"y": expected}) > TOLERANCE for _, y in entrants):
        sys.exit(f"a product of {rows} x {depth} x {columns} is wrong")
    rounds = [[seconds_each(run) for run, _ in entrants] for _ in range(ROUNDS)]
    ours, *theirs = (
        2e-9 * x.size * columns / statistics.median(t) for t in zip(*rounds, strict=True)
    )
    return ours, max(theirs)


def main() -> int:
    peer = ClBlast()
    ours = next(device for device in plait.Core().devices() if device.name == "opencl:0")
    if peer.device_name not in ours.description:
        sys.exit(f"opencl:0 is not the loader's first device, {peer.device_name}")
    print(f"{ours.description}, on {cpu_name()}; GFLOP/s")
    print(f"{'rows x depth x columns':>32} {'Plait':>7} {'CLBlast':>8} {'ratio':>6}")
    ratios = []
    for model, sizes in SIZES.items():
        for size in sizes:
            rate, peer_rate = compare(peer, *size)
            ratios.append(rate / peer_rate)
            name = " x ".join(map(str, size))
            print(
                f"{model:10}{name:>22} {rate:7.1f} {peer_rate:8.1f} {ratios[-1]:6.2f}", flush=True
            )
    print(f"lowest ratio {min(ratios):.2f}, target {TARGET}")
    return 0 if min(ratios) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
