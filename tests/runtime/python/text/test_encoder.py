"""Reranking and classification in a program and on the command line."""

import json
import os
import pty
import random
import subprocess
import sys
import termios

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tokenizers import processors

import plait as package
from plait._text.encoder_inputs import Cutting, EncoderInputs
from plait._text.files import TextFiles
from tests.runtime.python.text import table
from tests.support.server_process import save_model

TOP = np.exp(5) / (np.exp(5) + 3)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("style", [processors.BertProcessing, processors.RobertaProcessing])
def test_texts_and_pairs_are_cut_as_the_tokenizers_library_cuts_them(tmp_path, side, style):
    library = table.make_tokenizer()
    library.post_processor = style(("[SEP]", 2), ("[CLS]", 1))
    files = TextFiles(table.save(tmp_path, tokenizer=library))
    draw = random.Random(0)
    for most in 8, 9, 12:
        inputs, cutting = EncoderInputs(files, most, False), Cutting(side=side)
        library.enable_truncation(most, direction=side)
        for _ in range(300):
            count = draw.randint(1, 2)
            texts = [" ".join(draw.choices("abcd", k=draw.randint(0, 14))) for _ in range(count)]
            found = inputs.join("it", [inputs.piece("it", t, cutting) for t in texts], cutting)
            expected = library.encode(*texts)
            assert (found.ids, found.type_ids) == (expected.ids, expected.type_ids), texts
            assert found.truncated == bool(expected.overflowing)


