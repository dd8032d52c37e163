"""OpenAI's routes of `plait serve`, through the unmodified client."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import openai
import pytest
from tokenizers import Tokenizer

from plait.server import Server
from tests.runtime.python.text import processors, tiny
from tests.runtime.python.text.test_detokenizer import llama_tokenizer
from tests.runtime.server.serving import Call, connect, wait_until
from tests.support import models
from tests.support.server_process import PATIENCE, ServerProcess, save_model

HELLO = [{"role": "user", "content": "Hello"}]
PROCESSORS = [f"--logits-processor=processors:{name}" for name in processors.ALL]
TOKEN = {"Authorization": "Bearer secret"}


@pytest.fixture(scope="module", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(Path(__file__).parent))
        yield


@pytest.fixture(scope="module")
def server(plait, environment, tiny_folder, tmp_path_factory):
    token = tmp_path_factory.mktemp("token") / "token"
    token.write_text("secret")
    minilm = f"minilm=hf:{models.MINILM_REPOSITORY}"
    with ServerProcess(tiny_folder, minilm, "--token-file", token, *PROCESSORS) as process:
        yield process


def client_of(address, key="secret"):
    url = f"http://{address}/v1"
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=PATIENCE)


@pytest.fixture(scope="module")
def client(server):
    return client_of(server.http)


def chat(client, steps=None, **options):
    extra = {"logits_processors": steps}
    return client.chat.completions.create(model="tiny", messages=HELLO, extra_body=extra, **options)


def text_of(stream):
    return "".join(chunk.choices[0].delta.content for chunk in stream)


def test_models_are_listed_and_an_encoder_keeps_its_other_routes(server, client):
    assert [(model.id, model.task) for model in client.models.list()] == [
        ("minilm", "embedding"),
        ("tiny", "generation"),
    ]
    assert client.models.retrieve("tiny").object == "model"
    assert Call(server, "/v2/models/minilm/ready", headers=TOKEN).result()[0] == 200


def test_a_chat_streams_what_the_model_says_after_the_template(client):
    prompt = "<start>user:Hello<end><start>assistant:"
    tokens = tiny.greedy(prompt, 16)
    options = {"temperature": 0, "max_completion_tokens": 16}
    *chunks, last = chat(client, stream=True, stream_options={"include_usage": True}, **options)
    whole = chat(client, **options)
    assert text_of(chunks) == whole.choices[0].message.content == tiny.TOKENIZER.decode(tokens)
    assert chunks[0].choices[0].delta.role == "assistant"
    reasons = [chunk.choices[0].finish_reason for chunk in chunks]
    assert reasons == [None] * (len(chunks) - 1) + ["length"]
    assert last.usage == whole.usage
    assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (
        len(tiny.encode(prompt)),
        16,
    )


def test_simultaneous_requests_each_get_their_own_parameters(client, tmp_path):
    gate = {"folder": str(tmp_path), "after": 1}
    texts = ["one 😀", "two 東京"]
    streams = [chat(client, {"Say": {"text": t}, "Gate": gate}, stream=True) for t in texts]
    # Both have sent a token, and neither can finish yet.
    (tmp_path / "open").touch()
    assert list(map(text_of, streams)) == texts


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions_take_several_prompts_and_give_log_probabilities(client):
    reply = client.completions.create(model="tiny", prompt=["a", tiny.encode("the")], temperature=0)
    expected = [tiny.TOKENIZER.decode(tiny.greedy(prompt, 16)) for prompt in ("a", "the")]
    assert [choice.text for choice in reply.choices] == expected

    bias = {str(tiny.encode(" the")[0]): 100}
    options = {"max_tokens": 2, "logit_bias": bias, "logprobs": 1}
    scores = client.completions.create(model="tiny", prompt="a", **options).choices[0].logprobs
    first = tiny.log_probabilities(tiny.encode("a"))
    assert (scores.tokens, scores.text_offset) == ([" the", " the"], [0, 4])
    assert scores.token_logprobs[0] == pytest.approx(first[tiny.encode(" the")[0]], abs=1e-4)
    assert list(scores.top_logprobs[0].values()) == pytest.approx([first.max()], abs=1e-4)

    reply = chat(client, max_tokens=1, logit_bias=bias, logprobs=True, top_logprobs=2)
    (entry,) = reply.choices[0].logprobs.content
    assert (entry.token, bytes(entry.bytes), len(entry.top_logprobs)) == (" the", b" the", 2)


def test_seeded_choices_differ_from_each_other_and_repeat(client):
    first, again = ([c.message.content for c in chat(client, n=3, seed=5.0).choices] for _ in "12")
    assert first == again
    assert len(set(first)) == 3


def test_embeddings_are_the_normalised_mean(client):
    texts = ["A weaver passes the shuttle.", "Hello " * 200]
    tokenizer = Tokenizer.from_file(str(models.minilm("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    peer = onnxruntime.InferenceSession(models.minilm())
    packed = client.embeddings.create(model="minilm", input=texts)
    plain = client.embeddings.create(model="minilm", input=texts, encoding_format="float")
    assert plain == packed
    for text, found in zip(texts, packed.data, strict=True):
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = peer.run(None, inputs)[0][0].mean(0)
        np.testing.assert_allclose(found.embedding, mean / np.linalg.norm(mean), atol=1e-5)
    assert packed.usage.prompt_tokens == sum(len(tokenizer.encode(text)) for text in texts)


def test_a_folder_names_its_pooling_and_python_can_be_the_server(tmp_path):
    graph = "(int64[b, n] input_ids) => (float[b, n, 16] last_hidden_state)"
    table = tiny.WEIGHTS["embeddings"]
    save_model(
        tmp_path / "model.onnx", graph + "{ last_hidden_state = Gather(t, input_ids) }", t=table
    )
    tiny.TOKENIZER.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "modules.json").write_text('[{"type": "models.Pooling", "path": "p"}]')
    (tmp_path / "p").mkdir()
    modes = {"pooling_mode_max_tokens": True, "pooling_mode_cls_token": True}
    (tmp_path / "p/config.json").write_text(json.dumps(modes))
    with Server(f"table={tmp_path}", http_port=0, grpc_port=0) as server:
        create = client_of(f"127.0.0.1:{server.http_port}").embeddings.create
        found = create(model="table", input=[3, 4, 5], dimensions=20).data[0].embedding
    assert found == [*table[3], *table[3:6].max(0)[:4]]


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_sentencepiece_reply_starts_without_a_space_and_a_continuation_with_one(tmp_path):
    tokenizer = llama_tokenizer()
    tokenizer.save(str(tiny.save(tmp_path) / "tokenizer.json"))
    options = {"model": "tiny", "max_tokens": 2, "n": 2}
    options["logit_bias"] = {str(tokenizer.token_to_id("▁t")): 100}
    with Server(f"tiny={tmp_path}", http_port=0, grpc_port=0) as server:
        client = client_of(f"127.0.0.1:{server.http_port}")
        whole = client.chat.completions.create(messages=HELLO, **options)
        chunks = list(client.chat.completions.create(messages=HELLO, stream=True, **options))
        continued = client.completions.create(prompt="the", **options)
    assert [choice.message.content for choice in whole.choices] == ["t t"] * 2
    for index in 0, 1:
        assert text_of(chunk for chunk in chunks if chunk.choices[0].index == index) == "t t"
    assert [choice.text for choice in continued.choices] == [" t t"] * 2


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("completions", "{", 400, "not valid JSON"),
        ("completions", "[" * 10**5, 400, "nested over"),
        ("completions", " " * (17 << 20), 413, "the body has over"),
        ("completions", None, 405, "takes POST"),
        ("nothing", {}, 404, "no route"),
        ("completions", {"model": "gpt"}, 404, "no model 'gpt'"),
        ("completions", {"model": "minilm"}, 400, "is for embedding"),
        ("completions", {}, 400, "no 'prompt'"),
        ("completions", {"prompt": "x" * 300}, 400, "past the context length of 200"),
        ("completions", {"prompt": [{"role": "user"}]}, 400, "an item of prompt"),
        ("completions", {"prompt": "a", "top_p": 7}, 400, "top_p is 7"),
        ("completions", {"prompt": "a", "n": 999}, 400, "n is 999"),
        ("completions", {"prompt": "a", "n": 2, "seed": "1"}, 400, "seed is '1'"),
        ("completions", {"prompt": "a", "logit_bias": {"the": 1}}, 400, "a key of logit_bias"),
        ("completions", {"prompt": "a", "presence_penalty": 3}, 400, "presence_penalty is 3"),
        (
            "completions",
            {"prompt": "a", "logits_processors": {"os:abort": {}}},
            400,
            "no processor",
        ),
        (
            "completions",
            {"prompt": "a", "logits_processors": {"Fail": {}}, "stream": True},
            400,
            "patience",
        ),
        (
            "completions",
            {"prompt": "a", "logits_processors": {"Fill": {"value": "nan"}}},
            400,
            "NaN",
        ),
        ("chat/completions", {"messages": "Hello"}, 400, "messages is 'Hello'"),
        ("chat/completions", {"messages": [{"content": [{"type": "image_url"}]}]}, 400, "not text"),
        ("embeddings", {"model": "minilm", "input": ["a", []]}, 400, "input 1 is empty"),
        ("embeddings", {"model": "minilm", "input": "a " * 600}, 400, "context length of 512"),
        ("embeddings", {"model": "minilm", "input": "a", "dimensions": 999}, 400, "has 384"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_errors_have_openais_form_and_name_the_cause(server, route, body, status, cause):
    body = {"model": "tiny", **body} if isinstance(body, dict) else body
    assert cause in Call(server, f"/v1/{route}", body, TOKEN).error(status)["message"]


@pytest.mark.parametrize(
    ("route", "body", "param", "code"),
    [
        ("completions", {"prompt": "x" * 300}, "prompt", "context_length_exceeded"),
        ("chat/completions", {"messages": HELLO * 99}, "messages", "context_length_exceeded"),
        (
            "embeddings",
            {"model": "minilm", "input": "a " * 600},
            "input",
            "context_length_exceeded",
        ),
        ("embeddings", {"model": "minilm", "input": ["a"] * 2049}, "input", "too_many_inputs"),
        ("completions", {"prompt": "a", "top_p": 7}, "top_p", "invalid"),
        ("completions", {"prompt": "a", "echo": True}, "echo", "unsupported"),
        ("embeddings", {"input": "a"}, "model", "invalid"),
    ],
)
def test_errors_name_the_field(server, route, body, param, code):
    error = Call(server, f"/v1/{route}", {"model": "tiny", **body}, TOKEN).error(400)
    assert (error["param"], error["code"]) == (param, code)


def test_the_token_is_needed(server):
    with pytest.raises(openai.AuthenticationError) as refusal:
        chat(client_of(server.http, "guess"))
    assert refusal.value.code == "unauthenticated"


def test_a_failure_within_a_stream_reaches_the_client(client):
    stream = chat(client, {"Say": {"text": "abc"}, "Fail": {"after": 2}}, stream=True)
    assert text_of([next(stream), next(stream)]) == "ab"
    with pytest.raises(openai.APIError, match="out of patience"):
        next(stream)


def test_a_stream_to_http_1_0_has_no_chunks(server):
    body = json.dumps({"model": "tiny", "prompt": "a", "stream": True})
    head = f"POST /v1/completions HTTP/1.0\r\nContent-Length: {len(body)}\r\n"
    with connect(server.http) as link:
        link.sendall(
            f"{head}Connection: keep-alive\r\nAuthorization: Bearer secret\r\n\r\n{body}".encode()
        )
        events = link.makefile("rb").read().partition(b"\r\n\r\n")[2]
    assert events.startswith(b"data: {")
    assert events.endswith(b"}\n\ndata: [DONE]\n\n")


def test_a_disconnect_a_crash_and_a_drain(tiny_folder, tmp_path):
    steps = {"Say": {"text": "abc"}, "Gate": {"folder": str(tmp_path), "after": 1}}
    options = ("--queue-limit", 1, "--workers", 1, "--log-requests", *PROCESSORS)
    with ServerProcess(tiny_folder, *options) as server, ThreadPoolExecutor() as pool:
        client = client_of(server.http)
        with chat(client, steps, stream=True), pytest.raises(openai.RateLimitError):
            chat(client)
        assert server.wait_for("request", 2)["status"] == "cancelled"

        with pytest.raises(openai.InternalServerError, match="exited with status 9"):
            chat(client, {"Fail": {"crash": True}})

        stream = chat(client, steps, stream=True)
        status = pool.submit(server.stop)
        wait_until(lambda: server.events("draining"))
        (tmp_path / "open").touch()
        assert (text_of(stream), status.result()) == ("abc", 0)


def test_a_processor_that_cannot_be_imported_stops_the_launch(tiny_folder):
    with pytest.raises(RuntimeError, match=r"error: .*cannot import the processor processors:Sing"):
        ServerProcess(tiny_folder, "--logits-processor", "processors:Sing")


def test_a_decoder_goes_through_the_cache(tiny_folder, tmp_path):
    with ServerProcess(tiny_folder, "--cache-dir", tmp_path, *PROCESSORS) as server:
        reply = chat(client_of(server.http), {"Say": {"text": "abc"}})
    assert (reply.choices[0].message.content, len(list(tmp_path.iterdir()))) == ("abc", 1)
