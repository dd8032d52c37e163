"""A version keeps its weights, whatever becomes of its files, until it is loaded again."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.runtime.server.serving import Call, infer, save_scale, scale_request, tensor, wait_until
from tests.support.server_process import ServerProcess, save_model

pytestmark = pytest.mark.usefixtures("plait")

CHANGES = {
    "touch": lambda file, other: os.utime(file, (0, 0)),
    "rename": lambda file, other: other.replace(file),
    "copy": lambda file, other: shutil.copyfile(other, file),
    "truncate": lambda file, other: os.truncate(file, 0),
    "delete": lambda file, other: file.unlink(),
}
ROWS = 4096


def save_table(folder, factor):
    """y = factor² * i, with one factor in the model's file and the other in its external data."""
    path = save_model(
        folder / "model.onnx",
        "(int64[n] i) => (y) { row = Gather(table, i)  y = Mul(row, k) }",
        table=factor * np.arange(ROWS, dtype=np.float32),
        k=np.array(factor, np.float32),
    )
    (folder / "data").mkdir()
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data/table")
    return path


def last_row(server):
    (y,) = infer(server, "m", {"inputs": [tensor("i", [1], [ROWS - 1], "INT64")]}).data()
    return y / (ROWS - 1)


def snapshots(pid):
    """How many the process has open."""
    count = 0
    for link in Path(f"/proc/{pid}/fd").iterdir():
        count += "memfd:plait-model" in os.path.realpath(link)
    return count


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_version_outlasts_its_files_and_its_workers(tmp_path, workers, change):
    save_table(tmp_path / "other", 7)
    with ServerProcess(save_table(tmp_path / "m", 2), "--workers", workers) as server:
        for name in "data/table", "model.onnx":
            CHANGES[change](tmp_path / "m" / name, tmp_path / "other" / name)
            assert last_row(server) == 4
            for pid in server.workers():
                started = len(server.events("worker_started"))
                os.kill(pid, signal.SIGKILL)
                server.wait_for("worker_started", started + 1)
                assert last_row(server) == 4
        assert Call(server, "/v2/health/ready").result()[0] == 200


@pytest.mark.parametrize("workers", [0, 1])
def test_a_load_finds_new_external_data_of_the_same_size_and_date(tmp_path, workers):
    other = save_table(tmp_path / "other", 7).parent / "data/table"
    table = save_table(tmp_path / "m/1", 2).parent / "data/table"
    with ServerProcess(tmp_path / "m", "--workers", workers, "--allow-load") as server:
        shutil.copystat(table, other)
        shutil.copy2(other, table)
        assert Call(server, "/v2/repository/models/m/load", b"").result()[0] == 200
        assert last_row(server) == 2 * 7


def test_a_replacement_gets_each_models_own_snapshot_and_unloading_frees_it(tmp_path):
    factors = range(1, 31)
    for factor in factors:
        save_scale(tmp_path / f"m{factor}/1/model.onnx", factor)
    with ServerProcess(tmp_path, "--workers", 1, "--allow-load") as server:
        assert snapshots(server.pid) == len(factors)
        os.kill(server.workers()[0], signal.SIGKILL)
        for factor in factors:
            assert infer(server, f"m{factor}", scale_request()).data()[0] == factor
            Call(server, f"/v2/repository/models/m{factor}/unload", b"").result()
        server.wait_for("worker_started", 2)
        wait_until(lambda: snapshots(server.pid) + snapshots(server.workers()[0]) == 0)
