"""Versions, loading, workers, readiness, deadlines, priorities and metrics on the text routes."""

import os
import signal
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from tests.runtime.python.text import table, tiny
from tests.runtime.python.text.test_openai import PROCESSORS
from tests.runtime.server.serving import Call, metric, wait_for_in_flight, wait_until
from tests.support.server_process import ServerProcess, cpu_seconds

MEAN = table.rows("a").mean(0)


@pytest.fixture(autouse=True)
def environment(plait, monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))


def embed(server, **fields):
    return Call(server, "/embed", {"inputs": "a", "normalize": False, **fields})


def complete(server, **fields):
    return Call(
        server, "/v1/completions", {"prompt": "a", "temperature": 0, "max_tokens": 3, **fields}
    )


def change(server, model, action):
    assert Call(server, f"/v2/repository/models/{model}/{action}", {}).result() == (200, {})


def gated(folder):
    return {"logits_processors": {"Gate": {"folder": str(folder), "after": 1}}}


def test_versions_are_chosen_and_followed_with_their_tokenizers(tmp_path):
    table.save(tmp_path / "m/1")
    table.save(tmp_path / "m/2", table=2 * table.TABLE)
    (tmp_path / "m/config.pbtxt").write_text("version_policy { all {} }")
    with ServerProcess(tmp_path, "--poll", 0.02) as server:
        assert_allclose(embed(server).result()[1], [2 * MEAN], rtol=1e-6)
        assert_allclose(embed(server, model="m/1").result()[1], [MEAN], rtol=1e-6)
        (tmp_path / "cls").write_text('{"pooling_mode": "cls"}')
        (tmp_path / "cls").replace(tmp_path / "m/2/1_Pooling/config.json")
        server.wait_for("loaded", 3)
        assert_allclose(embed(server).result()[1], [2 * table.rows("a")[0]], rtol=1e-6)
        assert metric(server, "plait_requests_total", model="m", version="2", status="ok") == 2


@pytest.mark.parametrize("workers", [0, 2])
def test_a_decoder_is_loaded_once_in_each_process_and_can_be_unloaded(tmp_path, workers):
    tiny.save(tmp_path / "tiny/1")
    options = "--allow-load", "--workers", workers, "--memory-limit", 512
    with ServerProcess(tmp_path, *options) as server:
        expected = tiny.TOKENIZER.decode(tiny.greedy("a", 3))
        assert complete(server).result()[1]["choices"][0]["text"] == expected
        assert metric(server, "plait_text_processes_ready") == max(workers, 1)
        assert metric(server, "plait_requests_total", model="tiny", status="ok") == 1
        assert Call(server, "/v2/models/tiny/stats").result()[0] == 200
        wait_until(lambda: metric(server, "plait_memory_used_bytes", text_process="0") > 0)
        limit = metric(server, "plait_memory_limit_bytes", text_process="0")
        assert limit == (512 << 20) / max(workers, 1)
        assert "generates text" in Call(server, "/v2/models/tiny/infer", {"inputs": []}).error(400)

        change(server, "tiny", "unload")
        assert "unloaded" in complete(server, model="tiny").error(404)["message"]
        wait_until(lambda: metric(server, "plait_memory_used_bytes", text_process="0") == 0)
        change(server, "tiny", "load")
        assert complete(server).result()[1]["choices"][0]["text"] == expected


def test_an_encoders_text_and_its_tensors_share_the_weights(tmp_path):
    with ServerProcess(table.save(tmp_path)) as server:
        before = metric(server, "plait_memory_used_bytes", use="weights")
        assert embed(server).result()[0] == 200
        assert metric(server, "plait_memory_used_bytes", use="weights") == before > 0
        assert metric(server, "plait_group_size_count") == 1


