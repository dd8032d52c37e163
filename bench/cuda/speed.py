"""Throughput in f16 against the peers on this machine. All take and give arrays on the host."""

import math
import os
import re
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.cuda import unpadded
from bench.cuda.seeded import WORKLOADS
from bench.drivers.plait_runner import PROGRAM, PlaitRunner
from tests.support.export.recipe import Recipe, torchscript
from tests.support.traffic import Tensors, pad_together, sort_into_batches

LEAST_COSINE = 0.999
ROUNDS = 3
CHECKED = 16
# Of the peers.
DEVICE = "cuda" if torch.cuda.is_available() else "xpu" if torch.xpu.is_available() else "cpu"

# Runs a batch, and returns the model's one output.
Peer = Callable[[Tensors], Any]


def run_in_pytorch(module: Any, dtype: Any, batch: Tensors) -> Any:
    inputs = [torch.from_numpy(array).to(DEVICE) for array in batch.values()]
    if inputs[0].ndim == 4:
        inputs[0] = inputs[0].to(dtype, memory_format=torch.channels_last)
    torch.compiler.cudagraph_mark_step_begin()
    with torch.inference_mode():
        return module(*inputs).cpu().numpy()


def export_in_f16(recipe: Recipe, file: Path) -> None:
    """Leaves the model in f16. The exporter's form of PyTorch's fused attention mixes in f32."""
    fastest = recipe.model.config._attn_implementation
    recipe.model.half().cpu().set_attn_implementation("eager")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torchscript(recipe, file)
    recipe.model.set_attn_implementation(fastest)


def peers_for(module: Any, file: Path) -> dict[str, Peer]:
    torch.backends.cudnn.benchmark = True
    on_device = module.to(DEVICE, memory_format=torch.channels_last)
    # It compiles once, and records a CUDA graph for each shape. On a CPU it only traces.
    how = {"backend": "eager"} if DEVICE == "cpu" else {"mode": "reduce-overhead"}
    compiled = torch.compile(on_device, dynamic=True, **how)
    peers: dict[str, Peer] = {
        f"PyTorch {torch.__version__} on {DEVICE}": partial(run_in_pytorch, on_device, torch.half),
        f"torch.compile on {DEVICE}": partial(run_in_pytorch, compiled, torch.half),
    }
    can_unpad = DEVICE == "cpu" or (DEVICE == "cuda" and torch.__version__ >= "2.10")
    if can_unpad and module.model.config.model_type == "bert":
        peers[f"PyTorch without padding on {DEVICE}"] = partial(unpadded.run, on_device.model)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError:
        return peers
    provider = "CUDAExecutionProvider"
    if provider in onnxruntime.get_available_providers():
        session = onnxruntime.InferenceSession(file, providers=[provider])
        if provider in session.get_providers():
            name = f"ONNX Runtime {onnxruntime.__version__} on cuda"
            peers[name] = lambda batch: session.run(None, batch)[0]
    return peers


def batches_of(requests: list[Tensors], in_flight: int, size: int) -> list[Tensors]:
    """What is in flight is sorted by length and padded. That is not timed."""
    if "input_ids" in requests[0]:
        groups = sort_into_batches(requests, in_flight, size)
        return [pad_together([requests[index] for index in group]) for group in groups]
    pixels = np.concatenate([request["pixel_values"] for request in requests])
    return [{"pixel_values": pixels[at : at + size]} for at in range(0, len(pixels), size)]


def serve(peer: Peer, batches: list[Tensors], passes: int) -> float:
    start = time.perf_counter()
    for batch in batches * passes:
        peer(batch)
    return time.perf_counter() - start


def rates(runs: dict[str, Callable[[int], float]], count: int, seconds: float) -> dict[str, float]:
    """Requests a second: the median of rounds in which all take turns, or with 0 s one pass."""
    cold = {name: count / run(1) for name, run in runs.items()}
    if seconds == 0:
        return cold
    passes = {name: max(math.ceil(seconds / run(1)), 1) for name, run in runs.items()}
    rounds = [{name: run(passes[name]) for name, run in runs.items()} for _ in range(ROUNDS)]
    return {n: count * passes[n] / statistics.median(one[n] for one in rounds) for n in runs}


