"""whisper-tiny on 16 recordings at once, against faster-whisper. Both compute in f32."""

import argparse
import contextlib
import difflib
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import plait
from bench import machine
from tests.support import speech
from tests.support.models import ROOT

LEAST_RATIO = 1.3
# faster-whisper pads a window in another way, so some of its words differ from Transformers'.
LEAST_SHARED_WORDS = 0.85
PYTHON_IN = ROOT / "tools/python-in"
QUIET = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
# The converter needs PyTorch, which the peer would load too if its environment had it.
CONVERT = """import sys
sys.path.append(sys.argv[1])
from ctranslate2.converters import TransformersConverter
files = ["tokenizer.json", "preprocessor_config.json"]
TransformersConverter(sys.argv[2], copy_files=files).convert(sys.argv[3], quantization="float32")
"""


@dataclass(frozen=True)
class Setting:
    threads: int
    workers: int
    batch: int
    # CTranslate2 takes MKL on Intel's CPUs and oneDNN on others, unless it is told.
    uses_mkl: bool

    def __str__(self) -> str:
        batches = f"batches of {self.batch}" if self.batch else "no batches"
        library = "MKL" if self.uses_mkl else "oneDNN"
        return f"{self.workers} x {self.threads} threads, {batches}, {library}"


def converted(folder: Path) -> Path:
    if not (target := folder.with_name("whisper-tiny-ctranslate2")).exists():
        ask = "import site; print(site.getsitepackages()[0])"
        packages = subprocess.check_output([PYTHON_IN, "faster-whisper", "-c", ask], text=True)
        draft = target.with_suffix(f".{os.getpid()}")
        arguments = [packages.strip(), speech.REPOSITORY, str(draft)]
        subprocess.check_call([PYTHON_IN, "clients", "-c", CONVERT, *arguments], env=QUIET)
        draft.replace(target)
    return target


def shared_words(texts: list[str], expected: list[str]) -> float:
    found, wanted = (re.findall(r"\w+", " ".join(each).lower()) for each in (texts, expected))
    return difflib.SequenceMatcher(None, found, wanted, autojunk=False).ratio()


@contextlib.contextmanager
def peer(
    model: Path, setting: Setting, files: list[Path], expected: list[str]
) -> Iterator[Callable[[], float]]:
    """Gives a function that times it."""
    runner = ["faster-whisper", "-m", "bench.peers.faster_whisper_runner", model]
    words = [PYTHON_IN, *runner, setting.threads, setting.workers, setting.batch, *files]
    # NumPy's own threads would spin on the model's cores.
    env = QUIET | {"CT2_USE_MKL": str(int(setting.uses_mkl)), "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(
        list(map(str, words)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
    ) as process:

        def seconds() -> float:
            assert process.stdout
            machine.wait_until_idle()
            print(file=process.stdin, flush=True)
            taken, texts = json.loads(process.stdout.readline())
            if (share := shared_words(texts, expected)) < LEAST_SHARED_WORDS:
                sys.exit(f"error: faster-whisper ({setting}) has {share:.0%} of the right words")
            return float(taken)

        yield seconds


def main() -> int:
    parser = argparse.ArgumentParser("./plait speech", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, cores = parser.parse_args().rounds, len(machine.physical_cores())
    folder = speech.whisper()
    model, files = converted(folder), speech.recordings(folder)[: speech.ENGLISH]
    known = json.loads((folder / "expected.json").read_text())[: len(files)]
    expected, audio = [each["plain"]["text"] for each in known], sum(e["duration"] for e in known)
    transcriber = plait.Transcriber(folder, device="cpu", threads=cores)

    def own(at_once: int) -> float:
        # The peer's threads spin for a while after their work.
        time.sleep(0.3)
        start = time.perf_counter()
        with ThreadPoolExecutor(at_once) as pool:
            texts = [*pool.map(lambda f: transcriber.transcribe(f, language="en").text, files)]
        seconds = time.perf_counter() - start
        if texts != expected:
            sys.exit("error: Plait's texts are not those of Transformers")
        return seconds

    print(f"{machine.cpu_name()}, {cores} cores; {len(files)} recordings, {audio:.0f} s in all")
    tried: dict[Setting, float] = {}

    def best_with(settings: list[Setting]) -> Setting:
        for setting in settings:
            with peer(model, setting, files, expected) as seconds:
                tried[setting] = seconds()
            print(f"  faster-whisper, {setting}: {tried[setting]:.2f} s", flush=True)
        return min(tried, key=tried.__getitem__)

    splits = sorted({(cores, 1), (1, cores)})
    best = best_with([Setting(*split, size, False) for split in splits for size in (0, 4, 16)])
    best = best_with([Setting(best.threads, best.workers, best.batch, True)])
    own(len(files))
    with peer(model, best, files, expected) as seconds:
        seconds()
        times = [(seconds(), own(len(files)), own(1)) for _ in range(rounds)]
    names = f"faster-whisper, {best}", "Plait, all at once", "Plait, one at a time"
    for name, column in zip(names, zip(*times, strict=True), strict=True):
        median = statistics.median(column)
        print(f"{name}: {median:.2f} s, {audio / median:.0f} times real time")
    ratios = [theirs / ours for theirs, ours, _ in times]
    ratio = statistics.median(ratios)
    print(f"ratio: {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}); at least {LEAST_RATIO}")
    return int(ratio < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
