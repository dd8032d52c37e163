"""What the host spends on each MiniLM request to `cuda`, on a mock whose kernels do nothing."""

import argparse
import os
import statistics
import sys
from itertools import product
from pathlib import Path

import onnx

from bench import machine
from bench.drivers.plait_runner import PROGRAM, PlaitRunner
from tests.support import models, traffic

MOST_MICROSECONDS = 10


def write_pooled(path: Path) -> None:
    """Its output is the mean of the tokens' vectors."""
    model = onnx.load(models.minilm_fp16())
    tokens = model.graph.output.pop().name
    model.graph.node.append(onnx.helper.make_node("ReduceMean", [tokens], ["mean"], axes=[1]))
    model.graph.output.append(
        onnx.helper.make_tensor_value_info("mean", onnx.TensorProto.FLOAT, None)
    )
    onnx.save(model, path)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./plait launching", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    files = {
        "every token's vector": models.minilm_fp16(),
        "one vector": models.derived("minilm-fp16-pooled", write_pooled),
    }
    requests = traffic.sentences(traffic.mixed_lengths(4096))
    # On one core, the time is all of every thread's work.
    os.sched_setaffinity(0, sorted(machine.physical_cores())[:1])
    os.environ |= {"LD_LIBRARY_PATH": str(PROGRAM.parents[1] / "mocks"), "MOCK_IDLE": "1"}
    print(f"{machine.cpu_name()}, one core, 256 in flight, medians of {rounds} rounds")
    medians = []
    for (output, file), graphs in product(files.items(), (False, True)):
        label = f"{output}, {'with' if graphs else 'without'} graphs"
        os.environ["PLAIT_CUDA_WITHOUT"] = "" if graphs else "graphs"
        with PlaitRunner(file, requests, "throughput", 0, 256, device="cuda") as plait:
            plait.run(10)
            machine.wait_until_idle()
            times = [1e6 * plait.run(5).seconds / (5 * len(requests)) for _ in range(rounds)]
        medians.append(statistics.median(times))
        print(f"{label}: {medians[-1]:.1f} µs a request ({min(times):.1f} to {max(times):.1f})")
    return int(max(medians) >= MOST_MICROSECONDS)


if __name__ == "__main__":
    sys.exit(main())
