"""ONNX Runtime and OpenVINO, driven from Python.

Both release the interpreter's lock while they compute, and inputs are made beforehand and not
copied, so Python adds some tens of microseconds to requests that take milliseconds.
"""

import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from bench import machine
from bench.drivers.runner import Timing
from tests.support.traffic import Tensors

# Neither peer may report its use to its maker. OpenVINO does without that module if it is missing.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import onnxruntime  # noqa: E402
import openvino  # noqa: E402

VERSIONS = {
    "ONNX Runtime": onnxruntime.__version__,
    "OpenVINO": openvino.__version__.split("-")[0],
}


@dataclass(frozen=True)
class Setup:
    """How a peer is configured."""

    streams: int
    threads: int  # For each stream.
    # Compile for the one shape that all requests have.
    fixed_shape: bool = False
    # Only OpenVINO can compute an f32 model in bf16.
    bf16: bool = False

    def __str__(self) -> str:
        fixed = ", fixed shape" if self.fixed_shape else ""
        return f"streams {self.streams}, threads {self.threads} each{fixed}"


def serve_in_threads(
    streams: Sequence[Callable[[Tensors], object]], requests: list[Tensors]
) -> Timing:
    """Each stream takes the next request as soon as it is free."""
    waiting: SimpleQueue[Tensors] = SimpleQueue()
    for request in requests:
        waiting.put(request)
    latencies = []

    def drain(infer: Callable[[Tensors], object]) -> None:
        while True:
            try:
                request = waiting.get_nowait()
            except Empty:
                return
            sent = time.perf_counter()
            infer(request)
            latencies.append(time.perf_counter() - sent)

    start = time.perf_counter()
    with ThreadPoolExecutor(len(streams)) as pool:
        list(pool.map(drain, streams))
    return Timing(time.perf_counter() - start, statistics.median(latencies))


def serve_arrivals(
    streams: Sequence[Callable[[Tensors], object]],
    requests: list[Tensors],
    arrivals: Sequence[float],
) -> list[float]:
    """The latencies when requests arrive at those seconds, and wait in order for a stream."""
    waiting = iter(list(zip(arrivals, cycle(requests))))
    latencies: list[float] = []

    def drain(infer: Callable[[Tensors], object]) -> None:
        for arrival, request in waiting:
            time.sleep(max(0, start + arrival - time.perf_counter()))
            infer(request)
            latencies.append(time.perf_counter() - start - arrival)

    start = time.perf_counter()
    with ThreadPoolExecutor(len(streams)) as pool:
        list(pool.map(drain, streams))
    return latencies


def default_session(model: Path) -> Any:
    return onnxruntime.InferenceSession(model)


class OnnxRuntime:
    def __init__(self, model: Path, requests: list[Tensors], setup: Setup) -> None:
        self.settings = str(setup)
        self.requests = requests
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.log_severity_level = 3
        # Without VNNI, its quantised matmuls would saturate. With it, this would only slow them.
        if not {"avx512_vnni", "avx_vnni"} & set(machine.cpu_flags()):
            options.add_session_config_entry("session.x64quantprecision", "1")

        def open_session() -> Any:
            return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

        if setup.fixed_shape:
            for declared in open_session().get_inputs():
                for axis, size in zip(
                    declared.shape, requests[0][declared.name].shape, strict=True
                ):
                    if isinstance(axis, str):
                        options.add_free_dimension_override_by_name(axis, size)
        # A session has one thread pool. Streams that need none share a session, and so the weights.
        if setup.threads == 1:
            self.sessions = [open_session()] * setup.streams
        else:
            self.sessions = [open_session() for _ in range(setup.streams)]
        self.calls = [partial(session.run, None) for session in self.sessions]

    def run(self, passes: int) -> Timing:
        return serve_in_threads(self.calls, self.requests * passes)

    def latencies(self, arrivals: Sequence[float]) -> list[float]:
        return serve_arrivals(self.calls, self.requests, arrivals)

    def outputs(self) -> list[Tensors]:
        session = self.sessions[0]
        names = [output.name for output in session.get_outputs()]
        return [
            dict(zip(names, session.run(None, request), strict=True)) for request in self.requests
        ]


class OpenVino:
    """A thread for each stream, which calls `infer`."""

    def __init__(self, model: Path, requests: list[Tensors], setup: Setup) -> None:
        self.settings = str(setup)
        self.requests = requests
        core = openvino.Core()
        graph = core.read_model(model)
        # A port also takes the names of the values that are merged into it.
        self.names = [end.friendly_name.removesuffix("/sink_port_0") for end in graph.get_results()]
        if setup.fixed_shape:
            graph.reshape({name: list(array.shape) for name, array in requests[0].items()})
        properties = {
            "INFERENCE_PRECISION_HINT": "bf16" if setup.bf16 else "f32",
            "PERFORMANCE_HINT": "LATENCY" if setup.streams == 1 else "THROUGHPUT",
            "NUM_STREAMS": str(setup.streams),
            "INFERENCE_NUM_THREADS": str(setup.streams * setup.threads),
        }
        self.compiled = core.compile_model(graph, "CPU", properties)
        self.settings += (
            ", " + self.compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        )
        self.streams = [self.compiled.create_infer_request() for _ in range(setup.streams)]
        self.calls = [partial(s.infer, share_inputs=True, share_outputs=True) for s in self.streams]

    def run(self, passes: int) -> Timing:
        return serve_in_threads(self.calls, self.requests * passes)

    def latencies(self, arrivals: Sequence[float]) -> list[float]:
        return serve_arrivals(self.calls, self.requests, arrivals)

    def outputs(self) -> list[Tensors]:
        # A copy would go into the array that the stream last shared, which is another request.
        results = (self.streams[0].infer(each, share_inputs=True) for each in self.requests)
        return [dict(zip(self.names, result.values(), strict=True)) for result in results]


class OpenVinoQueue(OpenVino):
    """OpenVINO's own queue, kept deep enough that no stream waits for Python."""

    def __init__(self, model: Path, requests: list[Tensors], setup: Setup) -> None:
        super().__init__(model, requests, setup)
        self.settings += ", asynchronous"
        self.queue = openvino.AsyncInferQueue(self.compiled, 2 * setup.streams)

    def run(self, passes: int) -> Timing:
        start = time.perf_counter()
        for request in self.requests * passes:
            self.queue.start_async(request, share_inputs=True)
        self.queue.wait_all()
        return Timing(time.perf_counter() - start, median_latency=math.nan)

    def outputs(self) -> list[Tensors]:
        outputs: list[Tensors] = [{} for _ in self.requests]

        def keep(finished: Any, index: int) -> None:
            outputs[index] = dict(zip(self.names, finished.results.values(), strict=True))

        # A queue of its own, so that the timed one has no callback to run.
        queue = openvino.AsyncInferQueue(self.compiled, len(self.queue))
        queue.set_callback(keep)
        for index, request in enumerate(self.requests):
            queue.start_async(request, index, share_inputs=True)
        queue.wait_all()
        return outputs
