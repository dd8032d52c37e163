"""Runs Plait, ONNX Runtime and OpenVINO in turns, on the same files, inputs and cores."""

import argparse
import math
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from bench import machine
from bench.drivers.plait_runner import PlaitRunner, peak_flops
from bench.drivers.runner import Runner
from bench.peers.runtimes import (
    VERSIONS,
    OnnxRuntime,
    OpenVino,
    OpenVinoQueue,
    Setup,
    SortedBatches,
)
from tests.support import traffic
from tests.support.accuracy import Oracle
from tests.support.models import MINILM, MODELS, RESNET50, Model, Precision
from tests.support.traffic import Tensors

# The peers that each ratio in the summary is taken against.
AS_THEY_COME = "faster peer"
SORTED = "faster peer, sorted batches"
UNWOVEN = "Plait without weaving"
ONNX_RUNTIME = "ONNX Runtime"
# The rows whose names start with this have a geometric mean in the summary.
MODEL_ROWS = "model-"


Start = Callable[[list[Tensors]], Runner]


@dataclass(frozen=True)
class Workload:
    title: str
    model: Model
    requests: Callable[[], list[Tensors]]
    # With 1, the figure is the median latency; with more, the throughput.
    in_flight: int = 1
    # The model's real traffic has one shape, so the peers may compile for it.
    fixed_shape: bool = False
    # The requests differ in length, so the peers are also given them sorted and batched.
    mixed: bool = False
    peers: tuple[str, ...] = tuple(VERSIONS)
    # The runtimes are asked for bf16, and judged as for a model in 16 bits.
    bf16: bool = False


def model_latency(name: str, model: Model) -> Workload:
    title = f"{name}, latency at {'x'.join(map(str, model.sizes[0]))}"
    return Workload(title, model, lambda: model.requests()[:1], peers=(ONNX_RUNTIME,))


def in_bf16(workload: Workload) -> Workload:
    model = replace(workload.model, precision=Precision.F16)
    title = f"{workload.title}, in bf16"
    return replace(workload, title=title, model=model, peers=("OpenVINO",), bf16=True)