def test_deadlines_and_priorities(tiny_folder, tmp_path):
    with ServerProcess(tiny_folder, "--queue-limit", 2, *PROCESSORS) as server:
        assert complete(server, **gated(tmp_path), timeout=0.2).error(504)["code"] == "deadline"
        held = []
        for _ in range(2):
            held.append(complete(server, **gated(tmp_path)))
            wait_for_in_flight(server, len(held))
        assert complete(server).error(429)["code"] == "queue_full"
        assert complete(server, priority=1).result()[0] == 200
        assert "higher priority" in held[1].error(429)["message"]
        (tmp_path / "open").touch()
        assert held[0].result()[0] == 200


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_stuck_process_is_replaced_and_shows_in_readiness(tmp_path, monkeypatch, fate):
    # It starts only while the file is there.
    wait = f"until [ -e {tmp_path}/open ]; do sleep 0.01; done"
    (python := tmp_path / "python").write_text(f'#!/bin/sh\n{wait}\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("PLAIT_PYTHON", str(python))
    (tmp_path / "open").touch()
    with ServerProcess(table.save(tmp_path / "m"), "--worker-timeout", 5) as server:
        (tmp_path / "open").unlink()
        os.kill(server.wait_for("text_started")["pid"], fate)
        waiting = embed(server)
        server.wait_for("text_ended")
        assert Call(server, "/health").result()[0] == 503
        assert Call(server, "/v2/health/ready").result()[0] == 400
        (tmp_path / "open").touch()
        assert_allclose(waiting.result()[1], [MEAN], rtol=1e-6)
        wait_until(lambda: Call(server, "/health").result()[0] == 200)
        assert metric(server, "plait_text_process_restarts_total") == 1


def test_a_template_that_never_ends_costs_its_process(tmp_path):
    endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    (tiny.save(tmp_path) / "chat_template.jinja").write_text(endless)
    with ServerProcess(tmp_path, "--worker-timeout", 5) as server:
        call = Call(
            server, "/v1/chat/completions", {"messages": [{"role": "user", "content": "a"}]}
        )
        wait_for_in_flight(server, 1)
        wait_until(lambda: cpu_seconds(server.wait_for("text_started")["pid"]) > 2)
        call.close()
        assert "hung" in server.wait_for("text_ended")["error"]
        assert complete(server).result()[0] == 200


@pytest.mark.parametrize("missing", ["python", "tokenizers"])
def test_without_the_extra_kserve_goes_on(tmp_path, monkeypatch, missing):
    (tmp_path / "tokenizers.py").write_text("raise ImportError('it is not installed')")
    monkeypatch.setenv(
        *(("PLAIT_PYTHON", "absent") if missing == "python" else ("PYTHONPATH", str(tmp_path)))
    )
    with ServerProcess(table.save(tmp_path / "m")) as server:
        assert "extra 'text'" in server.wait_for("text_off")["error"]
        assert "extra 'text'" in embed(server).result()[1]["error"]
        assert Call(server, "/v2/health/ready").result()[0] == 200
        ids = {"name": "input_ids", "shape": [1, 1], "datatype": "INT64", "data": [3]}
        assert_allclose(
            Call(server, "/v2/models/m/infer", {"inputs": [ids]}).data(), table.TABLE[3]
        )


def test_text_that_was_unavailable_comes_back(tmp_path, monkeypatch):
    (python := tmp_path / "python").write_text("#!/bin/sh\nexit 1\n")
    python.chmod(0o755)
    monkeypatch.setenv("PLAIT_PYTHON", str(python))
    with ServerProcess(table.save(tmp_path / "m"), tiny.save(tmp_path / "tiny")) as server:
        assert embed(server).result()[0] == complete(server).result()[0] == 503
        assert Call(server, "/v2/models/tiny").result()[1]["inputs"]
        (tmp_path / "new").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
        (tmp_path / "new").chmod(0o755)
        (tmp_path / "new").replace(python)
        wait_until(lambda: embed(server).result()[0] == complete(server).result()[0] == 200)


def test_a_reload_with_a_broken_tokenizer_leaves_the_old_version(tmp_path):
    with ServerProcess(table.save(tmp_path / "m"), "--allow-load") as server:
        (tmp_path / "m/tokenizer.json").write_text("{")
        assert "tokenizer.json" in Call(server, "/v2/repository/models/m/load", {}).error(400)
        assert_allclose(embed(server).result()[1], [MEAN], rtol=1e-6)


def test_a_decoder_whose_config_lists_tensors_stays_with_kserve(tmp_path):
    tiny.save(tmp_path / "tiny/1")
    (tmp_path / "tiny/config.pbtxt").write_text('output { name: "logits" }')
    with ServerProcess(tmp_path) as server:
        assert [
            each["name"] for each in Call(server, "/v2/models/tiny").result()[1]["outputs"]
        ] == ["logits"]
        assert not server.events("text_started")


def test_a_large_batch_is_not_taken_for_a_hang(tmp_path):
    with ServerProcess(table.save(tmp_path), "--worker-timeout", 3) as server:
        status, vectors = embed(server, inputs=["a " * 4000] * 2000).result()
        assert (status, len(vectors), server.events("text_ended")) == (200, 2000, [])
