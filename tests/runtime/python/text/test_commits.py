"""Models on a hub that is out of reach, or whose main branch moves."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import openai
import pytest
from numpy.testing import assert_allclose

import plait
from tests.runtime.python.text import table, tiny
from tests.runtime.python.text.hub import Hub
from tests.runtime.python.text.test_embeddings import POOLING, embed, save_layers
from tests.runtime.server.serving import Call
from tests.support.server_process import ServerProcess

NAME = "hf:owner/repo"
CLS = {POOLING: {"pooling_mode_cls_token": True}}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)
    with Hub(tmp_path / "cache", monkeypatch) as running:
        yield running


def embedding_of(server):
    client = openai.OpenAI(base_url=f"http://{server.http}/v1", api_key="none", max_retries=0)
    return client.embeddings.create(model="repo", input="a").data[0].embedding


@pytest.mark.parametrize("name", [POOLING, "modules.json"])
def test_offline_a_file_that_is_not_cached_is_an_error(hub, tmp_path, monkeypatch, name):
    commit = hub.push(table.save(tmp_path / "a", CLS))
    embed(NAME, "a")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_allclose(embed(NAME, "a"), table.rows("a")[0])
    hub.cached(f"snapshots/{commit}/{name}").unlink()
    with ServerProcess(NAME) as server, pytest.raises(openai.NotFoundError) as refusal:
        embedding_of(server)
    assert f"{name} is not in the cache" in refusal.value.message


def test_offline_a_list_of_the_commits_files_tells_which_are_absent(hub, tmp_path, monkeypatch):
    commit = hub.push(table.save(tmp_path / "a", CLS))
    embed(NAME, "a")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    shutil.rmtree(hub.cached(".no_exist"))
    with pytest.raises(plait.Error, match="not in the cache"):
        embed(NAME, "a")
    hub.cached("trees").mkdir()
    tree = {"format_version": 1, "files": {name: {} for name in hub.commits[commit]}}
    hub.cached(f"trees/{commit}.json").write_text(json.dumps(tree))
    assert_allclose(embed(NAME, "a"), table.rows("a")[0])


def test_compile_fetches_all_that_serving_needs_offline(hub, tmp_path, monkeypatch, request):
    expected = save_layers(tmp_path / "a")
    (tmp_path / "a/model.safetensors").write_text("the weights for PyTorch")
    commit = hub.push(tmp_path / "a")
    subprocess.check_call([request.getfixturevalue("plait"), "compile", NAME])
    assert not hub.cached(f"snapshots/{commit}/model.safetensors").exists()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_allclose(embed(NAME, "a b"), expected, atol=1e-6)
    with ServerProcess(NAME) as server:
        assert_allclose(
            Call(server, "/embed", {"inputs": "a b"}).result()[1], [expected], atol=1e-6
        )
        assert Call(server, "/info").result()[1]["model_sha"] == commit


def test_the_files_of_a_commit_that_the_hub_has_lost_are_not_absent(hub, tmp_path):
    commit = hub.push(table.save(tmp_path / "a", CLS))
    plait.Core().compile(NAME)
    del hub.commits[commit]
    with pytest.raises(plait.Error, match=f"'owner/repo' at {commit}"):
        embed(NAME, "a")


def test_a_server_keeps_to_the_commit_that_it_started_from(hub, tmp_path):
    hub.push(table.save(tmp_path / "a", CLS))
    plait.Core().compile(NAME)
    newer = hub.push(table.save(tmp_path / "b", table=-table.TABLE))
    with ServerProcess(NAME) as server:
        # As `hf download` would.
        hub.cached("refs/main").write_text(newer)
        assert_allclose(embedding_of(server), table.rows("a")[0])
    assert not hub.cached(f"snapshots/{newer}").exists()


def test_a_generator_has_every_file_from_one_commit(hub, tmp_path):
    hub.push(tiny.save(tmp_path / "a", max_new_tokens=3))
    newer = tiny.save(tmp_path / "b", max_new_tokens=5)
    (newer / "onnx/model.onnx").write_text("other weights")
    hub.on_download = lambda _: hub.push(newer)
    assert [token.id for token in plait.Generator(NAME).generate("a")] == tiny.greedy("a", 3)


def test_the_command_has_every_file_from_the_cached_commit(hub, tmp_path, request):
    hub.push(tiny.save(tmp_path / "a", max_new_tokens=3))
    plait.Core().compile(NAME)
    hub.push(tiny.save(tmp_path / "b", max_new_tokens=5))
    command = [request.getfixturevalue("plait"), "generate", NAME, "--prompt", "a"]
    expected = tiny.TOKENIZER.decode(tiny.greedy("a", 3))
    assert subprocess.check_output(command, timeout=40).decode() == expected + "\n"


def test_a_pickled_model_keeps_its_commit_in_any_cache(hub, tmp_path, monkeypatch):
    commit = hub.push(table.save(tmp_path / "a"))
    pickled = pickle.dumps(plait.InferenceSession(NAME))
    hub.push(table.save(tmp_path / "b", table=-table.TABLE))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "another"))
    inputs = {"input_ids": np.array([[3]])}
    assert_allclose(plait.InferenceSession(NAME).run(None, inputs)[0][0, 0], -table.TABLE[3])
    assert_allclose(pickle.loads(pickled).run(None, inputs)[0][0, 0], table.TABLE[3])

    cached = tmp_path / f"another/models--owner--repo/snapshots/{commit}/model.onnx"
    shutil.copyfile(tmp_path / "b/model.onnx", cached)
    with pytest.raises(plait.Error, match="has changed"):
        pickle.loads(pickled).run(None, inputs)


def test_ctrl_c_ends_a_download(hub, tmp_path):
    commit = hub.push(table.save(tmp_path / "a"))
    handled = threading.Event()

    def press_ctrl_c(_):
        os.kill(os.getpid(), signal.SIGINT)
        handled.wait(20)
        time.sleep(0.2)  # For the handler to return.

    def interrupt(*_):
        handled.set()
        raise KeyboardInterrupt

    hub.on_download = press_ctrl_c
    before = signal.signal(signal.SIGINT, interrupt)
    with pytest.raises(KeyboardInterrupt):
        plait.Core().compile(NAME)
    signal.signal(signal.SIGINT, before)
    assert not hub.cached(f"snapshots/{commit}/model.onnx").exists()
