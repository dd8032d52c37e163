"""Puts a process with a memory limit of 1 GB under loads that could take far more.

Figures are its peak resident memory, less the caller's own inputs and outputs.
"""

import argparse
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import plait
from tests.support import models, traffic
from tests.support.traffic import Tensors

LIMIT = 10**9
MOST_RESIDENT = 1.2 * LIMIT
MOST_FOR_A_BATCH = 64e6
HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'
ZEROS = "zeros (int64[1] size) => (y) { y = ConstantOfShape(size) }"
GROWING = """growing (float[n] x, bool go) => (y) {
    y = Loop <body = step (int64 i, bool more, float[m] a) => (again, b) {
        again = Identity(more)
        b = Concat <axis = 0> (a, x)
    }> (, go, x)
}"""
# It holds n * n floats, and gives one.
SQUARE = """square (float[n, 1] x) => (y) {
    t = Transpose(x)
    m = MatMul(x, t)
    y = ReduceMax <keepdims = 0> (m)
}"""


def status(key: str) -> int:
    found = re.search(rf"{key}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) * 1024


def peak_during(action: Callable[[], int]) -> int:
    """`action` returns the bytes of the caller's tensors."""
    Path("/proc/self/clear_refs").write_text("5")
    own = action()
    return status("VmHWM") - own


def compile_text(text: str) -> plait.Model:
    return plait.Core().compile(onnx.parser.parse_model(HEADER + text).SerializeToString())


def size_of(*tensors: Tensors) -> int:
    return sum(array.nbytes for each in tensors for array in each.values())


def run_batch(model: plait.Model, texts: int) -> int:
    sentences = traffic.sentences([96] * texts)
    batch = traffic.pad_together(sentences)
    outputs = model.infer(batch)
    for index in (0, texts // 2, texts - 1):
        alone = model.infer(sentences[index])["last_hidden_state"][0]
        np.testing.assert_array_equal(outputs["last_hidden_state"][index], alone)
    return size_of(batch, dict(outputs))


def refuse(text: str, inputs: dict[str, Any]) -> int:
    try:
        compile_text(text).infer(inputs)
    except plait.Error as error:
        if error.code == "out_of_memory":
            return 0
        raise
    raise RuntimeError("a request that cannot fit was not refused")


def run_many(minilm: plait.Model) -> int:
    """200 at once: batches of 1.2 MB, and requests that each hold 576 MB, on two models."""
    squares = [compile_text(SQUARE) for _ in range(2)]
    column = {"x": np.full((12_000, 1), 3, np.float32)}
    batch = traffic.pad_together(traffic.sentences([96] * 8))
    expected = minilm.infer(batch)["last_hidden_state"]
    right = threading.Semaphore(0)

    def check(model: plait.Model, inputs: Tensors, wanted: Any) -> None:
        if np.array_equal(next(iter(model.infer(inputs).values())), wanted):
            right.release()

    requests = [(squares[i % 2], column, 9) for i in range(100)] + [(minilm, batch, expected)] * 100
    callers = [threading.Thread(target=check, args=request) for request in requests]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    if not all(right.acquire(blocking=False) for _ in requests):
        raise RuntimeError("a request has failed or is wrong")
    return 0


def report(title: str, size: float, limit: float) -> bool:
    print(f"{title}: {size / 1e6:.0f} MB (at most {limit / 1e6:.0f} MB)", flush=True)
    return size <= limit


def main() -> int:
    argparse.ArgumentParser(prog="./plait budget", description=__doc__).parse_args()
    os.environ["PLAIT_MEMORY_LIMIT"] = str(LIMIT >> 20)
    minilm = plait.Core().compile(models.minilm())
    loaded = status("VmRSS")
    added = peak_during(partial(run_batch, minilm, 1000)) - loaded
    within_limits = [
        report("MiniLM at batch 1,000, beyond the loaded model", added, MOST_FOR_A_BATCH)
    ]
    endless = {"x": np.ones(1 << 18, np.float32), "go": np.array(True)}
    for title, action in (
        ("A batch of 1,500 x 96 tokens", partial(run_batch, minilm, 1500)),
        (
            "ConstantOfShape of 2.4 GB, refused",
            partial(refuse, ZEROS, {"size": np.array([6 * 10**8])}),
        ),
        ("An endless growing Loop, refused", partial(refuse, GROWING, endless)),
        ("200 large requests at once", partial(run_many, minilm)),
    ):
        within_limits.append(report(title, peak_during(action), MOST_RESIDENT))
    square = compile_text(SQUARE)
    square.infer({"x": np.ones((12_000, 1), np.float32)})
    time.sleep(3)
    kept = status("VmRSS") - loaded
    within_limits.append(
        report("3 s after a request of 576 MB, beyond the loaded model", kept, MOST_FOR_A_BATCH)
    )
    return 0 if all(within_limits) else 1


if __name__ == "__main__":
    sys.exit(main())
