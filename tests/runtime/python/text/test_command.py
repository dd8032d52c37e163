"""`plait generate`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.runtime.python.text import tiny


@pytest.fixture
def generate(plait, tiny_folder):
    def run(*arguments, python=sys.executable, input=None):
        result = subprocess.run(
            [plait, "generate", tiny_folder, *arguments],
            cwd=Path(__file__).parent,
            env=os.environ | {"PLAIT_PYTHON": python, "LC_ALL": "C"},
            input=input,
            capture_output=True,
            timeout=40,
        )
        return result.returncode, result.stdout.decode(), result.stderr.decode()

    return run


def test_it_prints_the_continuation(generate):
    expected = tiny.TOKENIZER.decode(tiny.greedy("<start>user:é<end><start>assistant:", 12))
    found = generate("--chat", "--prompt", "-", "--max-tokens", "12", input="é".encode())
    assert found == (0, expected + "\n", "")


def test_a_processor_comes_from_the_current_folder(generate):
    processor = 'processors:Say={"text": "a=東. b"}'
    found = generate("--prompt", "a", "--logits-processor", processor, "--stop", ".")
    assert found == (0, "a=東\n", "")


@pytest.mark.parametrize("stop", ["[b,c]", "--x", "-", '"c"', "{}", "%%"])
def test_a_stop_string_is_taken_as_typed(generate, stop):
    processor = "processors:Say=" + json.dumps({"text": f"abc{stop}d"})
    options = ("--logits-processor", processor, "--stop", "z", "--stop", stop)
    assert generate("--prompt", "a", *options) == (0, "abc\n", "")


def test_failures_have_a_status_and_a_cause(generate):
    status, output, error = generate("--prompt", "a", "--temperature", "-1")
    assert (status, output, error[:24]) == (1, "", "error: temperature is -1")
    assert generate("--max-tokens", "many")[0] == 2
    status, _, error = generate("--prompt", "a", python="/nowhere/python")
    assert status == 1
    assert "needs Plait's Python package" in error


def test_it_fills_and_uses_a_cache(generate, tmp_path):
    expected = tiny.TOKENIZER.decode(tiny.greedy("a", 5)) + "\n"
    options = ("--cache-dir", tmp_path, "--cache-dir-size", "8", "--kv-cache-size", "1")
    for _ in range(2):
        assert generate("--prompt", "a", "--max-tokens", "5", *options) == (0, expected, "")
        assert len(list(tmp_path.iterdir())) == 1
    assert generate("--prompt", "a", "--cache-dir-size", "0")[0] == 2
