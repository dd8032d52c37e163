"""Measures the time and the memory of single operators, beside ONNX Runtime, on one thread.

The status is 1 if any is above a limit, or gives other outputs.
"""

import argparse
import ctypes
import sys

import numpy as np

from bench import machine
from bench.suites.loading import print_heading, print_row
from bench.suites.operators.case import Array
from bench.suites.operators.cases import CASES
from bench.suites.operators.measure import Measurement, in_onnx_runtime, in_plait, measure

M_ARENA_MAX = -8
MOST_TIME = 3
MOST_MEMORY = 2
FIXED_MEMORY = 32e6
# As a share of an output's largest element.
TOLERANCE = 1e-4


def is_close(ours: Array, theirs: Array) -> bool:
    if ours.dtype.kind == "f":
        margin = TOLERANCE * np.abs(theirs).max(initial=0)
    else:
        # ONNX Runtime truncates a resized pixel, which ONNX rounds.
        margin = 1 if ours.dtype == np.uint8 else 0
    return ours.dtype == theirs.dtype and np.allclose(ours.astype(float), theirs, 0, margin)


def agree(ours: Measurement, theirs: Measurement) -> bool:
    return ours.shapes == theirs.shapes and all(map(is_close, ours.samples, theirs.samples))


def measure_row(name: str, size: int, rounds: int) -> bool:
    node = CASES[name](size)
    theirs = measure(in_onnx_runtime, node, rounds)
    ours = measure(in_plait, node, rounds)
    checks = {
        "time": ours.seconds <= MOST_TIME * theirs.seconds,
        "memory": ours.peak <= MOST_MEMORY * theirs.peak + FIXED_MEMORY,
        "outputs": agree(ours, theirs),
    }
    print_row(
        name,
        f"{size}x",
        *(f"{each.seconds * 1e3:.1f} ms" for each in (ours, theirs)),
        f"{ours.seconds / theirs.seconds:.2f}x",
        *(f"{each.peak / 1e6:.0f} MB" for each in (ours, theirs)),
        ", ".join(check for check, passed in checks.items() if not passed),
    )
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="./plait operators", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="selects all that start with it")
    parser.add_argument("--rounds", type=int, default=3, help="timed runs of each (default: 3)")
    parser.add_argument(
        "--size", type=int, action="append", help="a multiple of the real size (default: 1 and 10)"
    )
    arguments = parser.parse_args()
    sizes = arguments.size or [1, 10]
    for row in arguments.rows:
        if not any(name.startswith(row) for name in CASES):
            parser.error(f"no row starts with '{row}'; there are {', '.join(CASES)}")
    if min(arguments.rounds, *sizes) < 1:
        parser.error("--rounds and --size must be above 0")
    # A thread's own heap keeps what the parent has freed, which would hide a child's growth.
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    names = [name for name in CASES if name.startswith(tuple(arguments.rows or [""]))]

    print(f"{machine.cpu_name()}, one thread, medians of {arguments.rounds} rounds")
    print_heading(
        "Operator", "Size", "Plait", "ONNX Runtime", "Ratio", "Plait's peak", "Its peak", "Fails"
    )
    missed = [
        f"{name} at {size}x"
        for name in names
        for size in sizes
        if not measure_row(name, size, arguments.rounds)
    ]
    if missed:
        print(f"\nFailed: {', '.join(missed)}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
