"""A 4-bit decoder in f16: a small one against `reference`, and the speed of one with 1B weights."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.drivers.plait_runner import PROGRAM, PlaitRunner
from tests.support.packed_decoder import PackedDecoder

# The sizes of Llama 3.2 1B.
LARGE = PackedDecoder(
    layers=16, heads=32, key_heads=8, head_size=64, inner=8192, vocabulary=128_256
)
PROMPT = [5, 3999, 0, 17, 2048, 77, 901, 5, 1234]
# As a share of the largest logit.
MOST_ERROR = 4e-3
# Of the tokens a second at which the memory could deliver the file.
GOAL = 0.5
# Numbers of CUdevice_attribute.
MEMORY_KILOHERTZ, BUS_BITS = 36, 37


def is_right(file: Path, device: str) -> bool:
    requests = [PackedDecoder().request(PROMPT[:count]) for count in (1, 3, 9)]

    def logits_on(each: str) -> np.ndarray:
        with PlaitRunner(file, requests, "throughput", 0, 1, device=each) as plait:
            return np.concatenate([one["logits"] for one in plait.outputs()], 1).astype(float)

    expected = logits_on("reference")
    error = np.abs(logits_on(device) - expected).max() / np.abs(expected).max()
    print(f"its logits are within {error:.1e} of reference's, as a share of the largest")
    return bool(error <= MOST_ERROR)


def seconds_a_token(file: Path, device: str, tokens: int) -> float:
    """The median in the second of two generations."""
    line = " ".join(map(str, [tokens, len(PROMPT), *PROMPT]))
    command = [str(PROGRAM.with_name("plait_generate_load")), str(file), "0", device]
    answers = subprocess.check_output(command, input=f"{line}\n{line}\n", text=True)
    return float(np.median(np.diff(np.array(answers.splitlines()[1].split()[1::2], float))))


def cuda_bandwidth(device: str) -> float:
    """In bytes a second. The memory transfers on both edges of its clock."""
    driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    clock, bus = ctypes.c_int(), ctypes.c_int()
    if (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(handle), int(device.partition(":")[2] or 0))
        or driver.cuDeviceGetAttribute(ctypes.byref(clock), MEMORY_KILOHERTZ, handle)
        or driver.cuDeviceGetAttribute(ctypes.byref(bus), BUS_BITS, handle)
    ):
        raise RuntimeError(f"the driver does not give the memory bandwidth of {device}")
    return 2 * clock.value * 1e3 * bus.value / 8


def check(device: str, small: bool) -> bool:
    """Whether the logits are right and, on `cuda` and except in a rehearsal, the goal is met."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "decoder.onnx")
        PackedDecoder().save(file)
        passed = is_right(file, device)
        if not small:
            LARGE.save(file)
        seconds = seconds_a_token(file, device, 4 if small else 128)
        rate = file.stat().st_size / seconds
    print(f"{1 / seconds:.1f} tokens/s, which reads the weights at {rate / 1e9:.3g} GB/s")
    if not device.startswith("cuda"):
        return passed
    share = rate / cuda_bandwidth(device)
    print(f"that is {share:.2f} of the memory's bandwidth, of {GOAL}")
    return passed and (small or share >= GOAL)
