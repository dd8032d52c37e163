"""Models from the hub, against sentence-transformers and Transformers' pipelines on PyTorch."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

import plait as package
from tests.runtime.server.serving import Call
from tests.support import models
from tests.support.encoders import AGGREGATIONS, QUERY, TEXTS, encoder
from tests.support.server_process import ServerProcess

pytestmark = pytest.mark.slow
TOLERANCE = 1e-4


@pytest.fixture
def load(plait, monkeypatch):
    """The model in this process, a way to call a server of it, and the libraries' results."""
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)
    with contextlib.ExitStack() as stack:

        def start(name):
            folder = encoder(name)
            server = stack.enter_context(ServerProcess(folder))
            return (
                package.Encoder(folder),
                lambda route, **body: Call(server, route, body).result()[1],
                json.loads((folder / "expected.json").read_text()),
            )

        yield start


def assert_same_lists(found, expected):
    expected[-1] = [each | {"truncated": True} for each in expected[-1]]
    assert found == [[pytest.approx(each, abs=TOLERANCE) for each in items] for items in expected]


@pytest.mark.parametrize("name", ["minilm", "mpnet", "e5"])
def test_embeddings(load, name):
    model, post, expected = load(name)
    served = [each["embedding"] for each in post("/v1/embeddings", input=TEXTS)["data"]]
    for found in model.embed(TEXTS), served, post("/embed", inputs=TEXTS):
        assert_allclose(found, expected, rtol=0, atol=TOLERANCE)


def test_reranking(load):
    model, post, expected = load("ms-marco")
    for rerank in model.rerank, lambda q, t: post("/rerank", query=q, texts=t, raw_scores=True):
        ranks = [sorted(rerank(q, TEXTS), key=lambda r: r["index"]) for q in (QUERY, TEXTS[-1])]
        scores = [rank["score"] for each in ranks for rank in each]
        assert_allclose(scores, expected, rtol=0, atol=TOLERANCE)
        assert [rank["truncated"] for rank in ranks[0]] == [text is TEXTS[-1] for text in TEXTS]


def test_classification(load):
    model, post, expected = load("sst-2")
    assert_same_lists(model.classify(TEXTS), expected)
    assert_same_lists(post("/predict", inputs=[[text] for text in TEXTS]), expected)


def test_token_classification(load):
    model, post, expected = load("ner")
    for how in AGGREGATIONS:
        assert_same_lists(model.classify(TEXTS, aggregation=how), expected[how])
    assert_same_lists(post("/predict", inputs=TEXTS), expected["simple"])


def test_the_langchain_example_embeds_reranks_and_chats(plait, monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)
    served = {"embedder": encoder("minilm"), "reranker": encoder("ms-marco")}
    served["chat"] = models.language_model("smollm2")
    with ServerProcess(*(f"{name}={folder}" for name, folder in served.items())) as server:
        example = models.ROOT / "docs/examples/search.py"
        command = [models.ROOT / "tools/python-in", "clients", example, f"http://{server.http}"]
        quiet = os.environ | {"LANGSMITH_TRACING": "false"}
        source, answer = subprocess.check_output(command, env=quiet, text=True).split("\n", 1)
    assert "Jacquard" in source
    assert "Jacquard" in answer
