"""whisper-tiny against Transformers: in Python, by the command, and through the server."""

import json
import os
import pty
import re
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
from numpy.testing import assert_allclose

import plait as package
from plait._speech.audio import Recording
from plait._speech.features import FeatureExtractor, Spectrogram
from plait._text.files import TextFiles
from tests.runtime.python.speech.sounds import encoded, silent_flac
from tests.runtime.server.serving import Call
from tests.support import speech
from tests.support.server_process import ROOT, ServerProcess, cpu_seconds
from tests.support.speech import GERMAN, LONG, PROMPT

pytestmark = pytest.mark.slow
END_OF_TEXT = 50257


@pytest.fixture(scope="module")
def folder():
    return speech.whisper()


@pytest.fixture(scope="module")
def files(folder):
    return speech.recordings(folder)


@pytest.fixture(scope="module")
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture(scope="module")
def transcriber(folder):
    return package.Transcriber(folder)


def samples_of(file):
    return np.concatenate([*Recording(file, speech.RATE, None).blocks()])


def assert_heard(transcript, expected, kind):
    words = [token for each in transcript.segments for token in each.tokens if token < END_OF_TEXT]
    assert (transcript.text, words) == (expected[kind]["text"], expected[kind]["words"])
    assert (transcript.language, transcript.duration) == (
        expected["language"],
        expected["duration"],
    )
    if kind == "timed":
        times = np.minimum(expected[kind]["times"], expected["duration"])
        assert_allclose([[each.start, each.end] for each in transcript.segments], times)


def test_features_are_those_of_transformers(folder, files):
    extractor = FeatureExtractor(TextFiles(folder))
    for file in files:
        spectrogram = Spectrogram(extractor, Recording(file, speech.RATE, None))
        list(spectrogram.scan())
        whole = np.load(file.with_suffix(".npy"))
        for start in range(0, whole.shape[1], 3000):
            part = whole[:, start : start + 3000]
            assert_allclose(spectrogram.window(start)[0, :, : part.shape[1]], part, 0, 1e-4)


@pytest.mark.parametrize("decoder", ["decoder_model_merged", "decoder_with_past_model"])
@pytest.mark.parametrize("kind", ["plain", "timed"])
def test_greedy_output_is_that_of_transformers_alone_and_16_at_once(
    folder, files, expected, decoder, kind
):
    assert len(files) == 20
    assert expected[LONG]["duration"] > 60
    transcriber = package.Transcriber(folder / f"{decoder}.onnx")

    def hear(file):
        return transcriber.transcribe(file, timestamps=kind == "timed")

    alone = [hear(file) for file in files]
    for transcript, wanted in zip(alone, expected, strict=True):
        assert_heard(transcript, wanted, kind)
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(hear, files)) == alone


def test_prompts_translation_and_a_given_language(transcriber, files, expected):
    for number in GERMAN, LONG:
        prompted = transcriber.transcribe(files[number], prompt=PROMPT)
        assert_heard(prompted, expected[number], "prompted")
    german, wanted = files[GERMAN], expected[GERMAN]
    assert_heard(transcriber.transcribe(german, task="translate"), wanted, "translated")
    english = transcriber.transcribe(german, language="en")
    assert_heard(english, wanted | {"language": "en"}, "as_english")
    assert transcriber.transcribe(german, prompt="word " * 9000).language == "de"


