"""Transcribes the WAV and FLAC files under a folder with wav2vec2.

Prints a line for each file. Where NAME.txt lies beside NAME.wav, it counts as the reference for the
word error rate.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jiwer
import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from torch.utils.data import DataLoader, get_worker_info
from tqdm import tqdm

import plait

RATE = 16_000
FRAMES_PER_SECOND = 50
SHORTEST = 400  # The samples that one frame takes in.
STEP, MARGIN = 20, 2  # Seconds. Attention is quadratic, so a long file is heard in windows.


def windows(path: Path) -> Iterator[NDArray[np.float32]]:
    """The sound as the model wants it, in pieces that start STEP apart and share two MARGINs."""
    with soundfile.SoundFile(os.fsencode(path)) as file:
        rate = file.samplerate
        for start in range(0, max(file.frames - 2 * MARGIN * rate, 1), STEP * rate):
            file.seek(start)
            channels = file.read((STEP + 2 * MARGIN) * rate, "float32", always_2d=True)
            samples = soxr.resample(channels.mean(axis=1), rate, RATE)
            if len(samples) < SHORTEST:
                raise ValueError(f"it has less than {1000 * SHORTEST // RATE} ms of sound")
            if not np.isfinite(samples).all():
                raise ValueError("it has samples that are infinite or NaN")
            yield (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)


def transcribe(model: plait.Model, letters: dict[int, str], path: Path) -> str:
    best: list[int] = []
    for index, samples in enumerate(windows(path)):
        logits = model.infer({"input_values": samples[None]})["logits"][0]
        if not letters.keys() >= set(range(logits.shape[1])):
            raise ValueError(f"the vocabulary does not name the model's {logits.shape[1]} letters")
        # Each window takes over from the last in the middle of what they share.
        skip = MARGIN * FRAMES_PER_SECOND if index else 0
        best[index * STEP * FRAMES_PER_SECOND + skip :] = logits[skip:].argmax(axis=1).tolist()
    # CTC: a run of frames is one letter, and blanks only part the runs.
    text = "".join(letters[token] for token, _ in itertools.groupby(best))
    return " ".join(text.replace("<pad>", "").replace("|", " ").split())


@dataclass
class Transcript:
    path: Path
    text: str = ""
    reference: str | None = None
    error: str | None = None


@dataclass
class Transcripts:
    """A data set whose items are made in the loader's workers, which share out the models."""

    paths: list[Path]
    models: list[plait.Model]
    letters: dict[int, str]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Transcript:
        path, worker = self.paths[index], get_worker_info()
        model = self.models[(worker.id if worker else index) % len(self.models)]
        try:
            return Transcript(path, transcribe(model, self.letters, path), reference_of(path))
        except (soundfile.SoundFileError, OSError, ValueError, plait.Error) as error:
            return Transcript(path, error=str(error))


def reference_of(path: Path) -> str | None:
    """In the model's spelling: capitals, and no punctuation but apostrophes."""
    if not (file := path.with_suffix(".txt")).is_file():
        return None
    text = file.read_text("utf-8-sig", errors="replace").replace("\u2019", "'")
    return " ".join(re.findall(r"\w+(?:'\w+)*", text.upper()))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", help="an ONNX export of wav2vec2 with a CTC head")
    add("folder", type=Path)
    add("-d", "--device", action="append", dest="devices", help="repeat it to use several")
    add("-j", "--workers", type=int, default=2, help="0 works in this process (default: 2)")
    add("--start-method", choices=multiprocessing.get_all_start_methods(), default="spawn")
    add("--vocabulary", type=Path, help="vocab.json (default: facebook/wav2vec2-base-960h's)")
    return parser.parse_args()


def main(arguments: argparse.Namespace) -> int:
    folder, workers = arguments.folder, arguments.workers
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".wav", ".flac"))
    if not paths:
        sys.exit(f"error: there are no WAV or FLAC files under '{folder}'")
    file = arguments.vocabulary or hf_hub_download("facebook/wav2vec2-base-960h", "vocab.json")
    letters = {token: letter for letter, token in json.loads(Path(file).read_bytes()).items()}

    threads = max(len(os.sched_getaffinity(0)) // workers, 1) if workers else 0
    models = [
        plait.Core().compile(arguments.model, device=device, threads=threads)
        for device in arguments.devices or ["auto"]
    ]
    loader = DataLoader(
        Transcripts(paths, models, letters),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=arguments.start_method if workers else None,
    )

    status, references, texts = 0, [], []
    for result in tqdm(loader, unit="file", disable=None):
        name = os.fsencode(result.path.relative_to(folder)).decode(errors="replace")
        if result.error is not None:
            status = 1
            tqdm.write(f"error: {name}: {result.error}", sys.stderr)
            continue
        tqdm.write(f"{name}\t{result.text}")
        if result.reference is not None:
            references.append(result.reference)
            texts.append(result.text)
    if any(references):
        rate = jiwer.wer(references, texts)
        print(f"word error rate: {rate:.1%} over {len(references)} files", file=sys.stderr)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main(parse_arguments()))
    except (OSError, ValueError, plait.Error) as failure:
        sys.exit(f"error: {failure}")
