"""The text routes never serve other files than those that a version was loaded with."""

import os
import shutil
import signal
import sys

import openai
import pytest
from numpy.testing import assert_allclose

from tests.runtime.python.text import table, tiny
from tests.runtime.python.text.test_openai import client_of
from tests.runtime.server.serving import Call, wait_until
from tests.support.server_process import ServerProcess


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)


def embedding(server):
    return client_of(server.http).embeddings.create(model="table", input="a").data[0].embedding


def test_an_encoder_keeps_its_weights_and_its_tokenizer_through_a_restart(tmp_path):
    with ServerProcess(table.save(tmp_path / "table")) as server:
        table.save(tmp_path / "table", table=-table.TABLE, tokenizer=tiny.TOKENIZER)
        os.kill(server.wait_for("text_started")["pid"], signal.SIGKILL)
        server.wait_for("text_ended")
        assert_allclose(embedding(server), table.rows("a").mean(0), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_decoder_that_has_changed_fails_alone_after_a_restart(tmp_path):
    decoder = tiny.save(tmp_path / "tiny") / "onnx/model.onnx"
    encoder = table.save(tmp_path / "table") / "model.onnx"
    content = decoder.read_bytes()
    with ServerProcess(tmp_path / "tiny", encoder.parent) as server:

        def complete():
            ask = client_of(server.http).completions.create
            return ask(model="tiny", prompt="a", temperature=0, max_tokens=3).choices[0].text

        shutil.copy(encoder, decoder)
        encoder.touch()
        os.kill(server.wait_for("text_started")["pid"], signal.SIGKILL)
        server.wait_for("text_load_failed")
        with pytest.raises(openai.InternalServerError, match="have changed since the server"):
            complete()
        assert_allclose(embedding(server), table.rows("a").mean(0), rtol=1e-6)
        decoder.write_bytes(content)
        wait_until(lambda: Call(server, "/health").result()[0] == 200)
        assert complete() == tiny.TOKENIZER.decode(tiny.greedy("a", 3))
