"""A peer's memory, measured in a process of its own."""

import multiprocessing
from pathlib import Path

from bench.peers.runtimes import OnnxRuntime, OpenVino, Setup
from tests.support.traffic import Tensors

Peer = type[OnnxRuntime | OpenVino]


def status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def measure(kind: Peer, model: Path, requests: list[Tensors], setup: Setup) -> tuple[int, int]:
    reset_peak()
    before = status_bytes("VmRSS")
    peer = kind(model, requests, setup)
    loading = status_bytes("VmHWM")
    reset_peak()
    peer.run(2)
    return loading - before, status_bytes("VmHWM") - before


def peaks(kind: Peer, model: Path, requests: list[Tensors], setup: Setup) -> tuple[int, int]:
    """While loading and while serving, less Python, the imported libraries and the inputs."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (kind, model, requests, setup))
