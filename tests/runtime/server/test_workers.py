"""Worker processes, and their deaths."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from bench import machine
from bench.suites import soak
from plait.server import Server
from tests.runtime.server.serving import (
    FOR_EVER,
    Call,
    count_request,
    hold,
    infer,
    metric,
    save_scale,
    scale_request,
    tensor,
    wait_for_in_flight,
    wait_until,
)
from tests.support.server_process import PATIENCE, ServerProcess, save_model

pytestmark = pytest.mark.usefixtures("plait")


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_each_is_a_fresh_process_with_its_own_cores(folder):
    with ServerProcess(folder / "scale", "--workers", 2, "-d", "cpu", "-d", "reference") as server:
        masks = [os.sched_getaffinity(pid) for pid in server.workers()]
        assert masks[0] | masks[1] == os.sched_getaffinity(0)
        assert not masks[0] & masks[1] or len(machine.physical_cores()) == 1
        for number, pid in enumerate(server.workers()):
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            assert words[-3:-1] == ["--as-worker", str(number)]


def test_they_share_external_weights_that_need_no_packing(tmp_path):
    table = np.arange(8 << 20, dtype=np.float32).reshape(-1, 4)
    path = save_model(
        tmp_path / "m.onnx", "(int64[n] i) => (y) { y = Gather(table, i) }", table=table
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    with ServerProcess(path, "--workers", 2) as server:
        assert infer(server, "m", {"inputs": [tensor("i", [1], [2], "INT64")]}).data() == [
            8,
            9,
            10,
            11,
        ]
        for pid in server.workers():
            assert "memfd:plait-model" in Path(f"/proc/{pid}/maps").read_text()
            own = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]
            assert int(own) * 1024 < table.nbytes / 2


@pytest.mark.parametrize("workers", [1, 2])
def test_a_killed_workers_requests_are_served_by_another(folder, workers):
    with ServerProcess(folder / "count", "--workers", workers) as server:
        victims = server.workers()
        for pid in victims:
            os.kill(pid, signal.SIGSTOP)
        calls = [infer(server, "count", count_request(n)) for n in range(6)]
        wait_for_in_flight(server, 6)
        os.kill(victims[0], signal.SIGKILL)
        for pid in victims[1:]:
            os.kill(pid, signal.SIGCONT)
        assert [call.data() for call in calls] == [[n] for n in range(6)]
        assert "worker 0 was killed by signal 9" in server.wait_for("worker_ended")["error"]
        wait_until(lambda: metric(server, "plait_workers_ready") == workers)
        assert metric(server, "plait_worker_restarts_total") == 1


def test_a_frozen_worker_is_replaced(folder):
    with ServerProcess(folder / "count", "--workers", 1, "--worker-timeout", 1) as server:
        (frozen,) = server.workers()
        os.kill(frozen, signal.SIGSTOP)
        assert "hung" in server.wait_for("worker_ended")["error"]
        assert infer(server, "count", count_request(3)).data() == [3]
        assert has_ended(frozen)


def test_requests_do_not_wait_for_workers_that_cannot_start(folder, tmp_path, monkeypatch):
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\necho $$ > "$0.pid"\nexec {sys.executable} "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    with Server(folder / "scale", http_port=0, grpc_port=0, workers=1) as started:
        server = SimpleNamespace(http=f"127.0.0.1:{started.http_port}")
        working = launcher.read_text()
        launcher.write_text("#!/bin/sh\nexit 3\n")
        os.kill(int((tmp_path / "python.pid").read_text()), signal.SIGKILL)
        assert "exited with status 3" in infer(server, "scale", scale_request()).error(503)
        assert Call(server, "/v2/health/ready").result() == (400, {"ready": False})
        launcher.write_text(working)
        wait_until(lambda: infer(server, "scale", scale_request()).result()[0] == 200)


def test_one_that_fails_at_start_up_stops_the_launch(plait, folder):
    command = [plait, "serve", folder, "--http-port=0", "--grpc-port=0", "--workers=2"]
    # This returns only once the workers too have let go of the pipes.
    result = subprocess.run(
        [*command, "-d", "cpu", "-d", "abacus"], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1 and "abacus" in result.stderr.splitlines()[-1]


def test_none_outlives_its_parent(folder):
    with ServerProcess(folder / "count", "--workers", 2) as server:
        call = infer(server, "count", count_request(FOR_EVER))
        wait_for_in_flight(server, 1)
        os.kill(server.workers()[1], signal.SIGSTOP)
        server.process.kill()
        server.process.wait()
        wait_until(lambda: all(map(has_ended, server.workers())))
        call.close()


def test_a_short_soak(monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)
    result = soak.soak(seconds=8, rate=200, period=0.25)
    assert result.faults == []
    kinds = "right", "right texts", "cancelled", "reloads", "kills"
    assert all(result.counts[kind] > 0 for kind in kinds)
    # A model that was not let go of would add 2 MB with each of about 14 reloads between these.
    for name, fifths in result.growth().items():
        assert "MB" not in name or fifths[-1] < fifths[1] + 12


def test_urgent_requests_that_time_out_do_not_hide_a_hang(folder):
    options = "--workers", 1, "--threads", 1, "--worker-timeout", 1
    with ServerProcess(folder / "count", *options) as server:
        held = hold(server)

        def has_been_stopped():
            infer(server, "count", count_request(1, priority=1, timeout=300_000)).result()
            return metric(server, "plait_requests_total", status="unavailable")

        wait_until(has_been_stopped)
        assert "took over 1 s to finish a request" in held.error(503)


def test_a_load_on_a_stalled_worker_does_not_hold_up_the_exit(tmp_path):
    path = save_scale(tmp_path / "scale.onnx", 1)
    options = "--workers", 1, "--allow-load", "--drain-timeout", 0.2, "--worker-timeout", 1000
    with ServerProcess(path, *options) as server:
        os.kill(server.workers()[0], signal.SIGSTOP)
        save_scale(path, 2)
        call = Call(server, "/v2/repository/models/scale/load", b"")
        Call(server, "/v2/health/live").result()
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0
        call.close()


@pytest.mark.parametrize("option", [{"help": True}, {"as_worker": 0}])
def test_a_server_refuses_the_flags_that_are_not_options(folder, option):
    with pytest.raises(Exception, match="no options 'help' and 'as_worker'"):
        Server(folder / "count", http_port=0, grpc_port=0, **option)
