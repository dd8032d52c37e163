"""docs/examples/transcribe.py against Transformers, on speech from espeak-ng."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch
import transformers

import plait
from docs.examples import transcribe
from tests.runtime.python.models import content
from tests.support import models

ROOT = Path(__file__).parents[4]
NAME = "facebook/wav2vec2-base-960h"
# By file: the sentence, the rate and the channels.
SPOKEN = {
    "a.wav": ("Good morning.", 16_000, 1),
    "b.flac": ("Open the door!", 44_100, 2),
    "more/c d.WAV": ("It is a little cold.", 8_000, 1),
    "more/é.flac": ("We are all here.", 48_000, 6),
}
BAD = {
    "bad-empty.wav": "Format not recognised",
    "bad-text.flac": "Format not recognised",
    "bad-cut.flac": "",
    "bad-no-samples.wav": "less than 25 ms",
    "bad-short.wav": "less than 25 ms",
    "bad-nan.wav": "NaN",
}


def speak(sentence, rate):
    wave = subprocess.check_output([ROOT / "tools/espeak", "-v", "en-us", "--stdout", sentence])
    return 0.8 * soxr.resample(*soundfile.read(io.BytesIO(wave), dtype="float32"), rate)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    (folder / "more").mkdir()
    for name, (sentence, rate, channels) in SPOKEN.items():
        # Of several channels, the first is silent.
        gains = np.linspace(1, 0, channels)[::-1]
        soundfile.write(folder / name, speak(sentence, rate)[:, None] * gains, rate)
    (folder / "bad-empty.wav").touch()
    (folder / "bad-text.flac").write_text("This is not sound.\n" * 10)
    (folder / "bad-cut.flac").write_bytes((folder / "b.flac").read_bytes()[:9000])
    soundfile.write(folder / "bad-no-samples.wav", np.zeros(0), 16_000)
    soundfile.write(folder / "bad-short.wav", np.zeros(399), 16_000)
    soundfile.write(folder / "bad-nan.wav", np.full(800, np.nan), 16_000, "FLOAT")
    return folder


@pytest.fixture(scope="module")
def heard(folder):
    processor = transformers.Wav2Vec2Processor.from_pretrained(NAME)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(NAME)

    def hear(path):
        channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
        samples = soxr.resample(channels.mean(axis=1), rate, 16_000)
        with torch.no_grad():
            logits = model(**processor(samples, sampling_rate=16_000, return_tensors="pt")).logits
        return processor.decode(logits[0].argmax(-1))

    texts = {name: hear(folder / name) for name in SPOKEN}
    assert len(set(texts.values()) - {""}) == len(SPOKEN), texts
    return texts


def run(*arguments):
    command = [sys.executable, transcribe.__file__, models.exported("wav2vec2"), *arguments]
    environment = os.environ | {"POCL_DEVICES": "pthread pthread"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize(
    "options",
    [
        "-d cpu -j 0",
        "-d cpu -j 4 --start-method fork",
        "-d cpu -j 4 --start-method spawn",
        "-d cpu -j 4 --start-method forkserver",
        "-d opencl:0 -d opencl:1 -j 0",
        "-d opencl:0 -d opencl:1 -j 4 --start-method spawn",
    ],
)
def test_the_transcripts_are_those_of_transformers(folder, heard, options):
    result = run(folder, *options.split())
    assert dict(line.split("\t") for line in result.stdout.splitlines()) == heard, result.stderr
    lines = [line.split(": ", 2) for line in result.stderr.splitlines()]
    errors = {line[1]: line[2] for line in lines if line[0] == "error"}
    assert errors.keys() == BAD.keys()
    assert all(cause in errors[name] for name, cause in BAD.items()), errors
    assert "fall back" not in result.stderr
    assert result.returncode == 1


def test_the_word_error_rate_counts_the_files_with_references(folder, heard, tmp_path):
    for name in ("right", "wrong", "unknown"):
        (tmp_path / f"{name}.wav").symlink_to(folder / "a.wav")
    (tmp_path / "right.txt").write_text(f"“{heard['a.wav'].lower()}!”\r\n", "utf-8-sig")
    (tmp_path / "wrong.txt").write_text(f"{heard['a.wav']}, don\u2019t worry")
    result = run(tmp_path, "-j", "0")
    words = 2 * len(heard["a.wav"].split()) + 2
    assert f"word error rate: {2 / words:.1%} over 2 files" in result.stderr
    assert result.returncode == 0


@pytest.mark.parametrize("seconds", [23.9, 24, 24.001, 44, 44.5, 130])
def test_the_windows_of_a_long_file_give_each_frame_once(tmp_path, seconds):
    # A low level is A and a high one B. Like wav2vec2, the model reads 400 samples every 320.
    proto = """(float[1, n] input_values) => (float[1, m, 2] logits) {
        axis = Constant<value_ints = [1]>()
        x = Unsqueeze(input_values, axis)
        mean = AveragePool<kernel_shape = [400], strides = [320]>(x)
        opposite = Neg(mean)
        both = Concat<axis = 1>(opposite, mean)
        logits = Transpose<perm = [0, 2, 1]>(both)
    }"""
    model = plait.Core().compile(content(proto))
    count = round(seconds * 16_000)
    bits = np.random.default_rng(0).integers(2, size=count // 320 + 1)
    soundfile.write(tmp_path / "long.wav", np.repeat(bits - 0.5, 320)[:count], 16_000)
    frames = bits[: (count - 80) // 320]
    runs = frames[np.diff(frames, prepend=-1) != 0]
    text = transcribe.transcribe(model, {0: "A", 1: "B"}, tmp_path / "long.wav")
    assert text == "".join("AB"[bit] for bit in runs)
    assert max(map(len, transcribe.windows(tmp_path / "long.wav"))) <= 24 * 16_000
    with pytest.raises(ValueError, match="does not name the model's 2 letters"):
        transcribe.transcribe(model, {0: "A"}, tmp_path / "long.wav")
