"""T5 and BART as Optimum exports them, against Transformers."""

import json
import shutil
import subprocess
import sys

import jsonschema
import onnx
import openai
import pytest

import plait as package
from tests.runtime.python.text.hub import Hub
from tests.runtime.python.text.test_openai import HELLO, client_of
from tests.runtime.server.serving import wait_until
from tests.support.encoder_decoders import MOST_TOKENS, PROMPTS, encoder_decoder
from tests.support.schemas import POINT
from tests.support.server_process import ServerProcess

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:deprecated")]


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)


def expected_of(name):
    return json.loads((encoder_decoder(name) / "expected.json").read_text())


@pytest.fixture
def bart(tmp_path):
    """A copy to change."""
    return shutil.copytree(encoder_decoder("bart"), tmp_path / "bart")


@pytest.mark.parametrize("decoder", ["decoder_model_merged", "decoder_with_past_model"])
@pytest.mark.parametrize("name", ["flan-t5", "bart"])
def test_greedy_tokens_equal_transformers_alone_and_16_at_once(name, decoder):
    expected = expected_of(name)
    assert len(expected) == 20
    generator = package.Generator(encoder_decoder(name) / f"{decoder}.onnx")
    for at_once in 1, 16:
        found = []
        for first in range(0, len(PROMPTS), at_once):
            prompts = PROMPTS[first : first + at_once]
            for each in [generator.generate(p, max_tokens=MOST_TOKENS) for p in prompts]:
                tokens = list(each)
                ids, text = [t.id for t in tokens], "".join(t.text for t in tokens)
                found.append({"prompt": each.prompt_tokens, "tokens": ids, "text": text})
                assert each.finish_reason == ("length" if len(ids) == MOST_TOKENS else "stop")
        assert found == expected, f"{at_once} at once"


def test_the_command(plait):
    command = [plait, "generate", encoder_decoder("flan-t5"), "--prompt", PROMPTS[9]]
    assert subprocess.check_output(command, text=True) == expected_of("flan-t5")[9]["text"] + "\n"


def test_the_context_length_bounds_the_prompt_and_the_reply_each():
    generator = package.Generator(encoder_decoder("bart"), context_length=10)
    assert len(list(generator.generate([5] * 10))) == 9
    for prompt, cause in ([5] * 11, "11 tokens, past the context length of 10"), ([], "is empty"):
        with pytest.raises(package.Error, match=cause):
            generator.generate(prompt)


def test_a_token_that_the_encoder_lacks_fails_its_request_alone():
    generator = package.Generator(encoder_decoder("bart"))
    good = generator.generate(PROMPTS[0], max_tokens=MOST_TOKENS)
    with pytest.raises(package.Error, match="9999"):
        generator.generate([0, 9999, 2]).text()
    assert good.text() == expected_of("bart")[0]["text"]


def test_without_its_own_file_the_settings_come_from_config_json(bart):
    settings = json.loads((bart / "generation_config.json").read_text())
    config = json.loads((bart / "config.json").read_text()) | settings
    (bart / "config.json").write_text(json.dumps(config | {"max_length": MOST_TOKENS + 1}))
    (bart / "generation_config.json").unlink()
    tokens = [token.id for token in package.Generator(bart).generate(PROMPTS[0])]
    assert tokens == expected_of("bart")[0]["tokens"]


def test_a_schema_outranks_the_forced_tokens(bart):
    forced = {"forced_bos_token_id": 0, "forced_eos_token_id": 2}
    (bart / "generation_config.json").write_text(json.dumps(forced))
    generator = package.Generator(bart)
    jsonschema.validate(json.loads(generator.generate("a", json_schema=POINT).text()), POINT)
    assert generator.generate("a", json_schema=POINT, max_tokens=3).text() == '{"x'


def test_t5_keeps_to_a_schema_that_its_tokens_can_spell():
    generator = package.Generator(encoder_decoder("flan-t5"))
    answers = ["yes it is", "no, never"]
    assert json.loads(generator.generate("Is it?", json_schema={"enum": answers}).text()) in answers
    with pytest.raises(package.Error, match="a character that the tokenizer lacks"):
        generator.generate("Is it?", json_schema=POINT).text()


def complete(server, **options):
    fields = {"model": "bart", "prompt": PROMPTS[0], "temperature": 0, "max_tokens": MOST_TOKENS}
    return client_of(server.http).completions.create(**fields | options)


def test_a_server_takes_it_from_the_hub_as_one_model(bart, tmp_path, monkeypatch):
    (bart / "decoder_model_merged.onnx").unlink()
    expected = [expected_of("bart")[index] for index in (0, 6)]
    with Hub(tmp_path / "cache", monkeypatch) as hub:
        hub.push(bart)
        with ServerProcess("bart=hf:owner/repo") as server:
            reply = complete(server, prompt=[PROMPTS[0], PROMPTS[6]], n=2)
            with pytest.raises(openai.BadRequestError, match="past the context length") as refusal:
                complete(server, prompt=[5] * 1025)
            with pytest.raises(openai.APIStatusError, match="no chat template"):
                client_of(server.http).chat.completions.create(model="bart", messages=HELLO)
    assert refusal.value.code == "context_length_exceeded"
    assert [choice.text for choice in reply.choices] == [e["text"] for e in expected for _ in "ab"]
    assert [choice.finish_reason for choice in reply.choices] == ["length"] * 2 + ["stop"] * 2
    assert reply.usage.prompt_tokens == sum(len(each["prompt"]) for each in expected)
    assert reply.usage.completion_tokens == sum(2 * len(each["tokens"]) for each in expected)


def test_a_server_notices_a_change_of_the_encoder_alone(bart, tmp_path):
    encoder = onnx.load(bart / "encoder_model.onnx")
    for tensor in encoder.graph.initializer:
        flipped = onnx.numpy_helper.to_array(tensor)[::-1]
        tensor.CopyFrom(onnx.numpy_helper.from_array(flipped, tensor.name))
    onnx.save(encoder, tmp_path / "changed.onnx")
    with ServerProcess(bart, "--poll", "0.1") as server:
        before = complete(server).choices[0].text
        (tmp_path / "changed.onnx").replace(bart / "encoder_model.onnx")
        after = package.Generator(bart).generate(PROMPTS[0], max_tokens=MOST_TOKENS).text()
        assert before == expected_of("bart")[0]["text"] != after
        wait_until(lambda: complete(server).choices[0].text == after)