@pytest.mark.parametrize(
    ("config", "function"),
    [
        ({}, sigmoid),
        ({"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}, float),
    ],
)
def test_a_reranker_scores_pairs_through_its_own_activation(tmp_path, config, function):
    encoder = package.Encoder(table.save_reranker(tmp_path, **config))
    texts = ["b", "", "c d", "d " * 10**6]
    expected = [function(table.logits("a", text)[0]) for text in [*texts[:3], "d " * 8]]
    ranks = encoder.rerank("a", texts)
    assert encoder.task == "reranking"
    assert [rank["index"] for rank in ranks] == np.argsort(expected)[::-1].tolist()
    assert_allclose([rank["score"] for rank in ranks], sorted(expected)[::-1], rtol=1e-4)
    assert [rank["index"] for rank in ranks if rank["truncated"]] == [3]
    assert encoder.rerank("a", iter(texts), top_n=1) == ranks[:1]
    with pytest.raises(package.Error, match="the query with text 0 has 13 tokens"):
        encoder.rerank("a", ["b " * 9], truncate=False)


@pytest.mark.parametrize(
    ("problem", "function"),
    [
        (None, lambda x: np.exp(x) / np.exp(x).sum()),
        ("multi_label_classification", sigmoid),
        ("regression", lambda x: x),
    ],
)
def test_a_classifier_follows_its_problem_type(tmp_path, problem, function):
    encoder = package.Encoder(table.save_classifier(tmp_path, problem_type=problem))
    found = encoder.classify(["a b", ("a", "b")])
    for labels, logits in zip(found, [table.logits("a b"), table.logits("a", "b")], strict=True):
        expected = dict(zip(["no", "maybe", "yes"], function(logits[:3]), strict=True))
        assert [each["label"] for each in labels] == sorted(expected, key=expected.get)[::-1]
        assert {each["label"]: each["score"] for each in labels} == pytest.approx(expected, 1e-5)
    assert encoder.classify("a b") == found[0]


def test_scores_that_a_sigmoid_makes_equal_keep_their_order(tmp_path):
    table.save_reranker(tmp_path)
    weights = np.arange(len(table.TABLE), dtype=np.float32)[:, None] * 9
    save_model(tmp_path / "model.onnx", table.SEQUENCES, table=weights)
    ranks = package.Encoder(tmp_path).rerank("a", ["b", "d", "c"])
    assert [(rank["index"], rank["score"]) for rank in ranks] == [(1, 1), (2, 1), (0, 1)]


def test_entities_have_offsets_in_characters(tmp_path):
    encoder = package.Encoder(table.save_tagger(tmp_path))
    text = "😀 a  b a d c"
    found = encoder.classify(text)
    assert [(e["entity_group"], text[e["start"] : e["end"]]) for e in found] == [
        ("X", "a  b"),
        ("X", "a"),
        ("Y", "c"),
    ]
    assert [each["score"] for each in found] == pytest.approx([TOP] * 3)
    assert [each["truncated"] for each in encoder.classify("c " + "d " * 20)] == [True]
    tokens = encoder.classify(text, aggregation="none")
    assert [(e["entity"], e["index"]) for e in tokens[:2]] == [("B-X", 2), ("I-X", 3)]


def test_bad_calls_name_their_cause(tmp_path):
    embedder = package.Encoder(table.save(tmp_path / "embedder"))
    classifier = package.Encoder(table.save_classifier(tmp_path / "classifier"))
    for call, cause in [
        (lambda: embedder.rerank("a", ["b"]), "is for embedding, and cannot rerank"),
        (lambda: classifier.rerank("a", ["b"]), "is for classification, and cannot rerank"),
        (lambda: classifier.embed("a"), "cannot embed"),
        (lambda: embedder.embed(["a", "\ud800"]), "text 1 is not valid Unicode"),
        (lambda: embedder.embed(["a", None]), "text 1 is None"),
        (lambda: embedder.embed(b"a"), "texts is b'a'"),
        (lambda: embedder.embed(" " * 10**7), "text 0 has 10000000 characters"),
        (lambda: classifier.classify([["a"] * 3]), "a text or a pair"),
    ]:
        with pytest.raises(package.Error, match=cause):
            call()
    assert_allclose(embedder.embed(["a"] * 1000), [table.rows("a").mean(0)] * 1000, rtol=1e-6)


@pytest.fixture
def command(plait, monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)

    def run(*words, given=b""):
        done = subprocess.run([plait, *words], input=given, capture_output=True, timeout=60)
        assert (done.returncode != 0) == bool(done.stderr), done.stderr
        return list(map(json.loads, done.stdout.splitlines())), done.stderr.decode()

    return run


@pytest.mark.parametrize("content", [b"a b\nc\n", b"\xef\xbb\xbfa b \r\n\r\n  \r\nc", b"a b\rc\r"])
def test_a_text_file_gives_the_same_however_it_was_saved(command, tmp_path, content):
    (file := tmp_path / "texts.txt").write_bytes(content)
    lines, _ = command("embed", table.save(tmp_path), file)
    assert [(line["text"], line["truncated"]) for line in lines] == [("a b", False), ("c", False)]
    expected = [table.rows(text).mean(0) for text in ("a b", "c")]
    assert_allclose([line["embedding"] for line in lines], expected, rtol=1e-6)


def test_json_lines_keep_their_other_fields(command, tmp_path):
    records = [{"id": index, "body": text} for index, text in enumerate("abcd")]
    given = "\n".join(map(json.dumps, records)).encode()
    options = "--query", "a", "--field", "body", "--top-n", "2"
    lines, _ = command("rerank", table.save_reranker(tmp_path / "r"), *options, given=given)
    best = sorted(records, key=lambda record: -table.logits("a", record["body"])[0])[:2]
    assert [{"id": line["id"], "body": line["body"]} for line in lines] == best
    (file := tmp_path / "texts.jsonl").write_text('{"text": "d c"}\n')
    (line,), _ = command("classify", table.save_tagger(tmp_path / "t"), file)
    assert [(each["word"], each["start"]) for each in line["entities"]] == [("c", 2)]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'"\xe9"', "line 3 is not UTF-8"),
        ('"a"'.encode("utf-16-le"), "line 3 has a null character"),
        (b"{", "line 3 is not JSON"),
        (b'{"body": "a"}', "line 3 has no field 'text'"),
        (b'{"text": 1}', "line 3 is 1"),
        (b'"\\ud800"', "line 3 is not valid Unicode"),
    ],
)
def test_a_bad_line_is_named_after_the_results_before_it(command, tmp_path, bad, cause):
    lines, error = command("embed", table.save(tmp_path), "--field", "text", given=b'"a"\n\n' + bad)
    assert [line["text"] for line in lines] == ["a"]
    assert cause in error


def test_a_terminal_shows_the_progress(plait, command, tmp_path):
    (file := tmp_path / "texts.txt").write_text("a\n" * 50)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.check_output([plait, "embed", table.save(tmp_path), file], stderr=terminal)
    assert b"100%" in os.read(screen, 10**5)
    for descriptor in screen, terminal:
        os.close(descriptor)