def is_right(name: str, actual: list[Any], expected: list[Any]) -> bool:
    pairs = [(a.ravel().astype(float), e.ravel()) for a, e in zip(actual, expected, strict=True)]
    least = np.min([a @ e / np.linalg.norm(a) / np.linalg.norm(e) for a, e in pairs])
    print(f"{name}: the least cosine to PyTorch in f32 is {least:.5f}")
    return bool(least >= LEAST_COSINE)


def check_peers(peers: dict[str, Peer], requests: list[Tensors], expected: list[Any]) -> bool:
    """Whether all run and are right. Those that do not run are removed."""
    # torch.compile would compile once more for a batch of one.
    pairs = [{name: np.concatenate([x, x]) for name, x in one.items()} for one in requests]
    passed = True
    for label, peer in list(peers.items()):
        try:
            passed &= is_right(label, [peer(pair)[:1] for pair in pairs], expected)
        except Exception as error:
            print(f"{label} does not run: {str(error)[:1000]}")
            del peers[label]
            passed = False
    return passed


def uses_vendors(file: Path, device: str) -> bool:
    """On `cuda`, whether every matmul and convolution is cuBLASLt's or cuDNN's."""
    inspect = [str(PROGRAM.with_name("plait")), "inspect", str(file), "-d", device]
    report = subprocess.check_output([*inspect, "--no-fallback"], text=True)
    prefixes = re.findall(r"^  (vendor_)?(?:matmul|conv)\b", report, re.MULTILINE)
    vendors = prefixes.count("vendor_")
    print(f"{vendors} of {len(prefixes)} matmuls and convolutions use a vendor's library")
    return 0 < vendors == len(prefixes) or not device.startswith("cuda")


def compare(name: str, device: str, seconds: float, small: bool) -> bool:
    """Whether the outputs are right and, on `cuda` and except in a rehearsal, the goal is met."""
    workload = WORKLOADS[name]
    recipe = workload.recipe()
    requests = workload.requests(2 if small else workload.count)
    module = recipe.module().half().float().to(DEVICE)
    expected = [run_in_pytorch(module, torch.float, one) for one in requests[:CHECKED]]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, f"{name}.onnx")
        export_in_f16(recipe, file)
        passed = uses_vendors(file, device)
        peers = peers_for(module, file)
        passed &= check_peers(peers, requests[:CHECKED], expected)
        has_goal = device.startswith("cuda") and not small
        if has_goal and DEVICE != "cuda":
            print("PyTorch has no CUDA, so there is no peer to judge the speed by")
            return False
        for in_flight in [2] if small else workload.in_flight:
            sizes = [in_flight] if small else [in_flight // share for share in (4, 2, 1)]
            with PlaitRunner(file, requests, "throughput", 0, in_flight, device=device) as plait:
                outputs = [each[recipe.outputs[0]] for each in plait.outputs()[:CHECKED]]
                passed &= is_right("Plait", outputs, expected)
                runs: dict[str, Callable[[int], float]] = {
                    f"{label}, batches of {size}": partial(
                        serve, peer, batches_of(requests, in_flight, size)
                    )
                    for label, peer in peers.items()
                    for size in sizes
                }
                figures = rates(
                    runs | {"Plait": lambda n: plait.run(n).seconds}, len(requests), seconds
                )
            for label, rate in figures.items():
                print(f"  {rate:10.1f} requests/s  {label}")
            ratio = figures.pop("Plait") / max(figures.values())
            print(f"{name}, {in_flight} in flight: {ratio:.2f}x the best peer, of {workload.goal}x")
            passed &= not has_goal or ratio >= workload.goal
    return passed
