"""Checks a GPU on this machine. Each stage runs even after another has failed or hung."""

import argparse
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

PLAIT = Path(os.environ["PLAIT_BINARY"])
# Kernels with shared memory, and the steps that the models spend their time in.
SHARING = (
    "attention/,layer_norm/mvn,softmax/last_axis,reduce_sum/,cumsum/,top_k/,matmul/variable,"
    "packed_matmul/"
)
SANITIZERS = {"memcheck": "/f32,/f16,gather/", "racecheck": SHARING, "synccheck": SHARING}


def lend_libraries() -> None:
    """Child processes get NVIDIA's libraries from pip's packages."""
    wheels = [folder for root in sys.path for folder in sorted(Path(root).glob("nvidia/*/lib"))]
    folders = [os.environ.get("LD_LIBRARY_PATH"), *wheels]
    os.environ["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)


def conform(options: argparse.Namespace, cases: str = "", under: Sequence[str] = ()) -> bool:
    """In as many processes as there are cores, since compiling takes most of the time."""
    parts = min(len(os.sched_getaffinity(0)), 16)
    # Early enough to say how far each came.
    limit = 0.9 * options.limit

    def run(part: int) -> tuple[bool, str]:
        command = [*under, str(PLAIT), "conform", "-d", options.device, "--part", f"{part}/{parts}"]
        command += ["--filter", options.filter or cases, "--timeout", str(options.limit)]
        try:
            result = subprocess.run(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=limit
            )
        except subprocess.TimeoutExpired as late:
            output = (late.stdout or b"").decode(errors="replace")
            return False, f"{output}\npart {part} did not end in {limit:.0f} s\n"
        output = result.stdout.decode(errors="replace")
        # One part may get only cases that are declined, or none.
        return result.returncode == 0 or "took no case" in output, output

    with ThreadPoolExecutor(parts) as pool:
        passed, outputs = zip(*pool.map(run, range(1, parts + 1)), strict=True)
    routine = re.compile(r"declined[^:]*: |error: .* took no case|\S+ \d+ passed.* wrong$")
    lines = dict.fromkeys(line for line in "".join(outputs).splitlines() if not routine.match(line))
    print(*list(lines)[:40], sep="\n")
    counts = re.findall(r"(\d+) passed, (\d+) declined, (\d+) wrong", "".join(outputs))
    totals = [sum(int(count[column]) for count in counts) for column in range(3)]
    print("{} passed, {} declined, {} wrong".format(*totals))
    return all(passed) and totals[0] > 0


def sanitize(tool: str, options: argparse.Namespace) -> bool:
    program = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    if program is None:
        print("compute-sanitizer is not installed")
        return False
    under = [program, "--tool", tool, "--target-processes", "all", "--error-exitcode", "1"]
    os.environ["PLAIT_EXACT_BUFFERS"] = "1"
    # NVIDIA's libraries probe the driver with calls that fail.
    return conform(options, SANITIZERS[tool], [*under, "--report-api-errors", "no"])


def measure(model: str, options: argparse.Namespace) -> bool:
    from bench.cuda import speed  # Only this stage needs PyTorch.

    return speed.compare(model, options.device, options.seconds, options.small)


def decode(options: argparse.Namespace) -> bool:
    from bench.cuda import decoding  # Only this stage and those above need `onnx`.

    return decoding.check(options.device, options.small)


STAGES: dict[str, Callable[[argparse.Namespace], bool]] = {
    "conform": conform,
    "minilm": partial(measure, "minilm"),
    "resnet50": partial(measure, "resnet50"),
    "decoder": decode,
    **{tool: partial(sanitize, tool) for tool in SANITIZERS},
}


def say(report: Path, text: str) -> None:
    print(text, end="")
    with report.open("a") as file:
        file.write(text)


def run_stage(stage: str, options: argparse.Namespace) -> str:
    """In a group of processes that ends at the limit. Returns the verdict."""
    command = [sys.executable, "-uP", "-m", "bench.cuda.check", *sys.argv[1:], "--child", stage]
    start = time.monotonic()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0, errors="replace"
    ) as child:

        def end() -> None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)

        timer = threading.Timer(options.limit, end)
        timer.start()
        try:
            for line in child.stdout or ():
                say(options.report, line)
            child.wait()
        finally:
            timer.cancel()
            end()
    seconds = time.monotonic() - start
    if child.returncode == 0:
        return f"passed in {seconds:.0f} s"
    return f"FAILED {'at the limit of' if seconds >= options.limit else 'in'} {seconds:.0f} s"


def main() -> int:
    parser = argparse.ArgumentParser("check", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(STAGES)}")
    parser.add_argument("-d", "--device", default="cuda", help="such as opencl:1 or level_zero")
    parser.add_argument(
        "--report", type=Path, default="plait-check.txt", help="gets the output too"
    )
    parser.add_argument("--filter", default="", help="as for `plait conform`")
    parser.add_argument("--limit", type=int, default=480, help="seconds for each stage")
    parser.add_argument("--seconds", type=float, default=1, help="for each timing")
    parser.add_argument("--small", action="store_true", help="few requests, for a rehearsal")
    parser.add_argument("--child", choices=STAGES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()!r}")
    if options.child:
        return int(not STAGES[options.child](options))
    lend_libraries()
    # Plait has its processes to itself, so it may capture graphs.
    os.environ.setdefault("PLAIT_CUDA_WITHOUT", "")
    version, devices = (
        subprocess.check_output([PLAIT, word], text=True) for word in ("--version", "devices")
    )
    say(options.report, f"== {time.ctime()}, {platform.platform()}\n{version}{devices}")
    name = options.device if ":" in options.device else f"{options.device}:0"
    if not re.search(rf"^{re.escape(name)} +(?! |unavailable)", devices, re.MULTILINE):
        say(options.report, f"error: {name} is not available\n")
        return 1
    applicable = [stage for stage in STAGES if name.startswith("cuda") or stage not in SANITIZERS]
    summary = []
    for stage in options.stages or applicable:
        say(options.report, f"\n== {stage}\n")
        summary.append(f"{stage:9} {run_stage(stage, options)}\n")
        say(options.report, summary[-1])
    say(options.report, f"\n== summary, of {options.report}\n{''.join(summary)}")
    return int(any("FAILED" in line for line in summary))


if __name__ == "__main__":
    sys.exit(main())
