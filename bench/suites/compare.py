"""Runs Plait, ONNX Runtime and OpenVINO in turns, on the same files, inputs and cores."""

import argparse
import math
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bench import machine
from bench.drivers.plait_runner import PlaitRunner, peak_flops
from bench.drivers.runner import Runner
from bench.peers.batches import Batched
from bench.peers.runtimes import VERSIONS, OnnxRuntime, OpenVino, OpenVinoQueue, Setup
from bench.suites.workloads import MODEL_ROWS, SHIPPED_ROWS, WORKLOADS, Workload
from tests.support.accuracy import Oracle
from tests.support.models import Precision
from tests.support.traffic import Tensors

# The peers that each ratio in the summary is taken against.
AS_THEY_COME = "faster peer"
BATCHED = "faster peer, batched by hand"
UNWOVEN = "Plait without weaving"

Start = Callable[[list[Tensors]], Runner]


def span(ratios: list[float]) -> str:
    return f"{min(ratios):.2f} to {max(ratios):.2f}"


@dataclass
class Contender:
    name: str
    group: str
    runner: Runner
    error: float = math.nan
    costs: list[float] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return statistics.median(self.costs)


class Contest:
    """One workload, and everyone who runs it."""

    def __init__(self, workload: Workload, cores: int) -> None:
        self.workload = workload
        self.cores = 1 if workload.on_one_thread else cores
        self.model = workload.model.path()
        self.requests = workload.requests()
        self.for_latency = workload.in_flight == 1
        self.misses: list[str] = []
        # The peak of all cores, measured in each round.
        self.peaks: list[tuple[float, float]] = []

    def cost(self, runner: Runner, passes: int) -> float:
        """Seconds a request, by the workload's measure."""
        machine.wait_until_idle()
        timing = runner.run(passes)
        if self.for_latency:
            return timing.median_latency
        return timing.seconds / (passes * len(self.requests))

    def start_plait(self, *disabled_passes: str) -> PlaitRunner:
        hint = "latency" if self.for_latency else "throughput"
        load = hint, self.cores, self.workload.in_flight
        return PlaitRunner(
            self.model, self.requests, *load, disabled_passes, bf16=self.workload.bf16
        )

    def configurations(self, peer: str) -> Iterator[Start]:
        """The configurations worth trying, that which usually wins first."""
        halvings = [self.cores >> shift for shift in range(self.cores.bit_length())]
        kinds: list[type[OnnxRuntime | OpenVino]] = [OnnxRuntime]
        if peer == "OpenVINO":
            kinds = [OpenVino] if self.for_latency else [OpenVino, OpenVinoQueue]
        for count in halvings:
            streams, threads = (1, count) if self.for_latency else (count, self.cores // count)
            setup = Setup(streams, threads, self.workload.fixed_shape, self.workload.bf16)
            yield from (partial(kind, self.model, setup=setup) for kind in kinds)

    def best_of(self, peer: str, starts: Iterator[Start], search: bool) -> tuple[Start, Runner]:
        def trial(candidate: tuple[Start, Runner]) -> float:
            _, runner = candidate
            cost = min(self.cost(runner, 1) for _ in range(2))
            print(f"  tried {peer}, {runner.settings}: {self.figure(cost)}", file=sys.stderr)
            return cost

        options = list(starts)
        candidates = ((start, start(self.requests)) for start in options)
        return min(candidates, key=trial) if search and len(options) > 1 else next(candidates)

    def contenders_of(self, peer: str, search: bool) -> Iterator[Contender]:
        """One for each group.  Batches are searched by size, and then by streams and threads."""
        name = f"{peer} {VERSIONS[peer]}"
        try:
            start, runner = self.best_of(peer, self.configurations(peer), search)
        except Exception as error:
            if peer != "OpenVINO":
                raise
            print(f"  {name} cannot run it: {str(error).strip().splitlines()[-1][:80]}")
            return
        is_pooled = len(self.workload.peers) > 1 and not self.workload.on_one_thread
        yield Contender(name, AS_THEY_COME if is_pooled else peer, runner)
        if batching := self.workload.batching:
            rules: dict[str, Any] = {"batching": batching, "window": self.workload.in_flight}
            batches = (partial(Batched, start, **rules, size=size) for size in batching.sizes)
            sized, _ = self.best_of(peer, batches, search)
            assert isinstance(sized, partial)
            setups = self.configurations(peer)
            batches = (partial(Batched, each, **sized.keywords) for each in setups)
            yield Contender(name, BATCHED, self.best_of(peer, batches, search)[1])

    def checked(self, contenders: list[Contender]) -> Iterator[Contender]:
        """All but the peers whose 8-bit sums saturate, and which so do other work."""
        model, batching = self.workload.model, self.workload.batching
        oracle = Oracle(model, self.requests)
        for each in contenders:
            if each.group == BATCHED and batching and not batching.is_exact:
                yield each
                continue
            verdict = oracle.judge(each.runner.outputs())
            each.error = verdict.error
            is_peer = not isinstance(each.runner, PlaitRunner)
            if not verdict and is_peer and model.precision is Precision.QUANTISED:
                print(f"  {each.name} is left out: {verdict}")
                continue
            if not verdict:
                self.misses.append(f"{self.workload.title}: for {each.name}, {verdict}")
            yield each

    def take_turns(self, contenders: list[Contender], rounds: int, seconds: float) -> None:
        """Everyone does the same work in each round, and a different one goes first."""
        one_pass = statistics.median(contender.runner.run(1).seconds for contender in contenders)
        passes = math.ceil(seconds / one_pass)
        for first in range(rounds):
            machine.wait_until_idle()
            self.peaks.append(peak_flops(self.cores, seconds / 2))
            for turn in range(len(contenders)):
                contender = contenders[(first + turn) % len(contenders)]
                contender.costs.append(self.cost(contender.runner, passes))

    def figure(self, cost: float) -> str:
        return f"{cost * 1e3:.3f} ms" if self.for_latency else f"{1 / cost:.1f} requests/s"

    def hold(self, rounds: int, seconds: float, search: bool) -> dict[str, float]:
        """Prints a table, and returns how many times faster Plait is than each group's best."""
        with ExitStack() as processes:
            runner = processes.enter_context(self.start_plait())
            plait = Contender(f"Plait {runner.version}", "", runner)
            flops = runner.flops() / len(self.requests)
            others = []
            if self.workload.weaves:
                runner = processes.enter_context(self.start_plait("weave"))
                others.append(Contender(UNWOVEN, UNWOVEN, runner))
            for peer in self.workload.peers:
                others += self.contenders_of(peer, search)
            _, *others = self.checked([plait, *others])
            self.take_turns([plait, *others], rounds, seconds)

        peak, burst = map(statistics.median, zip(*self.peaks, strict=True))
        print(
            f"  {flops / 1e9:.2f} GFLOP a request. The f32 peak is {peak / 1e9:.0f} GFLOP/s, "
            f"and {burst / 1e9:.0f} in bursts."
        )
        columns = f"{'median':>18}{'of peak':>9}{'Plait is':>10}{'in rounds':>14}{'error':>9}"
        print(f"  {'':22}{columns}  settings")
        ratios: dict[str, float] = {}
        for each in [plait, *others]:
            paired = [cost / own for cost, own in zip(each.costs, plait.costs, strict=True)]
            ratio = statistics.median(paired)
            print(
                f"  {each.name:22}{self.figure(each.cost):>18}{flops / each.cost / peak:9.0%}"
                f"{ratio:9.2f}x{span(paired):>14}{each.error:9.0e}"
                f"  {each.runner.settings}"
            )
            if each is not plait:
                ratios[each.group] = min(ratio, ratios.get(each.group, math.inf))
        return ratios


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./plait compare", description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"the start of any of {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--runs", type=int, default=3, help="of all the rows (default: 3)")
    parser.add_argument("--rounds", type=int, default=7, help="turns in a run (default: 7)")
    parser.add_argument("--seconds", type=float, default=0.2, help="a turn's length (default: 0.2)")
    parser.add_argument("--cores", type=int, help="how many cores to use (default: all)")
    parser.add_argument(
        "--no-search",
        dest="search",
        action="store_false",
        help="give each peer the settings that usually win; quicker, and not for publishing",
    )
    arguments = parser.parse_args()
    for row in arguments.rows:
        if not any(name.startswith(row) for name in WORKLOADS):
            parser.error(f"there is no row '{row}'; there are {', '.join(WORKLOADS)}")
    if min(arguments.runs, arguments.rounds) < 1 or arguments.seconds <= 0:
        parser.error("--runs, --rounds and --seconds must be above 0")
    available = len(machine.physical_cores())
    if arguments.cores is not None and not 1 <= arguments.cores <= available:
        parser.error(f"--cores must be from 1 to {available}")
    return arguments


def run_rows(
    arguments: argparse.Namespace, cores: int, ratios: dict[tuple[str, str], list[float]]
) -> list[str]:
    """Adds one run to `ratios`, and returns the outputs that are not close enough."""
    misses = []
    families: dict[tuple[str, str], list[float]] = defaultdict(list)
    for name, workload in WORKLOADS.items():
        if not name.startswith(tuple(arguments.rows or [""])):
            continue
        print(f"\n{workload.title}", flush=True)
        contest = Contest(workload, cores)
        found = contest.hold(arguments.rounds, arguments.seconds, arguments.search)
        misses += contest.misses
        suffix = ", one thread" if workload.on_one_thread else ""
        for group, ratio in found.items():
            ratios[workload.title + suffix, group].append(ratio)
            if name.startswith((MODEL_ROWS, SHIPPED_ROWS)):
                families[suffix, group].append(ratio)
    for (suffix, group), members in families.items():
        if len(members) > 1:
            title = f"Geometric mean of {len(members)} models' latencies{suffix}"
            ratios[title, group].append(statistics.geometric_mean(members))
    return misses


def main() -> None:
    arguments = parse_arguments()
    cores = machine.physical_cores()[: arguments.cores]
    os.sched_setaffinity(0, cores)
    turns = f"runs: {arguments.runs}, rounds in each: {arguments.rounds}"
    print(f"{machine.cpu_name()}, {len(cores)} cores; {turns}")
    if "avx512_bf16" not in machine.cpu_flags():
        print("This CPU has no bf16 arithmetic.")
    if not arguments.search:
        print("The peers' settings were not searched.")

    # By work and peer: the ratio in each run.
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    misses = [
        miss for _ in range(arguments.runs) for miss in run_rows(arguments, len(cores), ratios)
    ]
    print("\n| Work | Against | Plait's speed | In runs |\n|---|---|---|---|")
    for (title, group), runs in ratios.items():
        print(f"| {title} | {group} | {statistics.median(runs):.2f}x | {span(runs)} |")
    if misses:
        sys.exit("\n  ".join(["error: outputs are not close enough:", *misses]))


if __name__ == "__main__":
    main()
