"""plait.Generator, on the tiny decoder."""

import asyncio
import gc
import json
import math
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import plait
from tests.runtime.python import interpreter
from tests.runtime.python.text import processors, tiny
from tests.runtime.server.serving import wait_until

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def generator(tiny_folder):
    return plait.Generator(tiny_folder, logits_processors=processors.ALL)


def ids(generation):
    return [token.id for token in generation]


def test_requests_in_flight_together_each_get_their_likeliest_tokens(generator):
    prompts = ["the end" * length for length in range(1, 17)]
    started = [generator.generate(prompt, max_tokens=20) for prompt in prompts]
    assert list(map(ids, started)) == [tiny.greedy(prompt, 20) for prompt in prompts]


def test_tasks_of_one_loop_read_at_once(generator):
    async def read(prompt):
        return "".join([token.text async for token in generator.generate(prompt, max_tokens=30)])

    async def read_all():
        return await asyncio.gather(*map(read, "abcdefgh"))

    expected = [tiny.TOKENIZER.decode(tiny.greedy(prompt, 30)) for prompt in "abcdefgh"]
    assert asyncio.run(read_all()) == expected


def test_log_probabilities_are_the_models_own(generator):
    token = next(generator.generate("the", log_probabilities=3, temperature=2, seed=1))
    expected = tiny.log_probabilities(tiny.encode("the"))
    assert token.log_probability == pytest.approx(expected[token.id], abs=1e-4)
    best = (-expected).argsort()[:3]
    assert token.likeliest == [(id, pytest.approx(expected[id], abs=1e-4)) for id in best]
    assert next(generator.generate("the")).log_probability is None


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1}])
def test_each_filter_reaches_the_engine(generator, narrow):
    generation = generator.generate("the", max_tokens=10, temperature=5, **narrow)
    assert ids(generation) == tiny.greedy("the", 10)


def test_a_seed_a_bias_and_a_penalty_reach_the_engine(generator):
    def sample(**options):
        return ids(generator.generate("the", max_tokens=20, stop_tokens=[], **options))

    assert sample(temperature=1, seed=-1) == sample(temperature=1, seed=-1)
    assert sample(temperature=1, seed=-1) != sample(temperature=1, seed=2)
    assert sample(logit_bias={5: 100}) == [5] * 20
    assert len(set(sample())) < len(set(sample(repetition_penalty=100))) == 20


@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ({}, "the end😀 and東", "stop"),
        ({"stop": ["x", "d😀 a"]}, "the en", "stop"),
        ({"stop": "東京"}, "the end😀 and東", "stop"),
        ({"max_tokens": 5, "stop": "ndx"}, "the end\ufffd", "length"),
    ],
)
def test_text_ends_at_a_stop_or_at_the_limit(generator, options, text, reason):
    generation = generator.generate(
        "a", logits_processors={"Say": {"text": "the end😀 and東"}}, **options
    )
    assert (generation.text(), generation.finish_reason) == (text, reason)


def test_prompts_are_text_tokens_or_messages(generator):
    def tokens(prompt):
        return generator.generate(prompt).prompt_tokens

    assert tokens(HELLO) == tiny.encode("<start>user:Hello<end><start>assistant:")
    assert tokens("") == tiny.encode("<start>")
    assert tokens((3, 4)) == [3, 4]
    generation = generator.generate([1] * (tiny.CONTEXT - 2), stop_tokens=[])
    assert (len(ids(generation)), generation.finish_reason) == (2, "length")


