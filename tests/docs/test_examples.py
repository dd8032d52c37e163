import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from bench import models

ROOT = Path(__file__).resolve().parents[2]
HELLO, WORLD = 7592, 2088


@pytest.fixture(scope="module")
def first_state():
    session = onnxruntime.InferenceSession(models.minilm())

    def run(words):
        ids = np.array([[101, *words, 102]])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return pytest.approx(session.run(None, inputs)[0][0, 0, 0], abs=1e-4)

    return run


def lines_of(plait, example):
    return subprocess.check_output([plait.with_name(f"example_{example}")], text=True).splitlines()


def test_infer_prints_what_onnx_runtime_computes(plait, first_state):
    assert [float(line) for line in lines_of(plait, "infer")] == [first_state([HELLO, WORLD])]


def test_serve_prints_each_result_and_the_refusal(plait, first_state):
    lines = lines_of(plait, "serve")
    refusal = lines.pop(3)
    assert "sequence_length = 602" in refusal
    assert "at most 512" in refusal
    assert [float(line) for line in lines] == [first_state([HELLO] * n) for n in (1, 20, 5, 3)]


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_code_on_a_page_is_from_the_examples(page):
    examples = "".join(file.read_text() for file in (ROOT / "docs/examples").glob("*.cpp"))
    blocks = re.findall(r"```cpp\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        assert "".join(block.split()) in "".join(examples.split())


def test_the_python_page_prints_what_onnx_runtime_computes(first_state, capsys):
    page = (ROOT / "docs/python.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    states = [first_state([HELLO] * words) for words in (3, 1, 20, 5, 2, 9, 4)]
    assert [float(line) for line in capsys.readouterr().out.split()] == [*states, 6.25**0.5]
