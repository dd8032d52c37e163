"""Measures how Plait's memory grows with the requests in flight, and with those it has served.

Figures are the process's resident memory once the model is compiled, less the list of inputs.
"""

import argparse
import sys
from pathlib import Path

from bench import machine, models, traffic
from bench.plait_runner import PlaitRunner
from bench.traffic import Tensors

FEW, MANY = 2, 64
MOST_FOR_MANY = 1.2
MOST_GROWTH = 1.05
STAGES = 5
# Each stream in use has its activations, and FEW requests can keep only this many in use.
STREAMS = FEW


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
    return 0 if all(within_limits) else 1


if __name__ == "__main__":
    sys.exit(main())
