"""Draws throughput against p99 latency for MiniLM at mixed lengths, with random arrivals."""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from bench import machine
from bench.drivers.plait_runner import PlaitRunner
from bench.peers.runtimes import VERSIONS, OnnxRuntime, OpenVino, Setup
from tests.support import traffic
from tests.support.accuracy import Oracle
from tests.support.models import MINILM, ROOT

# Requests served a second, and the 99th percentile of their latency in seconds.
Point = tuple[float, float]
Server = PlaitRunner | OnnxRuntime | OpenVino

# Shares of each runtime's own capacity.
LOADS = (0.35, 0.55, 0.7, 0.8, 0.9, 0.97)


def measure(server: Server, rate: float, count: int) -> Point:
    gaps = np.random.default_rng(3).exponential(size=count)
    arrivals = np.cumsum(gaps) / gaps.mean() / rate
    machine.wait_until_idle()
    latencies = server.latencies(arrivals.tolist())
    return count / (arrivals[-1] + latencies[-1]), float(np.percentile(latencies, 99))


def draw(curves: dict[str, list[Point]], title: str, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for (name, points), marker in zip(curves.items(), "os^", strict=True):
        rates, latencies = np.array(points).T
        axes.plot(rates, latencies * 1e3, marker=marker, label=name)
    axes.set(xlabel="Requests a second", ylabel="p99 latency (ms)", xlim=(0, None), ylim=(0, None))
    axes.set_title(title, fontsize="medium")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "plait"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="./plait curve", description=__doc__)
    parser.add_argument("--requests", type=int, default=768, help="for each point (default: 768)")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/curve.svg", help="SVG or PNG")
    arguments = parser.parse_args()
    if arguments.requests < 1:
        parser.error("--requests must be above 0")
    cores = machine.physical_cores()
    os.sched_setaffinity(0, cores)
    model = MINILM.path()
    requests = traffic.sentences(traffic.mixed_lengths(min(arguments.requests, 256)))
    setup = Setup(streams=len(cores), threads=1)

    with PlaitRunner(model, requests, "throughput", len(cores), 64) as plait:
        servers: dict[str, Server] = {
            "Plait": plait,
            f"ONNX Runtime {VERSIONS['ONNX Runtime']}": OnnxRuntime(model, requests, setup),
            f"OpenVINO {VERSIONS['OpenVINO']}": OpenVino(model, requests, setup),
        }
        oracle = Oracle(MINILM, requests)
        capacities = {}
        for name, server in servers.items():
            if not (verdict := oracle.judge(server.outputs())):
                sys.exit(f"error: for {name}, {verdict}")
            capacities[name] = len(requests) / min(server.run(1).seconds for _ in range(2))
        curves: dict[str, list[Point]] = {name: [] for name in servers}
        for load in LOADS:
            for name, server in servers.items():
                rate, latency = measure(server, load * capacities[name], arguments.requests)
                curves[name].append((rate, latency))
                print(f"{name:24}{rate:7.1f} requests/s{latency * 1e3:7.0f} ms", flush=True)
    title = f"MiniLM at mixed lengths, {len(cores)} cores\n{machine.cpu_name()}"
    draw(curves, title, arguments.output)


if __name__ == "__main__":
    main()
