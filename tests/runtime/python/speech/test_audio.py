"""From a file to the encoder's input."""

import io
import json
import os
import threading
import tracemalloc
import wave

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait
from plait._speech.audio import Recording
from plait._speech.features import FeatureExtractor, Spectrogram
from plait._text.files import CopiedFiles
from tests.runtime.python.speech.sounds import encoded, silent_flac, tone

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, 16_000 * 20).astype(np.float32)


def read(audio, max_seconds=None):
    return np.concatenate([*Recording(audio, 16_000, max_seconds).blocks()])


def extractor(**settings):
    content = json.dumps({"feature_extractor_type": "WhisperFeatureExtractor", **settings})
    return FeatureExtractor(CopiedFiles("m", [], {"preprocessor_config.json": content.encode()}))


def scanned(audio, **settings):
    spectrogram = Spectrogram(extractor(**settings), Recording(audio, 16_000, None))
    for _ in spectrogram.scan():
        pass
    return spectrogram


@pytest.mark.parametrize(
    ("container", "codec", "rate", "tolerance"),
    [
        ("wav", "pcm_s16le", 16_000, 1e-4),
        ("wav", "pcm_s24le", 44_100, 1e-3),
        ("wav", "pcm_f32le", 48_000, 1e-3),
        ("wav", "pcm_f64le", 22_050, 1e-3),
        ("wav", "pcm_u8", 8000, 0.02),
        ("wav", "pcm_mulaw", 8000, 0.02),
        ("flac", "flac", 96_000, 1e-3),
        ("aiff", "pcm_s16be", 44_100, 1e-3),
        ("mp3", "mp3", 44_100, 0.04),
        ("ogg", "vorbis", 44_100, 0.04),
        ("ogg", "libopus", 48_000, 0.04),
        ("webm", "libopus", 48_000, 0.04),
        ("ipod", "aac", 44_100, 0.04),
    ],
)
def test_a_file_gives_the_mean_of_its_channels_at_the_models_rate(
    container, codec, rate, tolerance
):
    channels = [tone(1, rate, level=0.6), tone(1, rate, level=0.2)]
    samples = read(encoded(channels, rate, container, codec))
    assert 15_990 <= len(samples) <= 16_400
    middle = slice(2000, 14_000)
    assert_allclose(samples[middle], tone(1, level=0.4)[middle], rtol=0, atol=tolerance)


def test_every_channel_of_six_counts():
    channels = [tone(1, level=level) for level in (0, 0, 0, 0.6, 0, 0)]
    assert_allclose(read(encoded(channels)), tone(1, level=0.1), rtol=0, atol=1e-4)


