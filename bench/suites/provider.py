"""Plait inside ONNX Runtime, against Plait alone and ONNX Runtime alone, all driven from Python."""

import argparse
import multiprocessing
import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import plait
import plait.onnxruntime
from bench import machine
from bench.peers.memory import status_bytes
from bench.peers.runtimes import serve_in_threads
from bench.suites.workloads import WORKLOADS
from tests.support.accuracy import Oracle
from tests.support.traffic import Tensors

PROVIDER = "PlaitExecutionProvider"
Infer = Callable[[Tensors], Tensors]


def own(model: Path, threads: int) -> Infer:
    return plait.Core().compile(model, device="cpu", threads=threads).infer


def session(provider: str, model: Path, threads: int) -> Infer:
    import onnxruntime  # After bench.peers.runtimes has switched its telemetry off.

    if all(device.ep_name != PROVIDER for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library(PROVIDER, plait.onnxruntime.library_path())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    made = onnxruntime.InferenceSession(model, options, [provider], enable_fallback=0)
    names = [output.name for output in made.get_outputs()]
    return lambda request: dict(zip(names, made.run(None, request), strict=True))


provided = partial(session, PROVIDER)
plain = partial(session, "CPUExecutionProvider")


@dataclass(frozen=True)
class Row:
    workload: str
    callers: int
    against: Callable[[Path, int], Infer]
    least: float


ROWS = {
    "MiniLM, 16 tokens, against Plait": Row("minilm-16", 1, own, 0.95),
    "MiniLM, 128 tokens, against Plait": Row("minilm-128", 1, own, 0.95),
    "ResNet-50, against Plait": Row("resnet50-latency", 1, own, 0.95),
    "MiniLM, mixed lengths from 16 threads, against Plait": Row("minilm-mixed", 16, own, 0.95),
    "The same, against ONNX Runtime": Row("minilm-mixed", 16, plain, 1.4),
}
MOST_MEMORY = 1.2


def speed(row: Row, cores: int, rounds: int) -> float:
    """The median of the rounds' ratios. ONNX Runtime has the better of all cores and one."""
    workload = WORKLOADS[row.workload]
    model, requests = workload.model.path(), workload.requests()
    counts = {cores, 1} if row.against is plain else {cores}
    runs = [provided(model, cores), *(row.against(model, count) for count in counts)]
    oracle = Oracle(workload.model, requests)
    for infer in runs:
        with ThreadPoolExecutor(row.callers) as pool:
            if not (verdict := oracle.judge([*pool.map(infer, requests)])):
                sys.exit(f"error: {workload.title}: {verdict}")

    def seconds(infer: Infer) -> float:
        machine.wait_until_idle()
        return serve_in_threads([infer] * row.callers, requests * (4 // row.callers + 1)).seconds

    ratios = []
    for first in range(rounds):
        turns = [(first + turn) % len(runs) for turn in range(len(runs))]
        times = {index: seconds(runs[index]) for index in turns}
        ratios.append(min(times[index] for index in range(1, len(runs))) / times[0])
    return statistics.median(ratios)


def growth(make: Callable[[Path, int], Infer], name: str) -> int:
    """Of the resident memory, from before loading until the requests have run."""
    workload = WORKLOADS[name]
    model, requests = workload.model.path(), workload.requests()
    before = status_bytes("VmRSS")
    infer = make(model, 0)
    for request in requests:
        infer(request)
    return status_bytes("VmRSS") - before


def main() -> None:
    parser = argparse.ArgumentParser(prog="./plait provider", description=__doc__)
    parser.add_argument("--rounds", type=int, default=11, help="turns for a row (default: 11)")
    rounds = parser.parse_args().rounds
    cores = len(machine.physical_cores())
    print(f"{machine.cpu_name()}, {cores} cores")
    print("\n| Work | The provider has | Target |\n|---|---|---|")
    is_met = True
    for title, row in ROWS.items():
        ratio = speed(row, cores, rounds)
        is_met &= ratio >= row.least
        print(f"| {title} | {ratio:.2f}x the speed | {row.least}x |", flush=True)
    for title, name in ("MiniLM", "minilm-128"), ("ResNet-50", "resnet50-latency"):
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            inside, alone = (pool.apply(growth, (make, name)) for make in (provided, own))
        is_met &= inside <= MOST_MEMORY * alone
        figure = f"{inside / alone:.2f}x the memory ({inside / 1e6:.0f} MB)"
        print(f"| {title}, against Plait | {figure} | {MOST_MEMORY}x |")
    if not is_met:
        sys.exit("error: a target is missed")


if __name__ == "__main__":
    main()