def test_defaults_come_from_the_generation_config(generator, tmp_path):
    config = {"do_sample": True, "temperature": 9, "max_new_tokens": 30, "suppress_tokens": [7]}
    configured = plait.Generator(tiny.save(tmp_path, **config) / "onnx/model.onnx")
    options = {"temperature": 9, "top_k": 50, "max_tokens": 30, "logit_bias": {7: -math.inf}}
    assert ids(configured.generate("a", seed=1)) == ids(generator.generate("a", seed=1, **options))
    assert ids(configured.generate("a", temperature=0, max_tokens=3)) == tiny.greedy("a", 3)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"min_new_tokens": 2}, [5, 5]),
        ({"min_length": 4}, [5, 5, 5]),
        ({"min_new_tokens": 2, "begin_suppress_tokens": [5, 50257]}, [6, 5]),
        ({"min_new_tokens": 4, "bad_words_ids": [[5, 5], [tiny.END]]}, [5, 6, 5, 6]),
        ({"min_new_tokens": 5, "no_repeat_ngram_size": 2}, [5, 5, 6, 5, 7]),
    ],
)
def test_the_generation_configs_constraints_hold(tmp_path, config, expected):
    preferences = {tiny.END: 4000, 5: 3000, 6: 2000, 7: 1000}
    generation = plait.Generator(tiny.save(tmp_path, **config)).generate(
        [1], logit_bias=preferences
    )
    assert ids(generation) == [*expected, tiny.END]


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        ("x" * 201, {}, "201 tokens, past the context length of 200"),
        ("x" * 200, {}, "fills the context length of 200"),
        ("x" * 10**6, {}, "1000000 characters, past the context length"),
        ([], {}, "no tokens"),
        ([9999], {}, "9999"),
        ([1.5], {}, "1.5, but must be a whole number"),
        (b"a", {}, "must be text"),
        ("\ud800", {}, "not valid Unicode"),
        ([{"role": "user"}], {}, "content of message 0"),
        ([{"role": "tool", "content": ""}], {}, "no tools here"),
        ("a", {"temprature": 1}, "no option 'temprature'"),
        ("a", {"temperature": -1}, "temperature is -1"),
        ("a", {"temperature": math.nan}, "temperature is"),
        ("a", {"temperature": "1"}, "must be a number"),
        ("a", {"top_p": 2}, "top_p is 2"),
        ("a", {"max_tokens": 0}, "max_tokens is 0"),
        ("a", {"stop": ""}, "stop is ''"),
        ("a", {"logits_processors": {"os.system": {}}}, "no processor 'os.system'"),
        ("a", {"logits_processors": {"Say": {"txt": ""}}}, "'Say' refuses its parameters"),
        (
            "a",
            {"logits_processors": {"Fail": {"after": 2}}},
            "^the processor 'Fail' .*out of patience",
        ),
        ("a", {"logits_processors": {"Fill": {"value": "-inf"}}}, "every token is masked"),
        ("a", {"logits_processors": {"Fill": {"value": "nan"}}}, "NaN"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_input_fails_its_own_request_by_cause(generator, prompt, options, cause):
    other = generator.generate("the", max_tokens=40)
    with pytest.raises(plait.Error, match=cause):
        generator.generate(prompt, **options).text()
    assert ids(other) == tiny.greedy("the", 40)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("tokenizer.json", "{}", "tokenizer.json of"),
        ("config.json", "[]", "config.json of .* not a JSON object"),
        ("generation_config.json", '{"top_k": "5"}', "generation_config.json of .* top_k is '5'"),
        ("tokenizer_config.json", "{}", "no chat template"),
        ("tokenizer_config.json", '{"chat_template": "{% if"}', "the chat template of"),
        ("tokenizer_config.json", json.dumps({"chat_template": "{{ messages.pop() }}"}), "unsafe"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, cause):
    file = tiny.save(tmp_path) / name
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(plait.Error, match=cause):
        plait.Generator(tmp_path).generate(HELLO)


@pytest.mark.parametrize(
    ("files", "prompt"),
    [
        ({"chat_template.jinja": "{{ messages[0].content }}!"}, "Hello!"),
        ({"chat_template.jinja": "{{ tools is none and documents is none }}"}, "True"),
        (
            {
                "tokenizer_config.json": json.dumps({"chat_template": "{{ bos_token }}a"}),
                "special_tokens_map.json": json.dumps({"bos_token": {"content": "<start>"}}),
            },
            "<start>a",
        ),
    ],
)
def test_a_template_is_found_and_filled_in_as_transformers_does(tmp_path, files, prompt):
    tiny.save(tmp_path)
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert plait.Generator(tmp_path).generate(HELLO).prompt_tokens == tiny.encode(prompt)


def test_a_stuck_processor_holds_up_nobody_and_can_be_cancelled(generator, tmp_path):
    stuck = generator.generate("a", logits_processors={"Gate": {"folder": tmp_path, "after": 1}})
    wait_until((tmp_path / "waiting").exists)
    assert generator.generate("a", logits_processors={"Say": {"text": "free"}}).text() == "free"
    stuck.cancel()
    assert next(stuck).id == tiny.greedy("a", 1)[0]
    with pytest.raises(plait.Error, match="cancelled"):
        next(stuck)
    (tmp_path / "open").touch()


def test_cancelling_a_task_or_dropping_a_request_frees_its_place(tiny_folder, tmp_path):
    before = set(threading.enumerate())
    generator = plait.Generator(tiny_folder, logits_processors=processors.ALL, queue_limit=1)
    gate = {"Gate": {"folder": tmp_path}}
    stuck = generator.generate("a", logits_processors=gate)
    with pytest.raises(plait.Error, match="queue is full"):
        generator.generate("a")
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(anext(stuck), 0.01))
    generator.generate("a", logits_processors=gate)
    assert ids(generator.generate("a", max_tokens=3)) == tiny.greedy("a", 3)
    (tmp_path / "open").touch()
    del generator, stuck
    gc.collect()
    wait_until(lambda: set(threading.enumerate()) <= before)