def test_the_manuals_example_runs(folder, files, expected, capsys):
    (block,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/speech.md").read_text(), re.DOTALL)
    exec(block, {"MODEL": folder, "FILES": files[:2]})
    first, *rest = capsys.readouterr().out.splitlines()
    assert first == "0.00 to {0[times][0][1]:.2f}: {0[text]}".format(expected[0]["timed"])
    assert rest == [f"en {each['plain']['text']}" for each in expected[:2]]


def test_silence_has_no_text(transcriber, files, expected):
    assert transcriber.transcribe(np.zeros(16_000 * 70)) == package.Transcript("", None, 70, [])
    late = np.concatenate([np.zeros(16_000 * 60), samples_of(files[GERMAN]), np.zeros(16_000 * 60)])
    progress = []
    transcript = transcriber.transcribe(late, on_progress=lambda *both: progress.append(both))
    assert (transcript.language, transcript.text[:12]) == ("de", "Guten Morgen")
    assert 60 <= transcript.segments[0].start < transcript.segments[-1].end <= 66
    assert progress[0] == (30, transcript.duration)
    assert progress[-1] == (transcript.duration, transcript.duration)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "klingon"}, "language is 'klingon', but must be one of 'af'"),
        ({"task": "sing"}, "the task is 'sing'"),
        ({"temperature": float("nan")}, "temperature is nan"),
        ({"prompt": 3}, "prompt is 3"),
        ({"max_seconds": 1}, "00.wav' is longer than 1 seconds"),
    ],
)
def test_a_wrong_option_is_refused(transcriber, files, options, cause):
    with pytest.raises(package.Error, match=cause):
        transcriber.transcribe(files[0], **options)


@pytest.fixture
def transcribe(plait, folder):
    def run(*arguments, stderr=subprocess.PIPE, **options):
        command = [plait, "transcribe", folder, *arguments]
        env = os.environ | {"PLAIT_PYTHON": sys.executable}
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, env=env, **options)

    return run


def test_the_command_goes_on_after_a_bad_file(transcribe, folder, files, expected):
    done = transcribe(files[1], folder / "config.json", "absent.wav", files[GERMAN], text=True)
    assert done.stdout.splitlines() == [
        f"{files[number]}\t{expected[number]['plain']['text']}" for number in (1, GERMAN)
    ]
    first, second = done.stderr.splitlines()
    assert first.startswith(f"error: '{folder}/config.json' is not audio")
    assert second == "error: cannot read 'absent.wav': No such file or directory"
    assert done.returncode == 1


def test_the_command_reads_a_pipe_and_shows_progress_on_a_terminal(transcribe, files, expected):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    done = transcribe("-", "--format", "json", input=files[LONG].read_bytes(), stderr=terminal)
    assert json.loads(done.stdout)["text"] == expected[LONG]["timed"]["text"]
    assert re.search(rb" [1-9]\d%\|", os.read(screen, 4096))
    os.close(screen)
    os.close(terminal)


def test_the_command_writes_subtitles(transcribe, transcriber, files, tmp_path):
    wrong = transcribe(*files[:2], "--format", "srt")
    assert (wrong.returncode, b"need --output-dir" in wrong.stderr) == (2, True)
    clash = transcribe("a/x.wav", "b/x.mp3", "--output-dir", tmp_path)
    assert b"would both be written" in clash.stderr
    done = transcribe(*files[:2], "--format", "srt", "--output-dir", tmp_path / "out")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    for file in files[:2]:
        subtitles = (tmp_path / "out" / f"{file.stem}.srt").read_text()
        assert subtitles == transcriber.transcribe(file, timestamps=True).srt()


@pytest.fixture(scope="module")
def server(plait, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_PYTHON", sys.executable)
        with ServerProcess(f"whisper-1={folder}") as process:
            yield process


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=f"http://{server.http}/v1", api_key="-", max_retries=0) as made:
        yield made


