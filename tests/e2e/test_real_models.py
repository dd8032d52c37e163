"""Real models against ONNX Runtime."""

import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

from bench.drivers.plait_runner import PlaitRunner
from tests.support import models
from tests.support.accuracy import Oracle, cosine, relative_error
from tests.support.samples import pictures

TOLERANCE = 1e-4
DEVICES = ["cpu", "reference"]

SENTENCES = [
    "The ferry leaves at dawn, unless the fog is too thick.",
    "If the mist lifts, the boat departs early in the morning.",
    "Knead the dough for ten minutes and let it rest overnight.",
    "Why?",
    "Zoë paid €12.50 for a café crème in Zürich (tip included)!",
    "",
    "A compiler that sees the whole graph can decide, long before the first request arrives, where "
    "each value will live, which loops can be joined, and how the weights should be laid out; what "
    "it cannot know is how long the next sentence will be, so it has to leave that question open "
    "without paying for the freedom every time somebody asks.",
]


def tokenise(sentences):
    tokenizer = Tokenizer.from_file(str(models.minilm("tokenizer.json")))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(512)
    encodings = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([each.ids for each in encodings], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encodings], np.int64),
    }


def assert_matches_onnx_runtime(model, requests, results):
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    for request, result in zip(requests, results, strict=True):
        expected = dict(zip(names, session.run(None, request), strict=True))
        assert relative_error(result, expected) <= TOLERANCE, [a.shape for a in request.values()]


def assert_one_compilation_serves(model, requests, device, hint):
    with PlaitRunner(model, requests, hint, 2, len(requests), device=device) as runner:
        assert_matches_onnx_runtime(model, requests, runner.outputs())


@pytest.mark.parametrize("device", DEVICES)
def test_minilm_runs_from_the_hub(cli, device):
    inputs = tokenise(SENTENCES[:3])
    outputs = cli.infer(f"hf:{models.MINILM_REPOSITORY}", inputs, "-d", device)
    assert_matches_onnx_runtime(models.minilm(), [inputs], [outputs])

    sums = (outputs["last_hidden_state"] * inputs["attention_mask"][..., None]).sum(axis=1)
    ferry, boat, dough = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    assert ferry @ boat > ferry @ dough


@pytest.mark.parametrize(
    ("device", "hint"), [("cpu", "latency"), ("cpu", "throughput"), ("reference", "throughput")]
)
def test_one_minilm_serves_every_batch_and_length(device, hint):
    batches = [[sentence] for sentence in SENTENCES] + [SENTENCES[2:4], SENTENCES[:5]]
    if device == "cpu":
        batches += [SENTENCES, [" ".join(SENTENCES * 5)]]
    assert_one_compilation_serves(models.minilm(), [*map(tokenise, batches)], device, hint)


@pytest.mark.parametrize("precision", ["bf16", "f16"])
def test_minilm_in_a_lower_precision_is_close_to_f32(cli, precision):
    model, inputs = models.minilm(), tokenise(SENTENCES)
    exact = cli.infer(model, inputs, "-d", "cpu")
    rounded = cli.infer(model, inputs, "-d", "cpu", "--precision", precision)
    assert cosine(rounded, exact) >= 0.999
    assert relative_error(rounded, exact) > TOLERANCE


def test_minilm_accepts_generated_inputs(cli):
    arguments = ["--hint", "throughput", "--shape", "input_ids=1..2x4..64", "--time", 0.2, "--json"]
    report = json.loads(cli("bench", f"hf:{models.MINILM_REPOSITORY}", *arguments).stdout)
    assert "attention_mask=1..2x4..64" in report["shapes"]
    assert report["requests"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_resnet50_runs_from_the_command_line(cli, device):
    model, inputs = models.RESNET50.path(), pictures(1)
    assert_matches_onnx_runtime(model, [inputs], [cli.infer(model, inputs, "-d", device)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "hint", "batches"),
    [
        ("cpu", "latency", [1, 5, 2, 1]),
        ("cpu", "throughput", [1, 5, 2, 1, 1, 3]),
        ("reference", "throughput", [2, 1]),
    ],
)
def test_one_resnet50_serves_every_batch(device, hint, batches):
    assert_one_compilation_serves(models.RESNET50.path(), [*map(pictures, batches)], device, hint)


def assert_one_compilation_matches(model):
    requests = model.requests()
    with PlaitRunner(model.path(), requests, "latency", 2, 1) as runner:
        outputs = runner.outputs()
    oracle = Oracle(model, requests)
    verdicts = {size: oracle.judge(outputs, slice(i, i + 1)) for i, size in enumerate(model.sizes)}
    report = "".join(f"\n{model.path().name} at {size}: {each}" for size, each in verdicts.items())
    print(report)
    assert all(verdicts.values()), report


QUICK = ("distilgpt2", "minilm-fp16", "minilm-int8", "resnet18")


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
        for name in models.MODELS
    ],
)
def test_one_compilation_matches_at_three_shapes(name):
    assert_one_compilation_matches(models.MODELS[name])


def test_piper_speaks_single_words():
    """Over a sentence, rounding alone exceeds the tolerance, and judging that takes an f64 run."""
    assert_one_compilation_matches(replace(models.MODELS["piper"], sizes=((1, 9), (1, 3), (2, 7))))


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
        for name in ("resnet18", "distilgpt2-dynamo", "piper", "whisper-decoder", *QUICK)
    ],
)
def test_a_cached_model_gives_the_same_bits(cli, name):
    path, inputs = models.MODELS[name].path(), models.MODELS[name].requests()[1]
    entry = cli("compile", path, "--cache-dir", "cache").stdout.strip()
    assert f"From the cache: {entry}" in cli("inspect", path, "--cache-dir", "cache").stdout
    expected = cli.infer(path, inputs)
    np.testing.assert_equal(cli.infer(path, inputs, "--cache-dir", "cache"), expected)
    (cli.folder / entry).unlink()
