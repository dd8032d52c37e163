"""For test_mocks.py, under a mock: python -m tests.plugins.drivers.decode DEVICE DTYPE FILE MOCK

Prints how far a 4-bit decoder's logits are from `reference`'s, and the most bytes on the device.
"""

import ctypes
import sys
from pathlib import Path

import numpy as np

import plait
from tests.support.packed_decoder import PackedDecoder

# A step for each tile of the matmuls.
STEPS = [[5, 3999, 0, 17, 2048, 77, 901, 5, 1234], [42, 7, 3000], [8]]


def logits_on(device: str, decoder: PackedDecoder, file: Path) -> list[np.ndarray]:
    model = plait.Core().compile(file, device=device, fallback=False)
    outputs, logits = None, []
    for tokens in STEPS:
        outputs = dict(model.infer(decoder.request(tokens, outputs)))
        logits.append(outputs["logits"].astype(float))
    return logits


def main(device: str, dtype: str, file: str, mock: str) -> None:
    decoder = PackedDecoder(dtype=dtype)
    decoder.save(Path(file))
    actual, expected = (
        np.concatenate(logits_on(each, decoder, Path(file)), 1) for each in (device, "reference")
    )
    most_held = ctypes.CDLL(mock).mock_most_held
    most_held.restype = ctypes.c_size_t
    print(np.abs(actual - expected).max() / np.abs(expected).max(), most_held())


if __name__ == "__main__":
    main(*sys.argv[1:])