WORKLOADS = {
    "minilm-16": Workload(
        "MiniLM, latency at 16 tokens", MINILM, lambda: traffic.sentences([16] * 32)
    ),
    "minilm-128": Workload(
        "MiniLM, latency at 128 tokens", MINILM, lambda: traffic.sentences([128] * 8)
    ),
    "minilm-mixed": Workload(
        "MiniLM, throughput at mixed lengths",
        MINILM,
        lambda: traffic.sentences(traffic.mixed_lengths(256)),
        in_flight=64,
        mixed=True,
    ),
    "distilbert-mixed": Workload(
        "DistilBERT, throughput at mixed lengths",
        MODELS["distilbert"],
        lambda: traffic.sentences(traffic.mixed_lengths(128), segments=False),
        in_flight=64,
        mixed=True,
    ),
    "minilm-int8-mixed": Workload(
        "MiniLM int8, throughput at mixed lengths",
        MODELS["minilm-int8"],
        lambda: traffic.sentences(traffic.mixed_lengths(256)),
        in_flight=64,
        mixed=True,
    ),
    "resnet50-latency": Workload(
        "ResNet-50, latency", RESNET50, lambda: traffic.images(4), fixed_shape=True
    ),
    "resnet50-throughput": Workload(
        "ResNet-50, throughput",
        RESNET50,
        lambda: traffic.images(16),
        in_flight=64,
        fixed_shape=True,
    ),
}
WORKLOADS |= {
    f"bf16-{name}": in_bf16(WORKLOADS[name])
    for name in ("minilm-mixed", "resnet50-latency", "resnet50-throughput")
}
WORKLOADS |= {MODEL_ROWS + name: model_latency(name, model) for name, model in MODELS.items()}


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
        self.cores = cores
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

        candidates = ((start, start(self.requests)) for start in starts)
        return min(candidates, key=trial) if search else next(candidates)

    def contenders_of(self, peer: str, search: bool) -> Iterator[Contender]:
        """One for each group.  Batches are searched by size, and then by streams and threads."""
        name = f"{peer} {VERSIONS[peer]}"
        start, runner = self.best_of(peer, self.configurations(peer), search)
        yield Contender(name, AS_THEY_COME if len(self.workload.peers) > 1 else peer, runner)
        # Dynamic quantisation takes one range for a whole batch, so batching changes the results.
        if self.workload.mixed and self.workload.model.precision is Precision.F32:
            window = self.workload.in_flight
            batches = (partial(SortedBatches, start, window=window, size=n) for n in (4, 2, 8, 16))
            sized, _ = self.best_of(peer, batches, search)
            assert isinstance(sized, partial)
            setups = self.configurations(peer)
            batches = (partial(SortedBatches, each, **sized.keywords) for each in setups)
            yield Contender(name, SORTED, self.best_of(peer, batches, search)[1])

    def check_outputs(self, contenders: list[Contender]) -> None:
        oracle = Oracle(self.workload.model, self.requests)
        for contender in contenders:
            verdict = oracle.judge(contender.runner.outputs())
            contender.error = verdict.error
            if not verdict:
                self.misses.append(f"{self.workload.title}: for {contender.name}, {verdict}")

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
        return f"{cost * 1e3:.2f} ms" if self.for_latency else f"{1 / cost:.1f} requests/s"

    def hold(self, rounds: int, seconds: float, search: bool) -> dict[str, float]:
        """Prints a table, and returns how many times faster Plait is than each group's best."""
        with ExitStack() as processes:
            runner = processes.enter_context(self.start_plait())
            plait = Contender(f"Plait {runner.version}", "", runner)
            flops = runner.flops() / len(self.requests)
            others = []
            if self.workload.mixed:
                runner = processes.enter_context(self.start_plait("weave"))
                others.append(Contender(UNWOVEN, UNWOVEN, runner))
            for peer in self.workload.peers:
                others += self.contenders_of(peer, search)
            self.check_outputs([plait, *others])
            self.take_turns([plait, *others], rounds, seconds)

        peak, burst = map(statistics.median, zip(*self.peaks, strict=True))
        print(
            f"  {flops / 1e9:.2f} GFLOP a request. The f32 peak is {peak / 1e9:.0f} GFLOP/s, "
            f"and {burst / 1e9:.0f} in bursts."
        )
        columns = f"{'median':>18}{'spread':>8}{'of peak':>9}{'Plait is':>10}{'error':>9}"
        print(f"  {'':22}{columns}  settings")
        ratios: dict[str, float] = {}
        for each in [plait, *others]:
            ratio = each.cost / plait.cost
            spread = (max(each.costs) - min(each.costs)) / each.cost
            print(
                f"  {each.name:22}{self.figure(each.cost):>18}{spread:8.0%}"
                f"{flops / each.cost / peak:9.0%}{ratio:9.2f}x{each.error:9.0e}"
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
    parser.add_argument("--rounds", type=int, default=5, help="turns for each (default: 5)")
    parser.add_argument("--seconds", type=float, default=2, help="a turn's length (default: 2)")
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
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    available = len(machine.physical_cores())
    if arguments.cores is not None and not 1 <= arguments.cores <= available:
        parser.error(f"--cores must be from 1 to {available}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cores = machine.physical_cores()[: arguments.cores]
    os.sched_setaffinity(0, cores)
    print(f"{machine.cpu_name()}, {len(cores)} cores, medians of {arguments.rounds} rounds")
    if "avx512_bf16" not in machine.cpu_flags():
        print("This CPU has no bf16 arithmetic.")
    if not arguments.search:
        print("The peers' settings were not searched.")

    summary = []
    model_ratios = []
    misses = []
    for name, workload in WORKLOADS.items():
        if name.startswith(tuple(arguments.rows or [""])):
            print(f"\n{workload.title}", flush=True)
            contest = Contest(workload, len(cores))
            ratios = contest.hold(arguments.rounds, arguments.seconds, arguments.search)
            summary += [f"| {workload.title} | {group} | {r:.2f}x |" for group, r in ratios.items()]
            misses += contest.misses
            if name.startswith(MODEL_ROWS):
                model_ratios.append(ratios[ONNX_RUNTIME])
    if len(model_ratios) > 1:
        title = f"Geometric mean of {len(model_ratios)} models' latencies"
        mean = statistics.geometric_mean(model_ratios)
        summary.append(f"| {title} | {ONNX_RUNTIME} | {mean:.2f}x |")
    print("\n| Work | Against | Plait's speed |\n|---|---|---|", *summary, sep="\n")
    if misses:
        sys.exit("\n  ".join(["error: outputs are not close enough:", *misses]))


if __name__ == "__main__":
    main()
