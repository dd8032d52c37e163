"""Measures the time that compiling takes, and the resident memory after it.

Real models are measured against ONNX Runtime, and generated graphs against smaller ones. The status
is 1 if any figure is above its limit.
"""

import argparse
import math
import statistics
import sys
import tempfile
import time
from pathlib import Path

import onnx

from bench import machine
from bench.drivers.plait_runner import PlaitRunner
from bench.peers.runtimes import OnnxRuntime, Setup
from tests.support import graphs
from tests.support.models import MODELS
from tests.support.shipped import SHIPPED

ALL_MODELS = MODELS | SHIPPED
MOST_TIME = 2
MOST_MEMORY = 1.3
# How many times faster than ONNX Runtime a load of this model from the cache must be.
LEAST_CACHED = {"bert": 3}
FIXED_MEMORY = 50e6
NODE_COUNTS = (1_000, 10_000, 100_000)
# For the time for each node, from one count to the next. It would be 10 if time were quadratic.
MOST_GROWTH = 2


def weight_bytes(path: Path) -> int:
    graph = onnx.load(path).graph
    constants = [a.t for node in graph.node for a in node.attribute if a.HasField("t")]
    return sum(
        math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        for tensor in [*graph.initializer, *constants]
    )


def load_in_plait(path: Path, threads: int, cache_dir: str = "") -> PlaitRunner:
    with PlaitRunner(path, [], "latency", threads, 1, cache_dir=cache_dir) as runner:
        return runner


def seconds_in_onnx_runtime(path: Path, threads: int) -> float:
    start = time.perf_counter()
    session = OnnxRuntime(path, [], Setup(1, threads))
    seconds = time.perf_counter() - start
    del session
    return seconds


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def measure_model(name: str, threads: int, rounds: int) -> bool:
    path = ALL_MODELS[name].path()
    # This also brings the file into the page cache, for both.
    weights = weight_bytes(path)
    loads, cached_seconds, peer_seconds = [], [], []
    with tempfile.TemporaryDirectory() as cache:
        load_in_plait(path, threads, cache)
        for _ in range(rounds):
            loads.append(load_in_plait(path, threads))
            cached_seconds.append(load_in_plait(path, threads, cache).compile_seconds)
            peer_seconds.append(seconds_in_onnx_runtime(path, threads))
    cached = statistics.median(cached_seconds)
    ours = statistics.median(load.compile_seconds for load in loads)
    theirs = statistics.median(peer_seconds)
    memory = max(load.memory_after_loading for load in loads)
    limit = MOST_MEMORY * weights + FIXED_MEMORY
    times = f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}x"
    from_cache = f"{cached:.3f} s, {theirs / cached:.1f}x faster"
    print_row(
        name, *times, from_cache, *(f"{size / 1e6:.0f} MB" for size in (weights, memory, limit))
    )
    is_quick = ours <= MOST_TIME * theirs and cached * LEAST_CACHED.get(name, 0) <= theirs
    return is_quick and memory <= limit


def measure_form(form: str, threads: int, rounds: int) -> bool:
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for count in NODE_COUNTS:
            path.write_bytes(graphs.generate(form, count))
            loads = [load_in_plait(path, threads) for _ in range(rounds)]
            seconds.append(statistics.median(load.compile_seconds for load in loads))
    each = [total / count for total, count in zip(seconds, NODE_COUNTS, strict=True)]
    growth = max(each[i + 1] / each[i] for i in range(len(each) - 1))
    print_row(form, *(f"{total * 1e3:.0f} ms" for total in seconds), f"{growth:.2f}x")
    return growth <= MOST_GROWTH


def main() -> int:
    names = [*ALL_MODELS, *graphs.FORMS]
    parser = argparse.ArgumentParser(prog="./plait loading", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=3, help="loads of each (default: 3)")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(names):
        parser.error(f"there is no row '{unknown.pop()}'; there are {', '.join(names)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be above 0")
    rows = arguments.rows or names
    threads = len(machine.physical_cores())
    print(f"{machine.cpu_name()}, {threads} cores, medians of {arguments.rounds} rounds")

    passed: dict[str, bool] = {}
    if models := [row for row in rows if row in ALL_MODELS]:
        ratio = f"Ratio (at most {MOST_TIME}x)"
        print_heading(
            "Model",
            "Plait",
            "ONNX Runtime",
            ratio,
            "From the cache",
            "Weights",
            "Resident",
            "At most",
        )
        passed |= {name: measure_model(name, threads, arguments.rounds) for name in models}
    if forms := [row for row in rows if row in graphs.FORMS]:
        growth = f"Growth for each node (at most {MOST_GROWTH}x)"
        print_heading("Graph", *(f"{count:,} nodes" for count in NODE_COUNTS), growth)
        passed |= {form: measure_form(form, threads, arguments.rounds) for form in forms}
    if missed := [row for row, within_limits in passed.items() if not within_limits]:
        print(f"\nAbove a limit: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
