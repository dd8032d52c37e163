"""Measures what the server costs, and what it does under too much load."""

import argparse
import asyncio
import sys

from bench import machine
from bench.suites.serving import overload, round_trip, text, throughput


def main() -> int:
    parser = argparse.ArgumentParser(prog="./plait serving", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help="throughput, round-trip, overload, embed or rerank"
    )
    parser.add_argument("--workers", type=int, default=0, help="for the server (default: 0)")
    parser.add_argument("--rounds", type=int, default=7, help="of throughput (default: 7)")
    parser.add_argument("--seconds", type=float, default=30, help="at each load (default: 30)")
    given = parser.parse_args()
    rows = {
        "throughput": lambda: asyncio.run(throughput.measure(given.rounds, given.workers)),
        "round-trip": lambda: round_trip.measure(given.workers),
        "overload": lambda: asyncio.run(overload.measure(given.seconds, given.workers)),
        "embed": lambda: asyncio.run(text.measure("embed", given.rounds, given.workers)),
        "rerank": lambda: asyncio.run(text.measure("rerank", given.rounds, given.workers)),
    }
    if unknown := set(given.rows) - rows.keys():
        parser.error(f"there is no row {unknown.pop()!r}")
    print(f"{machine.cpu_name()}, {len(machine.physical_cores())} cores, {given.workers} workers")
    met = [rows[row]() for row in given.rows or rows]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
