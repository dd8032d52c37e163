"""Runs a node in one runtime on one thread, in a process of its own."""

import ctypes
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import onnxruntime

import plait
from bench.peers.memory import reset_peak, status_bytes
from bench.suites.operators.case import Array, Node, fed

Run = Callable[[], list[Array]]
Runtime = Callable[[Node], Run]
# Of a larger output, about this many elements are compared, evenly spaced.
SAMPLES = 1_000_003


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak: int
    shapes: list[tuple[int, ...]]
    samples: list[Array]


def in_plait(node: Node) -> Run:
    model = plait.Core().compile(node.file, device="cpu", threads=1)
    return lambda: list(model.infer(node.feeds).values())


def in_onnx_runtime(node: Node) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(node.file, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, node.feeds)


def sampled(output: Array) -> Array:
    return output.ravel()[:: output.size // SAMPLES | 1].copy()


class Child:
    """Holds what a forked process inherits, so that the inputs are neither copied nor counted."""

    work: tuple[Runtime, Node, int]

    @classmethod
    def hold(cls, runtime: Runtime, node: Node, rounds: int) -> None:
        cls.work = runtime, node, rounds

    @classmethod
    def measure(cls) -> Measurement:
        runtime, node, rounds = cls.work
        # The libraries load here, and do not count either.
        runtime(Node("Relu", fed(1)))()
        # Memory that the parent has freed would be reused without raising the peak.
        ctypes.CDLL(None).malloc_trim(0)
        reset_peak()
        before = status_bytes("VmRSS")
        run = runtime(node)
        outputs = run()
        peak = status_bytes("VmHWM") - before
        shapes, samples = [y.shape for y in outputs], [sampled(y) for y in outputs]
        del outputs
        seconds = []
        for _ in range(rounds):
            start = time.process_time()
            run()
            seconds.append(time.process_time() - start)
        return Measurement(statistics.median(seconds), peak, shapes, samples)


def measure(runtime: Runtime, node: Node, rounds: int) -> Measurement:
    """The growth of the peak over compiling and one run, and the median time of further runs."""
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, context, Child.hold, (runtime, node, rounds)) as pool:
        return pool.submit(Child.measure).result()
