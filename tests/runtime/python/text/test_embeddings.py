"""Embeddings, against what sentence-transformers computes from the same files."""

import json

import numpy as np
import onnxruntime
import openai
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

import plait
from plait.server import Server
from tests.runtime.python.text import table, tiny
from tests.runtime.python.text.table import modules, rows
from tests.runtime.python.text.test_openai import client_of
from tests.support.models import minilm

BERT = "sentence_bert_config.json"
GENERAL = "config_sentence_transformers.json"
POOLING = "1_Pooling/config.json"
TOKENIZER = "tokenizer_config.json"
PROMPT = {"prompts": {"q": "query d "}, "default_prompt_name": "q"}
LONG = "A weaver passes the shuttle through the warp. " * 30 + "Stars burn hydrogen. " * 40


def embed(folder, text, **options):
    return plait.Encoder(folder, threads=1).embed(text, **options)


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.fixture(scope="module")
def create(tmp_path_factory):
    files = {
        BERT: {"max_seq_length": 256},
        "modules.json": modules("Transformer", "Pooling", "Normalize"),
    }
    folder = table.save(tmp_path_factory.mktemp("minilm"), files)
    for name in ("onnx/model.onnx", "tokenizer.json"):
        (link := folder / name.removeprefix("onnx/")).unlink()
        link.symlink_to(minilm(name))
    with Server(f"minilm={folder}", http_port=0, grpc_port=0) as server:
        url = f"http://127.0.0.1:{server.http_port}/v1"
        client = openai.OpenAI(base_url=url, api_key="none", max_retries=0)
        yield lambda given, **extra: client.embeddings.create(
            model="minilm", input=given, extra_body=extra
        )


