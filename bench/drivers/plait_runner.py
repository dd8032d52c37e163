"""Plait, in a process of its own: see load_main.cpp."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.drivers.runner import Timing
from tests.support.models import ROOT
from tests.support.traffic import Tensors

PROGRAM = Path(os.environ.get("PLAIT_BINARY", ROOT / "build/dev/bin/plait")).with_name("plait_load")


def peak_flops(threads: int, seconds: float) -> tuple[float, float]:
    """The f32 operations a second of a loop on registers: over that time, and in bursts."""
    command = [str(PROGRAM.with_name("plait_peak")), str(threads), str(seconds)]
    sustained, burst = map(float, subprocess.check_output(command).split())
    return sustained, burst


@dataclass(frozen=True)
class Measurement(Timing):
    peak_memory: int
    final_memory: int


class PlaitRunner:
    """Use it in a `with` statement, which ends the process."""

    def __init__(
        self,
        model: Path,
        requests: list[Tensors],
        hint: str,
        threads: int,
        in_flight: int,
        disabled_passes: Sequence[str] = (),
        device: str = "cpu",
        bf16: bool = False,
        cache_dir: str = "",
    ) -> None:
        self.settings = f"hint {hint}, {in_flight} in flight"
        self.in_flight = in_flight
        self.count = len(requests)
        with tempfile.TemporaryDirectory() as folder:
            for index, request in enumerate(requests):
                Path(folder, str(index)).mkdir()
                for name, array in request.items():
                    np.save(Path(folder, str(index), f"{name}.npy"), array)
            choices = [*disabled_passes, *(["bf16"] if bf16 else [])]
            self.process = subprocess.Popen(
                [PROGRAM, model, folder, device, hint, str(threads), cache_dir, *choices],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            self.version, seconds, resident, peak = self._answer().split()
        self.compile_seconds = float(seconds)
        self.memory_after_loading = int(resident)
        self.peak_while_loading = int(peak)

    def __enter__(self) -> "PlaitRunner":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def serve(self, count: int) -> Measurement:
        """Serves the next `count` requests, going round the list."""
        seconds, latency, peak, final = self._ask(f"run {self.in_flight} {count}").split()
        return Measurement(float(seconds), float(latency), int(peak), int(final))

    def run(self, passes: int) -> Timing:
        return self.serve(passes * self.count)

    def latencies(self, arrivals: Sequence[float]) -> list[float]:
        answer = self._ask(" ".join(map(str, ["arrive", len(arrivals), *arrivals])))
        return [float(word) for word in answer.split()]

    def flops(self) -> float:
        """The operations in the matmuls of one pass over the requests."""
        return float(self._ask("flops"))

    def outputs(self) -> list[Tensors]:
        with tempfile.TemporaryDirectory() as folder:
            self._ask(f"write {folder}")
            return [
                {file.stem: np.load(file) for file in Path(folder, str(index)).iterdir()}
                for index in range(self.count)
            ]

    def _ask(self, command: str) -> str:
        print(command, file=self.process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> str:
        assert self.process.stdout is not None
        if line := self.process.stdout.readline():
            return str(line).strip()
        raise RuntimeError(f"{PROGRAM.name} ended with status {self.process.wait()}")