def test_what_is_too_high_for_the_models_rate_does_not_fold_back():
    assert np.abs(read(encoded(tone(1, 44_100, 12_000), 44_100))[500:-500]).max() < 1e-3


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("flac", "flac")])
def test_a_file_that_is_cut_off_gives_what_it_has(container, codec):
    whole = encoded(NOISE, 16_000, container, codec)
    samples = read(whole[: len(whole) // 2 + 1])
    assert len(samples) == pytest.approx(len(NOISE) / 2, rel=0.05)
    assert_allclose(samples, NOISE[: len(samples)], rtol=0, atol=1e-4)


def test_joined_files_may_differ_in_rate_and_channels():
    first = encoded(tone(1, 44_100), 44_100, "mp3", "mp3", write_xing="0")
    second = encoded([tone(2, 22_050)] * 2, 22_050, "mp3", "mp3", write_xing="0")
    assert len(read(first + second)) == pytest.approx(3 * 16_000, rel=0.07)


def test_a_pipe_can_be_read_twice(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[encoded(NOISE)]).start()
    recording = Recording(pipe, 16_000, None)
    assert [sum(map(len, recording.blocks())) for _ in range(2)] == [len(NOISE)] * 2


def wav(rate, count):
    with wave.open(file := io.BytesIO(), "w") as output:
        output.setparams((1, 2, rate, 0, "NONE", ""))
        output.writeframes(bytes(2 * count))
    return file.getvalue()


def test_a_tag_may_be_in_any_encoding():
    plain = wav(16000, 1600)
    info = b"LIST\x12\0\0\0INFOINAM\x06\0\0\0Caf\xe9\0\0"
    body = plain[8:36] + info + plain[36:]
    assert len(read(b"RIFF" + len(body).to_bytes(4, "little") + body)) == 1600


def silent_film():
    with av.open(file := io.BytesIO(), "w", "mp4") as output:
        stream = output.add_stream("mpeg4", 1, width=16, height=16)
        output.mux([*stream.encode(av.VideoFrame(16, 16, "yuv420p")), *stream.encode(None)])
    return file.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "is empty"),
        (lambda: b"Dear reader,\n" * 1000, "is not audio"),
        (lambda: np.random.default_rng(0).bytes(1 << 20), "is not audio"),
        (lambda: encoded(NOISE)[:30], "its header is damaged"),
        (lambda: wav(16_000, 0), "has no samples"),
        (lambda: np.zeros(0), "has no samples"),
        (lambda: wav(1, 1000), "has 1 samples a second"),
        (lambda: wav(16_000, 99).replace(b"\1\0\1\0", b"\xf1\x7f\1\0"), "be decoded"),
        (silent_film, "has no audio track"),
        (lambda: encoded([0, np.nan, 0] * 999, codec="pcm_f32le"), "NaN"),
        (lambda: np.append(NOISE, np.inf), "infinite"),
        (lambda: NOISE.astype(float) * 1e300, "far too large"),
        (lambda: np.zeros(9, np.int16), "must be a path, a file's bytes, or an array of floats"),
        (lambda: np.zeros((2, 9)), "with one axis"),
        (lambda: "absent.wav", "cannot read 'absent.wav': No such file"),
        (lambda: "/", "cannot read '/': Is a directory"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_audio_is_refused_by_its_cause(make, cause):
    with pytest.raises(plait.Error, match=cause):
        scanned(make())


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.wav").write_bytes(encoded(NOISE))
    with pytest.raises(plait.Error, match="is not audio"):
        read(b"ffconcat version 1.0\nfile other.wav\n")


def test_a_long_file_is_refused_before_it_is_decoded():
    blocks = Recording(silent_flac(0.1), 16_000, 300).blocks()
    with pytest.raises(plait.Error, match="is longer than 300 seconds"):
        next(blocks)


def test_the_limit_is_on_the_samples_whatever_the_header_says():
    assert len(read(encoded(NOISE), 20)) == len(NOISE)
    flac = bytearray(encoded(NOISE, 16_000, "flac", "flac"))
    # The count of samples in STREAMINFO.
    flac[22:26] = (2**31).to_bytes(4, "big")
    assert len(read(bytes(flac), 20)) == len(NOISE)
    flac[22:26] = (100).to_bytes(4, "big")
    for audio in bytes(flac), NOISE:
        with pytest.raises(plait.Error, match="is longer than 19 seconds"):
            read(audio, 19)


def log_mel(samples, bands):
    """By the definition, in f64 and all at once."""
    padded = np.pad(samples.astype(float), 200, "reflect")
    frames = np.array([padded[at : at + 400] for at in range(0, len(samples) - 159, 160)])
    power = np.abs(np.fft.rfft(frames * np.sin(np.pi * np.arange(400) / 400) ** 2)) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, 200 * mels / 3, 1000 * 6.4 ** ((mels - 15) / 27))[:, None]
    low, middle, high, hertz = edges[:-2], edges[1:-1], edges[2:], np.arange(201) * 40
    slopes = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    logs = np.log10(np.maximum((slopes.clip(0) * 2 / (high - low)) @ power.T, 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


@pytest.mark.parametrize("count", [1, 170, 1300, 31_000, 31_900, 32_000, 32_170, 131_100, 320_000])
@pytest.mark.parametrize("bands", [80, 128])
def test_windows_are_slices_of_the_whole_recordings_spectrogram(count, bands):
    # The peak comes last, and decides where the quiet start is cut off.
    samples = (NOISE[:count] * np.geomspace(1, 1e-4, count)[::-1]).astype(np.float32)
    expected = log_mel(np.pad(samples, (0, max(32_000 - count, 0))), bands)
    spectrogram = scanned(samples, chunk_length=2, feature_size=bands)
    assert spectrogram.samples == count
    for start in range(0, max(count // 160, 1), 130):
        part = expected[:, start : start + 200]
        padded = np.pad(part, [(0, 0), (0, 200 - part.shape[1])])
        assert_allclose(spectrogram.window(start), padded[None], rtol=0, atol=1e-4)


def test_a_window_of_silence_has_no_features():
    spectrogram = scanned(np.append(np.zeros(40_000), NOISE), chunk_length=2)
    assert spectrogram.window(0) is None
    assert_array_equal(spectrogram.window(200).shape, [1, 80, 200])


def test_memory_does_not_grow_with_the_length():
    def peak(minutes):
        audio = encoded(np.tile(NOISE, 3 * minutes))
        tracemalloc.start()
        spectrogram = scanned(audio, chunk_length=5)
        for start in range(0, 6000 * minutes, 500):
            spectrogram.window(start)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(5) < peak(1) + 1e6