def minilm_ids(text, most):
    tokenizer = Tokenizer.from_file(str(minilm("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(most)
    return tokenizer.encode(text).ids


def test_a_long_input_is_cut_at_max_seq_length_and_the_reply_says_which(create):
    ids = np.array([minilm_ids(LONG, 256)])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = unit(onnxruntime.InferenceSession(minilm()).run(None, inputs)[0][0].mean(0))
    reply = create([LONG, "a " * 254, LONG * 3000, minilm_ids(LONG, 512)])
    assert [item.truncated for item in reply.data] == [True, False, True, True]
    assert reply.usage.prompt_tokens == 4 * 256
    for index in 0, 2, 3:
        assert_allclose(reply.data[index].embedding, expected, atol=1e-5)


def test_without_truncation_a_long_input_is_refused(create):
    assert not create("a " * 254, truncate=False).data[0].truncated
    with pytest.raises(
        openai.BadRequestError, match="1 has 257 tokens, past max_seq_length of 256"
    ):
        create(["a", "a " * 255], truncate=False)
    with pytest.raises(openai.BadRequestError, match="truncate is 'no'"):
        create("a", truncate="no")


def test_another_tokenizers_ids_are_refused_and_the_models_own_are_taken(create):
    own = minilm_ids("hello world", 256)
    assert create([own]).data == create("hello world").data
    # The first is that text in OpenAI's cl100k_base.
    for ids in [15339, 1917], own[:-1], own[1:], own[:1]:
        with pytest.raises(openai.BadRequestError, match=r"not this model's.*send text"):
            create([ids])


def test_without_special_tokens_ids_must_be_those_of_their_text(tmp_path):
    weights = tiny.WEIGHTS["embeddings"][:, :4]
    table.save(tmp_path, table=weights, tokenizer=tiny.TOKENIZER)
    with Server(tmp_path, http_port=0, grpc_port=0) as server:
        create = client_of(f"127.0.0.1:{server.http_port}").embeddings.create
        found = create(model=tmp_path.name, input=tiny.encode("then")).data[0].embedding
        assert_allclose(found, weights[tiny.encode("then")].mean(0))
        for ids in tiny.encode("t") + tiny.encode("h"), [15339]:
            with pytest.raises(openai.BadRequestError, match="send text"):
                create(model=tmp_path.name, input=ids)


CASES = {
    "an empty text": ({}, "", rows("").mean(0)),
    "cut at the tokenizer's length": (
        {TOKENIZER: {"model_max_length": 3}},
        "a b",
        rows("a").mean(0),
    ),
    "case is kept": ({}, "A b", rows("A b").mean(0)),
    "do_lower_case": ({BERT: {"do_lower_case": True}}, "A b", rows("a b").mean(0)),
    "the tokenizer's do_lower_case": ({TOKENIZER: {"do_lower_case": True}}, "A", rows("a").mean(0)),
    "strip_accents": ({TOKENIZER: {"strip_accents": True}}, "á", rows("a").mean(0)),
    "an early name": (
        {"sentence_roberta_config.json": {"max_seq_length": 3}},
        "a b",
        rows("a").mean(0),
    ),
    "past the tokenizer's length": (
        {BERT: {"max_seq_length": 5}, TOKENIZER: {"model_max_length": 3}},
        "a b c d",
        rows("a b c").mean(0),
    ),
    "cut on the left": (
        {BERT: {"max_seq_length": 4}, TOKENIZER: {"truncation_side": "left"}},
        "a " * 1000 + "b c",
        rows("b c").mean(0),
    ),
    "a prompt": (
        {GENERAL: PROMPT, BERT: {"max_seq_length": 5}},
        "a b",
        rows("query d a").mean(0),
    ),
    "a prompt that is not the default": (
        {GENERAL: PROMPT | {"default_prompt_name": None}},
        "a",
        rows("a").mean(0),
    ),
    "a prompt that is not pooled": (
        {GENERAL: PROMPT, POOLING: {"pooling_mode": "weightedmean", "include_prompt": False}},
        "a b",
        np.average(rows("a b")[1:], 0, [4, 5, 6]),
    ),
    "several modes": (
        {POOLING: {"pooling_mode": ["lasttoken", "mean_sqrt_len_tokens"]}},
        "a b",
        [*rows("")[1], *rows("a b").sum(0) / 2],
    ),
    "truncate_dim": (
        {
            GENERAL: {"truncate_dim": 2},
            "modules.json": modules("Transformer", "Pooling", "Dropout", "Normalize"),
        },
        "a",
        unit(rows("a").mean(0))[:2],
    ),
    "a causal model": (
        {"modules.json": None, POOLING: None, "config.json": {"architectures": ["XForCausalLM"]}},
        "a",
        unit(rows("")[1]),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_setting_is_followed(tmp_path, case):
    files, text, expected = CASES[case]
    assert_allclose(embed(table.save(tmp_path, files), text), expected, atol=1e-6)


def test_the_length_and_padding_saved_in_tokenizer_json_do_not_count(tmp_path):
    tokenizer = table.make_tokenizer()
    tokenizer.enable_truncation(3, direction="left")
    tokenizer.enable_padding(length=9)
    table.save(tmp_path, {BERT: {"max_seq_length": 4}}, tokenizer=tokenizer)
    assert_allclose(embed(tmp_path, "a b c"), rows("b c").mean(0), atol=1e-6)


def test_outer_spaces_are_no_tokens_of_a_sentencepiece_model(tmp_path):
    tokenizer = Tokenizer(models.Unigram([("?", 0), ("▁", -1), ("▁a", -1)], 0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    table.save(tmp_path, tokenizer=tokenizer)
    assert_allclose(embed(tmp_path, "  a \n"), table.TABLE[2])
    with pytest.raises(plait.Error, match="no token"):
        embed(tmp_path, " ")


def test_a_prompt_is_chosen_by_name(tmp_path):
    encoder = plait.Encoder(table.save(tmp_path, {GENERAL: PROMPT}))
    assert_allclose(encoder.embed("a", prompt_name="document"), rows("a").mean(0), atol=1e-6)
    with pytest.raises(plait.Error, match=r"prompt_name is 'x', but must be one of .*'q'"):
        encoder.embed("a", prompt_name="x")


def save_layers(folder, **changes):
    weights = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    dense = {"in_features": 4, "out_features": 3, "activation_function": "torch.nn.Tanh"}
    files = {
        "modules.json": modules("Transformer", "Pooling", "Dense", "LayerNorm", "Normalize"),
        "2_Dense/config.json": dense | changes,
        "3_LayerNorm/config.json": {"dimension": 3},
    }
    table.save(folder, files)
    w, b, c = weights[:3], weights[3, :3], weights[4, :3]
    save_file({"linear.weight": w, "linear.bias": b}, folder / "2_Dense/model.safetensors")
    save_file({"norm.weight": b, "norm.bias": c}, folder / "3_LayerNorm/model.safetensors")
    x = np.tanh(w @ rows("a b").mean(0) + b)
    return unit((x - x.mean()) / np.sqrt(x.var() + 1e-5) * b + c)


def test_dense_and_layer_norm_apply_in_a_program_and_in_the_server(tmp_path):
    expected = save_layers(tmp_path)
    assert_allclose(embed(tmp_path, "a b"), expected, atol=1e-6)
    with Server(f"m={tmp_path}", http_port=0, grpc_port=0) as server:
        reply = client_of(f"127.0.0.1:{server.http_port}").embeddings.create(model="m", input="a b")
    assert_allclose(reply.data[0].embedding, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"activation_function": "own.Swish"}, "sets activation_function to 'own.Swish'"),
        ({"use_residual": True}, "sets use_residual"),
        ({"module_input_name": "token_embeddings"}, "sets module_input_name"),
        ({"bias": False}, "but config.json asks for"),
    ],
)
def test_a_dense_layer_that_cannot_be_followed_is_refused(tmp_path, changes, cause):
    save_layers(tmp_path, **changes)
    with pytest.raises(plait.Error, match=cause):
        embed(tmp_path, "a")


def test_robertas_positions_start_after_its_padding(tmp_path):
    graph = table.GRAPH.replace("input_ids", "position_ids")
    table.save(tmp_path, {"config.json": {"model_type": "roberta", "pad_token_id": 1}}, graph=graph)
    assert_allclose(embed(tmp_path, "a"), table.TABLE[2:5].mean(0), atol=1e-6)


def test_a_graph_that_has_the_modules_is_used_as_it_is(tmp_path):
    graph = """(int64[b, n] input_ids) => (float[b, 4] sentence_embedding) {
        rows = Gather(table, input_ids)  one = Constant <value_ints = [1]> ()
        sentence_embedding = ReduceSum <keepdims = 0> (rows, one)
    }"""
    files = {"modules.json": modules("Transformer", "Pooling", "Normalize", "Dense")}
    table.save(tmp_path, files, graph=graph)
    assert_allclose(embed(tmp_path, "a"), rows("a").sum(0), atol=1e-6)
    (tmp_path / "modules.json").unlink()
    assert_allclose(embed(tmp_path, "a"), rows("a").sum(0), atol=1e-6)
    (tmp_path / GENERAL).write_text(json.dumps(PROMPT))
    (tmp_path / POOLING).write_text('{"pooling_mode": "mean", "include_prompt": false}')
    with pytest.raises(plait.Error, match="pools the prompt too"):
        embed(tmp_path, "a")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"modules.json": modules("Transformer", "Pooling", "LSTM")}, "has a LSTM"),
        ({"modules.json": modules("Transformer", "Dense", "Pooling")}, "2_Pooling/config.json"),
        ({"modules.json": modules("Transformer", "Pooling", "Dense")}, "no 2_Dense/config.json"),
        ({"modules.json": modules("own.Transformer", "Pooling")}, "has a own.Transformer"),
        ({"modules.json": modules("Transformer")}, "has no Pooling"),
        ({POOLING: None}, "has no 1_Pooling/config.json"),
        ({POOLING: {}}, "its pooling must be"),
        ({POOLING: {"pooling_mode_cls_token": "false"}}, "pooling_mode_cls_token is 'false'"),
        ({BERT: {"max_seq_length": "256"}}, "max_seq_length is '256'"),
        ({BERT: {"max_seq_length": 2}}, "leaves no room"),
        ({BERT: {"modality_config": {"message": {}}}}, "sets modality_config"),
        ({BERT: {"tokenizer_args": {"do_lower_case": True}}}, "sets tokenizer_args"),
        ({GENERAL: {"model_type": "SparseEncoder"}}, "sets model_type"),
        ({GENERAL: {"default_prompt_name": "q"}}, "prompts has no such text"),
    ],
)
def test_what_would_give_another_vector_is_refused_by_cause(tmp_path, files, cause):
    with pytest.raises(plait.Error, match=cause):
        embed(table.save(tmp_path, files), "a b")