SCRIPT = """
import os, signal, sys, threading, time, warnings
import plait

warnings.simplefilter("ignore", DeprecationWarning)
signal.signal(signal.SIGINT, signal.default_int_handler)

def stuck(interrupt):
    def process(tokens, logits):
        if interrupt:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(1000)
    return process

processors = {"stuck": stuck, "plain": lambda: lambda tokens, logits: None}
generator = plait.Generator(sys.argv[1], logits_processors=processors)
waiting = generator.generate("a", logits_processors={"stuck": {"interrupt": False}})
threading.Thread(target=lambda: list(generator.generate([1])), daemon=True).start()
if os.fork() == 0:
    try:
        next(waiting)
    except plait.Error as error:
        print(error, next(generator.generate("a", logits_processors={"plain": {}})).id)
    sys.exit()
assert os.wait()[1] == 0
try:
    generator.generate("a", logits_processors={"stuck": {"interrupt": True}}).text()
except KeyboardInterrupt:
    print("interrupted")
"""


def test_a_fork_ctrl_c_and_the_exit_do_not_wait_for_a_processor(tiny_folder):
    environment = os.environ | {"PYTHONPATH": str(Path(plait.__file__).parents[1])}
    command = [sys.executable, "-c", SCRIPT, tiny_folder]
    child, parent = subprocess.check_output(command, env=environment, timeout=40).splitlines()
    assert b"goes on only in the parent" in child
    assert (int(child.split()[-1]), parent) == (tiny.greedy("a", 1)[0], b"interrupted")


def test_a_fork_does_not_hold_up_the_generator_whose_load_it_waits_for(tiny_folder):
    script = f"""
        import time

        def load():
            while loading:
                plait.Generator({str(tiny_folder)!r})
                loaded.set()

        loaded, loading = threading.Event(), True
        (thread := threading.Thread(target=load)).start()
        loaded.wait()
        for _ in range(20):
            time.sleep(0.003)
            in_child(lambda: assert_is_power(model.infer(dict(x=shift(9))), 9))
        loading = False
        thread.join()
        print("done")
    """
    assert interpreter.run(script) == ["done"]


def test_the_manuals_examples_run(tiny_folder, capsys):
    page = (Path(__file__).parents[4] / "docs/text.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {"MODEL": tiny_folder})
    first = tiny.TOKENIZER.decode(tiny.greedy("Once upon a time", 20)).partition("\n")[0]
    assert capsys.readouterr().out.startswith(first + "[")


@pytest.mark.parametrize("is_nested", [False, True])
def test_longrope_keeps_its_original_context_by_default(tmp_path, is_nested):
    rope = {"rope_type": "longrope", "original_max_position_embeddings": 10}
    config = {"max_position_embeddings": 40} | ({"rope_parameters": rope} if is_nested else rope)
    (tiny.save(tmp_path) / "config.json").write_text(json.dumps(config))
    assert plait.Generator(tmp_path).context_length == 10
    assert plait.Generator(tmp_path, context_length=40).context_length == 40


def test_a_cached_decoder_is_loaded_and_not_compiled_again(tiny_folder, tmp_path):
    plait.Generator(tiny_folder, cache_dir=tmp_path)
    (entry,) = tmp_path.iterdir()
    inode = entry.stat().st_ino
    with entry.open():  # So that a new file cannot get its number.
        cached = plait.Generator(tiny_folder, cache_dir=tmp_path)
    assert [file.stat().st_ino for file in tmp_path.iterdir()] == [inode]
    assert ids(cached.generate("the", max_tokens=20)) == tiny.greedy("the", 20)


def test_the_budget_for_keys_and_values_reaches_the_engine(tiny_folder):
    with pytest.raises(plait.Error, match="kv_cache_bytes has room for 0"):
        plait.Generator(tiny_folder, kv_cache_bytes=1).generate("a")


def test_a_tokenizers_package_with_another_interface_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    with pytest.raises(plait.Error, match=r"to before 1, and found 1\.0\.1"):
        plait.Generator(tiny.save(tmp_path / "tiny"))
