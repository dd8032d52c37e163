"""Who may reuse whose prompt."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

import plait as package
from tests.runtime.python.text import tiny
from tests.runtime.python.text.test_openai import client_of
from tests.runtime.server.serving import wait_until
from tests.support.server_process import ServerProcess

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

# A token for each letter: two whole pages of 128, and a part of one.
PREFIX = "ab" * 150
PAGES = 256


@pytest.fixture(scope="module")
def folder(plait, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_PYTHON", sys.executable)
        yield tiny.save(tmp_path_factory.mktemp("prefixes") / "tiny", context=400)


@pytest.fixture(scope="module")
def server(folder):
    with ServerProcess(folder) as process:
        yield process


def cached(server, n=1, **fields):
    ask = client_of(server.http).completions.create
    usage = ask(model="tiny", prompt=PREFIX, max_tokens=2, n=n, extra_body=fields).usage
    assert usage.prompt_tokens == len(PREFIX)
    return usage.prompt_tokens_details.cached_tokens


def test_a_program_reuses_a_prefix_under_the_same_salt_with_the_same_bits(folder):
    generator = package.Generator(folder)

    def run(end, salt=None):
        options = {"max_tokens": 4, "log_probabilities": 3, "cache_salt": salt}
        generation = generator.generate(PREFIX + end, **options)
        return list(generation), generation.cached_tokens

    assert run("x")[1] == 0
    computed, count = run("y", "other")
    assert count == 0
    assert run("y") == run("y", "other") == (computed, PAGES)


def test_without_a_salt_a_server_shares_nothing(server):
    assert [cached(server, n) for n in (1, 1, 3)] == [0, 0, 0]
    assert [cached(server, cache_salt="", prompt_cache_key="") for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("field", ["cache_salt", "prompt_cache_key"])
def test_equal_salts_share(server, field):
    assert [cached(server, 2, **{field: field + s}) for s in "abab"] == [0, 0, PAGES, PAGES]
    assert cached(server) == 0
    with pytest.raises(openai.BadRequestError, match="must be a string") as refusal:
        cached(server, **{field: 1})
    assert refusal.value.param == field


def test_an_equal_key_does_not_join_different_salts(server):
    assert [cached(server, cache_salt=s, prompt_cache_key="key") for s in "xyx"] == [0, 0, PAGES]


def test_a_stream_counts_what_the_turn_before_has_left(server):
    def turn(*messages):
        *_, last = client_of(server.http).chat.completions.create(
            model="tiny",
            messages=[{"role": "user", "content": text} for text in messages],
            max_tokens=2,
            stream=True,
            stream_options={"include_usage": True},
            prompt_cache_key="chat",
        )
        return last.usage.prompt_tokens_details.cached_tokens

    assert [turn(PREFIX), turn(PREFIX, "And?")] == [0, PAGES]


def test_with_the_option_all_share_but_those_with_a_salt(folder):
    with ServerProcess(folder, "--share-prefixes") as server:
        assert [cached(server, cache_salt=s) for s in (None, None, "a")] == [0, PAGES, 0]


def test_equal_salts_reach_the_same_process_while_another_is_idle(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    with ServerProcess(folder, "--workers", "2", "--logits-processor=processors:Gate") as server:
        gate = {"logits_processors": {"Gate": {"folder": str(tmp_path), "after": 1}}}
        with ThreadPoolExecutor() as threads:
            first = threads.submit(cached, server, cache_salt="a", **gate, stop_tokens=[])
            try:
                wait_until((tmp_path / "waiting").exists)
                assert cached(server, cache_salt="a") == PAGES
            finally:
                (tmp_path / "open").touch()
        assert first.result() == 0
