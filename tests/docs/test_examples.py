import json
import re
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import onnxruntime
import pytest

from tests.support import models
from tests.support.server_process import ServerProcess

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


def blocks_of(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def assert_prints_its_comments(text, capsys):
    code = "\n".join(blocks_of(text, "python"))
    exec(code, {})
    expected = re.findall(r"print\(.*\)  # (.*)", code)
    assert expected
    assert capsys.readouterr().out.splitlines() == expected


def lines_of(plait, example, *arguments):
    command = [plait.with_name(f"example_{example}"), *arguments]
    return subprocess.check_output(command, text=True).splitlines()


def test_the_c_example_prints_what_onnx_runtime_computes(plait, first_state):
    found = {label: float(value) for label, value in map(str.split, lines_of(plait, "c"))}
    assert found == dict.fromkeys(["inferred", "submitted"], first_state([HELLO, WORLD]))


def test_the_providers_example_prints_what_onnx_runtime_computes(plait, first_state):
    library = plait.parents[1] / "lib/libplait_onnxruntime.so"
    (line,) = lines_of(plait, "provider", library, models.minilm())
    assert float(line) == first_state([HELLO, WORLD])


def test_infer_prints_what_onnx_runtime_computes(plait, first_state):
    assert [float(line) for line in lines_of(plait, "infer")] == [first_state([HELLO, WORLD])]


def test_serve_prints_each_result_and_the_refusal(plait, first_state):
    lines = lines_of(plait, "serve")
    refusal = lines.pop(3)
    assert "sequence_length = 602" in refusal
    assert "at most 512" in refusal
    assert [float(line) for line in lines] == [first_state([HELLO] * n) for n in (1, 20, 5, 3)]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/api.md", "docs/guides/embed.md", "docs/onnxruntime.md"]
)
def test_the_code_on_a_page_is_from_the_examples(page):
    examples = "".join(file.read_text() for file in (ROOT / "docs/examples").glob("*.cpp"))
    blocks = blocks_of((ROOT / page).read_text(), "cpp")
    assert blocks
    for block in blocks:
        assert "".join(block.split()) in "".join(examples.split())


def test_the_python_page_prints_what_onnx_runtime_computes(first_state, capsys):
    page = (ROOT / "docs/python.md").read_text()
    exec("\n".join(blocks_of(page, "python")), {})
    states = [first_state([HELLO] * words) for words in (3, 1, 20, 5, 2, 9, 4)]
    assert [float(line) for line in capsys.readouterr().out.split()] == [*states, 6.25**0.5]


@pytest.mark.parametrize("page", ["README.md", "docs/guides/embed.md", "docs/encoders.md"])
def test_the_python_on_a_page_prints_what_it_says(page, capsys):
    assert_prints_its_comments((ROOT / page).read_text(), capsys)


def test_the_guide_to_serving_works(first_state, capsys, monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)
    page = (ROOT / "docs/guides/serve.md").read_text()
    start = blocks_of(page, "sh")[0].removeprefix("plait serve")
    with ServerProcess(*start.split()) as server:
        page = page.replace("localhost:8000", server.http).replace("localhost:8001", server.grpc)
        assert_prints_its_comments(page, capsys)
        url, body = re.fullmatch(
            r"curl (\S+) -d '(.*)'\n", blocks_of(page, "sh")[1], re.DOTALL
        ).groups()
        with urlopen(f"http://{url}", body.encode()) as reply:
            assert json.load(reply)["outputs"][0]["data"][0] == first_state([HELLO])


def test_every_link_in_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```|`[^`]*`", "code", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