def test_openais_client_gets_each_format(client, transcriber, files, expected):
    def create(number, **options):
        return client.audio.transcriptions.create(model="whisper-1", file=files[number], **options)

    timed = transcriber.transcribe(files[LONG])
    assert create(1).text == expected[1]["plain"]["text"]
    assert create(GERMAN, response_format="text") == expected[GERMAN]["plain"]["text"] + "\n"
    assert create(LONG, response_format="srt") == timed.srt()
    assert create(LONG, response_format="vtt") == timed.vtt()
    options = {"timestamp_granularities": ["segment"], "temperature": 0.0, "language": "en"}
    verbose = create(LONG, response_format="verbose_json", **options)
    assert_heard(verbose, expected[LONG], "timed")
    *deltas, done = create(LONG, stream=True)
    assert "".join(event.delta for event in deltas) == done.text == timed.text
    assert create(LONG, prompt=PROMPT).text == expected[LONG]["prompted"]["text"]
    translated = client.audio.translations.create(model="whisper-1", file=files[GERMAN])
    assert translated.text == expected[GERMAN]["translated"]["text"]
    raw = client.audio.transcriptions.with_raw_response.create(
        model="whisper-1", file=encoded(np.zeros(999)), response_format="srt"
    )
    assert (raw.text, raw.headers["content-type"]) == ("", "text/plain; charset=utf-8")
    raw = client.audio.transcriptions.with_raw_response.create(
        model="whisper-1", file=encoded(np.zeros(999)), stream=True
    )
    assert raw.headers["content-type"].startswith("text/event-stream")
    assert [*raw.parse()][-1].text == ""


@pytest.mark.parametrize(
    ("container", "codec"),
    [("flac", "flac"), ("mp3", "mp3"), ("ogg", "libopus"), ("webm", "libopus"), ("ipod", "aac")],
)
def test_the_server_takes_compressed_audio(client, files, container, codec):
    file = encoded([samples_of(files[7])] * 2, speech.RATE, container, codec)
    heard = client.audio.transcriptions.create(model="whisper-1", file=('a;b"ü.x', file)).text
    assert heard.startswith("Please remember to close the window")


def test_a_file_may_be_larger_than_a_body_of_json(client):
    file = encoded(np.zeros(16_000 * 600))
    assert len(file) > 16 << 20
    assert client.audio.transcriptions.create(model="whisper-1", file=file).usage.seconds == 600


def test_bad_calls_fail_alone(server, client, files, expected):
    bad = [
        ({"file": b"Dear reader"}, "file", "invalid_audio", "the file is not audio"),
        ({"file": b""}, "file", "invalid_audio", "the file is empty"),
        ({"file": encoded([np.nan] * 999, codec="pcm_f32le")}, "file", "invalid_audio", "NaN"),
        ({"file": silent_flac(4.1)}, "file", "audio_too_long", "longer than 14400 seconds"),
        ({"language": "xx"}, "language", "invalid", "language is 'xx'"),
        ({"temperature": "hot"}, "temperature", "invalid", "temperature is 'hot'"),
        ({"response_format": "xml"}, "response_format", "invalid", "'xml'"),
        ({"timestamp_granularities": ["word"]}, "timestamp_granularities", "unsupported", "words"),
        ({"include": ["logprobs"]}, "include", "unsupported", "'include'"),
        ({"model": "other"}, "model", "not_found", "other"),
    ]

    def create(options):
        return client.audio.transcriptions.create(
            **{"model": "whisper-1", "file": files[0], **options}
        )

    with ThreadPoolExecutor(1) as pool:
        good = pool.submit(create, {"file": files[LONG]})
        for options, field, code, cause in bad:
            with pytest.raises(openai.APIStatusError, match=cause) as caught:
                create(options)
            assert (caught.value.param, caught.value.code) == (field, code)
        assert good.result().text == expected[LONG]["timed"]["text"]
    status, reply = Call(server, "/v1/audio/transcriptions", {"model": "whisper-1"}).result()
    assert status == 400
    assert "must be multipart/form-data" in reply["error"]["message"]
    with pytest.raises(openai.BadRequestError, match="is for transcription"):
        client.completions.create(model="whisper-1", prompt="a")


def test_a_timeout_stops_the_work(server, client, files):
    file = encoded(np.tile(samples_of(files[LONG]), 15))
    with pytest.raises(openai.APIStatusError) as caught:
        client.audio.transcriptions.create(model="whisper-1", file=file, extra_body={"timeout": 1})
    assert caught.value.status_code == 504
    listings = Path(f"/proc/{server.pid}/task").glob("*/children")
    (process,) = [int(pid) for file in listings for pid in file.read_text().split()]
    time.sleep(2)
    before = cpu_seconds(process)
    time.sleep(1)
    assert cpu_seconds(process) - before < 0.1
