"""The routes of encoders, through Cohere's client, Hugging Face's, and plain HTTP."""

import json
import sys

import cohere
import numpy as np
import pytest
from huggingface_hub import InferenceClient
from numpy.testing import assert_allclose

from tests.runtime.python.text import table
from tests.runtime.python.text.test_embeddings import GENERAL, PROMPT, unit
from tests.runtime.python.text.test_encoder import sigmoid
from tests.runtime.server.serving import Call
from tests.support.server_process import ServerProcess

TEXTS = ["b", "c d", "d " * 20]
LOGITS = np.array([table.logits("a", text)[0] for text in ("b", "c d", "d " * 8)])
ORDER = np.argsort(-LOGITS).tolist()


@pytest.fixture(scope="module", params=[0, 2], ids=["in-process", "workers"])
def server(request, plait, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    files = {GENERAL: {"prompts": PROMPT["prompts"]}, "config.json": {"max_position_embeddings": 6}}
    table.save(folder / "embedder", files)
    table.save_reranker(folder / "reranker/1")
    table.save_classifier(folder / "classifier")
    table.save_tagger(folder / "tagger")
    table.save(folder / "odd", {"modules.json": table.modules("Transformer", "Pooling", "CNN")})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_PYTHON", sys.executable)
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        with ServerProcess(folder, "--workers", request.param) as process:
            yield process


def post(server, route, **body):
    status, reply = Call(server, route, body).result()
    assert status == 200, reply
    return reply


def test_each_model_says_its_task(server):
    tasks = {
        "classifier": "classification",
        "embedder": "embedding",
        "odd": None,
        "reranker": "reranking",
        "tagger": "token-classification",
    }
    for route, key in ("/v1/models", "data"), ("/info", "models"):
        assert {each["id"]: each["task"] for each in Call(server, route).result()[1][key]} == tasks
    info = Call(server, "/info?model=classifier").result()[1]
    assert info["model_type"]["classifier"]["label2id"] == {"no": 0, "maybe": 1, "yes": 2}
    assert (info["max_input_length"], info["served_model_name"]) == (12, "classifier")
    assert Call(server, "/health").result()[0] == 200


def test_a_module_that_is_not_applied_switches_off_only_that_models_text(server):
    status, reply = Call(server, "/embed", {"model": "odd", "inputs": "a"}).result()
    assert status == 422
    assert "modules.json has a CNN" in reply["error"]
    ids = {"name": "input_ids", "shape": [1, 1], "datatype": "INT64", "data": [3]}
    assert_allclose(Call(server, "/v2/models/odd/infer", {"inputs": [ids]}).data(), table.TABLE[3])


def test_embed_has_the_fields_of_text_embeddings_inference(server):
    def check(texts, **body):
        expected = [table.rows(text).mean(0)[: body.get("dimensions")] for text in texts]
        expected = expected if body.get("normalize") is False else list(map(unit, expected))
        assert_allclose(post(server, "/embed", **body), expected, atol=1e-6)

    check(["a"], inputs="a")
    check(["", "b"] * 100, inputs=["", "b"] * 100, normalize=False)
    check(["query d a"], inputs="a", prompt_name="q", dimensions=2)
    check(["a b c d"], inputs="a b c d a" + " b" * 5_000_000)
    check(["b c d a"], inputs="a b c d a", truncation_direction="Left")
    check(["a"], inputs=[1, 3, 2])


def test_rerank_and_predict_and_tokenize(server):
    ranks = post(server, "/rerank", query="a", texts=TEXTS, raw_scores=True, return_text=True)
    assert [(r["index"], r["text"], r["truncated"]) for r in ranks] == [
        (index, TEXTS[index], index == 2) for index in ORDER
    ]
    assert_allclose([rank["score"] for rank in ranks], LOGITS[ORDER], rtol=1e-5)

    def top(inputs):
        return post(server, "/predict", model="classifier", inputs=inputs, raw_scores=True)

    assert top("a")[0]["score"] == pytest.approx(table.logits("a")[:3].max(), 1e-5)
    assert top(["a", "b"])[0]["score"] == pytest.approx(table.logits("a", "b")[:3].max(), 1e-5)
    assert top([["a"], ["a", "b"]]) == [top("a"), top(["a", "b"])]

    (tokens,) = post(server, "/tokenize", model="tagger", inputs="é a")
    assert [tuple(token.values()) for token in tokens] == [
        (1, "[CLS]", True, None, None),
        (0, "é", False, 0, 2),
        (3, "a", False, 3, 4),
        (2, "[SEP]", True, None, None),
    ]


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_coheres_clients_rerank(server, kind):
    client = kind(api_key="none", base_url=f"http://{server.http}")
    results = client.rerank(model="reranker", query="a", documents=TEXTS, top_n=2).results
    assert [result.index for result in results] == ORDER[:2]
    assert_allclose([r.relevance_score for r in results], sigmoid(LOGITS[ORDER[:2]]), rtol=1e-4)
    with pytest.raises(cohere.NotFoundError):
        client.rerank(model="rerank-v3.5", query="a", documents=TEXTS)


def test_documents_may_be_objects_and_may_be_cut_and_returned(server):
    body = {"query": "a", "documents": [{"text": "b c"}], "max_tokens_per_doc": 1}
    (result,) = post(server, "/v1/rerank", **body, return_documents=True)["results"]
    assert result["relevance_score"] == pytest.approx(sigmoid(LOGITS[0]), 1e-5)
    assert (result["document"], result["truncated"]) == ({"text": "b c"}, True)


def test_hugging_faces_client(server):
    def client(route):
        return InferenceClient(f"http://{server.http}{route}", token="none")

    vector = client("/embed").feature_extraction("a", normalize=False, truncate=True)
    assert_allclose(vector, [table.rows("a").mean(0)], atol=1e-6)
    labels = client("/predict?model=classifier").text_classification("a")
    assert [each.label for each in labels] == [
        ["no", "maybe", "yes"][index] for index in np.argsort(-table.logits("a")[:3])
    ]
    (entity,) = client("?model=tagger").token_classification("d a b", aggregation_strategy="first")
    assert (entity.entity_group, entity.start, entity.end) == ("X", 2, 5)


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("/embed", {"inputs": []}, 400, "inputs is an empty list"),
        ("/embed", {"inputs": ["a"] * 2049}, 413, "inputs has 2049 items"),
        ("/embed", {"inputs": ["a", "a " * 5], "truncate": False}, 422, "inputs 1 has 7 tokens"),
        ("/embed", {"inputs": "a" * 10**7, "truncate": False}, 422, "10000000 characters"),
        ("/embed", {"inputs": ["a", "\ud800"]}, 422, "at inputs[1]"),
        ("/embed", b'{"inputs": ["a", "b", "\xe9"]}', 422, "at inputs[2]"),
        ("/embed", {"inputs": "a", "prompt_name": "x"}, 422, "prompt_name is 'x'"),
        ("/embed", {"inputs": "a", "model": "tagger"}, 422, "is for token-classification"),
        ("/embed", {"inputs": "a", "model": "absent"}, 404, "no model 'absent'"),
        ("/embed", {"inputs": [1, 99, 2]}, 422, "out of range"),
        ("/embed", {"inputs": "a", "timeout": 0}, 422, "'timeout' must be"),
        ("/predict", {"inputs": "a"}, 422, "name one of [classifier, tagger]"),
        ("/predict", {"inputs": ["a"] * 3, "model": "classifier"}, 422, "write a batch as"),
        ("/rerank", {"query": "a", "texts": ["b", 1]}, 422, "texts 1 is 1"),
        ("/rerank", {"texts": ["b"]}, 422, "no 'query'"),
        ("/tokenize", {"inputs": "a" * 10**7, "model": "tagger"}, 422, "may have at most"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_errors_have_that_servers_form_and_name_the_input(server, route, body, status, cause):
    found, reply = Call(server, route, body).result()
    assert (found, list(reply)) == (status, ["error", "error_type"]), reply
    assert cause in reply["error"]


def test_a_body_may_start_with_a_byte_order_mark(server):
    body = json.dumps({"inputs": "a"}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    assert Call(server, "/embed", body).result() == (200, post(server, "/embed", inputs="a"))
