"""OpenAI's routes never serve other weights than those that the server started with."""

import os
import shutil
import signal
import sys

import openai
import pytest
from numpy.testing import assert_allclose

from tests.runtime.python.text import table, tiny
from tests.runtime.python.text.test_openai import client_of
from tests.runtime.server.serving import wait_until
from tests.support.server_process import ServerProcess


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)


def embedding(server):
    return client_of(server.http).embeddings.create(model="table", input="a").data[0].embedding


def test_an_encoder_keeps_its_weights_or_says_that_they_have_changed(tmp_path):
    served, first = (table.save(tmp_path / name) / "model.onnx" for name in ("table", "first"))
    other = table.save(tmp_path / "other", table=-table.TABLE) / "model.onnx"
    with ServerProcess(served.parent) as server:
        shutil.copy(other, served)
        with pytest.raises(openai.InternalServerError, match="have changed since the server"):
            embedding(server)
        shutil.copy(first, served)
        assert_allclose(embedding(server), table.rows("a").mean(0), rtol=1e-6)
        shutil.copy(other, served)
        assert_allclose(embedding(server), table.rows("a").mean(0), rtol=1e-6)


def test_a_decoder_that_has_changed_fails_alone_after_a_restart(tmp_path):
    decoder = tiny.save(tmp_path / "tiny") / "onnx/model.onnx"
    encoder = table.save(tmp_path / "table") / "model.onnx"
    content = decoder.read_bytes()
    with ServerProcess(tmp_path / "tiny", encoder.parent) as server:

        def complete():
            ask = client_of(server.http).completions.create
            return ask(model="tiny", prompt="a", temperature=0, max_tokens=3).choices[0].text

        def answers():
            try:
                return client_of(server.http).models.list()
            except openai.InternalServerError:
                return False

        shutil.copy(encoder, decoder)
        encoder.touch()
        os.kill(server.wait_for("text_started")["pid"], signal.SIGKILL)
        wait_until(answers)
        with pytest.raises(openai.InternalServerError, match="have changed since the server"):
            complete()
        assert_allclose(embedding(server), table.rows("a").mean(0), rtol=1e-6)
        decoder.write_bytes(content)
        assert complete() == tiny.TOKENIZER.decode(tiny.greedy("a", 3))
