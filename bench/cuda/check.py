"""Checks the device `cuda` on this machine. Each stage runs even after another has failed."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

PLAIT = Path(os.environ["PLAIT_BINARY"])
# Kernels with shared memory, and the steps that the two models spend their time in.
SHARING = "attention/,layer_norm/mvn,softmax/last_axis,reduce_sum/,cumsum/,top_k/,matmul/variable"
SANITIZERS = {"memcheck": "/f32,/f16,gather/", "racecheck": SHARING, "synccheck": SHARING}


def lend_libraries() -> None:
    """Child processes get the bundle's libraries, and NVIDIA's from pip's packages."""
    wheels = [folder for root in sys.path for folder in sorted(Path(root).glob("nvidia/*/lib"))]
    folders = [os.environ.get("LD_LIBRARY_PATH"), PLAIT.parents[1] / "lib", *wheels]
    os.environ["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in folders if folder)


def conform(options: argparse.Namespace, cases: str = "", under: Sequence[str] = ()) -> bool:
    """In as many processes as there are cores, since NVRTC takes most of the time."""
    parts = min(len(os.sched_getaffinity(0)), 16)

    def run(part: int) -> tuple[bool, str]:
        command = [*under, str(PLAIT), "conform", "-d", "cuda", "--part", f"{part}/{parts}"]
        command += ["--filter", options.filter or cases, "--timeout", str(int(options.limit))]
        try:
            result = subprocess.run(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=options.limit
            )
        except subprocess.TimeoutExpired as late:
            output = (late.stdout or b"").decode(errors="replace")
            return False, f"{output}\npart {part} did not end in {options.limit} s\n"
        output = result.stdout.decode(errors="replace")
        # One part may get only cases that are declined, or none.
        return result.returncode == 0 or "took no case" in output, output

    with ThreadPoolExecutor(parts) as pool:
        passed, outputs = zip(*pool.map(run, range(1, parts + 1)), strict=True)
    routine = re.compile(r"declined[^:]*: |error: .* took no case|cuda: \d+ passed.* wrong$")
    lines = dict.fromkeys(line for line in "".join(outputs).splitlines() if not routine.match(line))
    print(*list(lines)[:40], sep="\n")
    counts = re.findall(r"(\d+) passed, (\d+) declined, (\d+) wrong", "".join(outputs))
    totals = [sum(int(count[column]) for count in counts) for column in range(3)]
    print("{} passed, {} declined, {} wrong".format(*totals))
    return all(passed) and totals[0] > 0


def sanitize(options: argparse.Namespace) -> bool:
    program = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    if program is None:
        print("compute-sanitizer is not installed")
        return False
    results = []
    for tool, cases in SANITIZERS.items():
        print(f"-- {tool}")
        under = [program, "--tool", tool, "--target-processes", "all", "--error-exitcode", "1"]
        results.append(conform(options, cases, under))
    return all(results)


def measure(model: str, options: argparse.Namespace) -> bool:
    from bench.cuda import speed  # Only this stage needs PyTorch.

    return speed.compare(model, options.seconds, options.small)


STAGES: dict[str, Callable[[argparse.Namespace], bool]] = {
    "conform": conform,
    "minilm": partial(measure, "minilm"),
    "resnet50": partial(measure, "resnet50"),
    "sanitize": sanitize,
}


def main() -> int:
    parser = argparse.ArgumentParser("check", description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(STAGES)}")
    parser.add_argument("--filter", default="", help="as for `plait conform`")
    parser.add_argument("--limit", type=int, default=240, help="seconds for a run of the cases")
    parser.add_argument("--seconds", type=float, default=1, help="for each timing")
    parser.add_argument("--small", action="store_true", help="few requests, for a rehearsal")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()!r}")
    lend_libraries()
    devices = subprocess.check_output([PLAIT, "devices"], text=True)
    print(devices, end="")
    if not re.search(r"^cuda:0 +(?! |unavailable)", devices, re.MULTILINE):
        return 1
    summary = []
    for stage in options.stages or STAGES:
        print(f"\n== {stage}")
        start = time.monotonic()
        try:
            passed = STAGES[stage](options)
        except Exception:
            traceback.print_exc()
            passed = False
        verdict = "passed" if passed else "FAILED"
        summary.append(f"{stage:9} {verdict} in {time.monotonic() - start:.0f} s")
    print("\n== summary", *summary, sep="\n")
    return int(any("FAILED" in line for line in summary))


if __name__ == "__main__":
    sys.exit(main())
