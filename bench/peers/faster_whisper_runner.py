"""faster-whisper on recordings in English, in its own environment.

`MODEL THREADS WORKERS BATCH FILE...` answers each line of its input with one of JSON: the seconds
that all the files took, and their texts.
"""

import json
import sys
import time
from bisect import bisect_right
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio

RATE, WINDOW = 16_000, 30
# Greedy, with no second attempts, as Plait decodes.
OPTIONS = {"language": "en", "beam_size": 1, "temperature": 0, "condition_on_previous_text": False}


def alone(model: Any, file: str) -> str:
    audio = decode_audio(file)
    segments, _ = model.transcribe(audio, without_timestamps=len(audio) <= WINDOW * RATE, **OPTIONS)
    return "".join(segment.text for segment in segments)


def batched(model: Any, files: list[str], size: int) -> list[str]:
    """It batches only within one recording, so the files become clips of one."""
    sounds = [np.pad(audio := decode_audio(file), (0, -len(audio) % RATE)) for file in files]
    bounds = np.cumsum([0, *(len(sound) // RATE for sound in sounds)]).tolist()
    clips = [
        {"start": start, "end": min(start + WINDOW, end)}
        for first, end in pairwise(bounds)
        for start in range(first, end, WINDOW)
    ]
    segments, _ = BatchedInferencePipeline(model).transcribe(
        np.concatenate(sounds), clip_timestamps=clips, batch_size=size, **OPTIONS
    )
    texts = [""] * len(files)
    for segment in segments:
        texts[bisect_right(bounds, segment.start) - 1] += segment.text
    return texts


def main() -> None:
    folder, (threads, workers, size), files = sys.argv[1], map(int, sys.argv[2:5]), sys.argv[5:]
    model = WhisperModel(
        folder, "cpu", compute_type="float32", cpu_threads=threads, num_workers=workers
    )
    # The longest first, so that the workers end together.
    order = sorted(files, key=lambda file: -Path(file).stat().st_size)
    shares = [order[first::workers] for first in range(workers)] if size else [[f] for f in order]

    def run(share: list[str]) -> list[str]:
        return batched(model, share, size) if size else [alone(model, share[0])]

    run(order[-1:])
    for _ in sys.stdin:
        start = time.perf_counter()
        with ThreadPoolExecutor(workers) as pool:
            results = list(pool.map(run, shares))
        seconds = time.perf_counter() - start
        texts = {
            file: text
            for share, found in zip(shares, results, strict=True)
            for file, text in zip(share, found, strict=True)
        }
        print(json.dumps([seconds, [texts[file] for file in files]]), flush=True)


if __name__ == "__main__":
    main()
