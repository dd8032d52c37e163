"""Measures how memory grows with requests and with tokens, and compares it with the peers'.

Figures are the process's resident memory once the model is compiled, less the list of inputs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from bench import machine
from bench.drivers.plait_runner import PlaitRunner
from bench.peers import memory as peer_memory
from bench.peers.runtimes import OnnxRuntime, OpenVino, Setup
from tests.support import models, traffic
from tests.support.traffic import Tensors

FEW, MANY = 2, 64
MOST_FOR_MANY = 1.2
MOST_GROWTH = 1.05
STAGES = 5
# Each stream in use has its activations, and FEW requests can keep only this many in use.
STREAMS = FEW
TOKENS = (512, 1024, 2048, 5120)
MOST_FOR_A_TOKEN = 1.2
ATTENTION = """<ir_version: 10, opset_import: ["" : 18]>
attention (float[1, 12, s, 64] q, float[1, 12, s, 64] k, float[1, 12, s, 64] v) => (y) {
    keys = Transpose <perm = [0, 1, 3, 2]> (k)
    products = MatMul(q, keys)
    scale = Constant <value_float = 0.125> ()
    scores = Mul(products, scale)
    weights = Softmax(scores)
    y = MatMul(weights, v)
}"""


def input_bytes(requests: list[Tensors]) -> int:
    return sum(array.nbytes for request in requests for array in request.values())


def peak(model: Path, requests: list[Tensors], in_flight: int) -> int:
    """The peak of a new process that serves each request twice."""
    with PlaitRunner(model, requests, "throughput", STREAMS, in_flight) as runner:
        return runner.serve(2 * len(requests)).peak_memory - input_bytes(requests)


def history(model: Path, requests: list[Tensors]) -> list[int]:
    """The peak in each of `STAGES` equal parts of one pass over the requests."""
    with PlaitRunner(model, requests, "throughput", STREAMS, MANY) as runner:
        stages = [runner.serve(len(requests) // STAGES) for _ in range(STAGES)]
    return [stage.peak_memory - input_bytes(requests) for stage in stages]


def against_peers(name: str, model: Path, requests: list[Tensors]) -> bool:
    """Plait's figures are of its whole process."""
    with PlaitRunner(model, requests, "throughput", STREAMS, MANY) as runner:
        own = runner.peak_while_loading, runner.serve(2 * len(requests)).peak_memory
    peers = {
        peer: peer_memory.peaks(kind, model, requests, Setup(STREAMS, 1))
        for peer, kind in (("ONNX Runtime", OnnxRuntime), ("OpenVINO", OpenVino))
    }
    for runtime, (loading, serving) in {"Plait": own, **peers}.items():
        print(f"{name}, {runtime}: {loading / 1e6:.0f} MB loading, {serving / 1e6:.0f} MB serving")
    return all(max(own) <= max(peer) and own[1] <= peer[1] for peer in peers.values())


def attention_memory(tokens: int) -> int:
    """What one request adds to the loaded model, its inputs and output included."""
    heads = np.random.default_rng(0).standard_normal((3, 1, 12, tokens, 64), np.float32)
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(onnx.parser.parse_model(ATTENTION), file.name)
        request = dict(zip("qkv", heads, strict=True))
        with PlaitRunner(Path(file.name), [request], "latency", STREAMS, 1) as runner:
            return runner.serve(1).peak_memory - runner.memory_after_loading


def report(title: str, sizes: list[int], limit: float) -> bool:
    ratio = max(sizes[1:]) / sizes[0]
    figures = ", ".join(f"{size / 1e6:.1f}" for size in sizes)
    print(f"{title}: {figures} MB, {ratio:.2f}x (at most {limit}x)", flush=True)
    return ratio <= limit


def main() -> int:
    parser = argparse.ArgumentParser(prog="./plait memory", description=__doc__)
    parser.add_argument(
        "--requests", type=int, default=10_000, help="the length of the long run (default: 10000)"
    )
    count = parser.parse_args().requests
    if count < STAGES * MANY:
        parser.error(f"--requests must be {STAGES * MANY} or more")
    print(f"{machine.cpu_name()}, {STREAMS} streams")

    within_limits = []
    for name, model, requests in [
        ("MiniLM", models.minilm(), traffic.sentences(traffic.mixed_lengths(256))),
        ("ResNet-50", models.RESNET50.path(), traffic.images(MANY)),
    ]:
        peaks = [peak(model, requests, in_flight) for in_flight in (FEW, MANY)]
        within_limits.append(report(f"{name}, {FEW} and {MANY} in flight", peaks, MOST_FOR_MANY))
    peaks = history(models.minilm(), traffic.sentences(traffic.mixed_lengths(count)))
    title = f"MiniLM, each {count // STAGES} of {count} requests of mixed lengths"
    within_limits.append(report(title, peaks, MOST_GROWTH))
    mixed = traffic.mixed_lengths(256)
    distilbert = models.MODELS["distilbert"].path()
    within_limits += [
        against_peers("MiniLM", models.minilm(), traffic.sentences(mixed)),
        against_peers("DistilBERT", distilbert, traffic.sentences(mixed[:128], segments=False)),
    ]
    title = f"Attention, for each 512 of {', '.join(map(str, TOKENS))} tokens"
    sizes = [attention_memory(tokens) * 512 // tokens for tokens in TOKENS]
    within_limits.append(report(title, sizes, MOST_FOR_A_TOKEN))
    return 0 if all(within_limits) else 1


if __name__ == "__main__":
    sys.exit(main())
