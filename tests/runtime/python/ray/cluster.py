"""plait.ray on a local cluster of two nodes. tools/test-ray runs these, where Ray is installed."""

import json
import os
import socket
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest

from tests.support.server_process import save_model

# The cluster keeps to the loopback interface, and reports nothing.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

import ray
from ray import serve
from ray.cluster_utils import Cluster

import plait.ray

ROWS = 2000
TABLE = np.arange(200, dtype=np.float32).reshape(50, 4)
WEIGHTS = np.arange(8, dtype=np.float32).reshape(4, 2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = "(int64[b, n] ids) => (float[b, n, 2] y) { x = Gather(table, ids)  y = MatMul(x, w) }"
    return save_model(tmp_path_factory.mktemp("ray") / "m.onnx", graph, table=TABLE, w=WEIGHTS)


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        # Without this file, Ray asks the clouds' metadata services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)
        nodes = Cluster()
        try:
            add_node(nodes, num_cpus=3, include_dashboard=False)
            ray.init(nodes.address, _node_ip_address="127.0.0.1", log_to_driver=False)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


def add_node(nodes, **options):
    return nodes.add_node(node_ip_address="127.0.0.1", object_store_memory=200 << 20, **options)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def ids_of(row):
    return (np.arange(1 + row % 17) + row) % len(TABLE)


def test_no_row_is_lost_with_a_node(cluster, model, tmp_path):
    doomed = add_node(cluster, num_cpus=1)
    rows = [{"row": row, "ids": ids_of(row)} for row in range(ROWS)]
    rows[7]["ids"] = np.array([99])
    killed = tmp_path / "killed"

    def hold_second_half(batch):
        while batch["row"][0] >= ROWS / 2 and not killed.exists():
            time.sleep(0.05)
        return batch

    dataset = plait.ray.infer(
        ray.data.from_items(rows, override_num_blocks=100).map_batches(
            hold_second_half, batch_size=None
        ),
        model,
        actors=2,
        error_column="error",
        batch_size=20,
        scheduling_strategy="SPREAD",
    )

    def is_on_doomed(actor):
        is_stage = "_Stage" in actor["ActorClassName"] and actor["State"] == "ALIVE"
        return is_stage and actor["Address"]["NodeID"] == doomed.node_id

    upcoming = iter(dataset.iter_rows())
    results = [next(upcoming)]
    try:
        wait_until(lambda: any(map(is_on_doomed, ray._private.state.actors().values())))
        # For it to take its share of the rows.
        time.sleep(2)
        cluster.remove_node(doomed, allow_graceful=False)
    finally:
        killed.touch()
    results += upcoming
    assert sorted(result["row"] for result in results) == list(range(ROWS))
    for result in results:
        if result["row"] == 7:
            assert "out of range" in result["error"]
        else:
            np.testing.assert_array_equal(result["y"], TABLE[ids_of(result["row"])] @ WEIGHTS)


def test_a_bad_row_ends_the_job_unless_it_has_a_column(cluster, model):
    dataset = plait.ray.infer(ray.data.from_items([{"ids": [99]}]), model, actors=1)
    with pytest.raises(Exception, match="out of range"):
        dataset.take_all()


def test_an_actor_refuses_other_weights_than_the_callers(cluster, tmp_path):
    graph = "(float[b, 4] x) => (float[b, 2] y) { y = MatMul(x, w) }"
    path = save_model(tmp_path / "m.onnx", graph, w=WEIGHTS)
    dataset = plait.ray.infer(ray.data.from_items([{"x": TABLE[0]}]), path, actors=1)
    save_model(path, graph, w=-WEIGHTS)
    with pytest.raises(Exception, match="has changed"):
        dataset.take_all()


def test_a_deployment_serves_handles_and_http_and_outlives_a_node(cluster, model):
    doomed = add_node(cluster, num_cpus=1)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve.start(proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port})
    handle = serve.run(
        plait.ray.deployment(
            model, num_replicas=2, max_replicas_per_node=1, health_check_period_s=1
        )
    )

    def check_handle():
        calls = [handle.infer.remote({"ids": ids_of(row)[None]}) for row in range(100)]
        for row, call in enumerate(calls):
            np.testing.assert_array_equal(
                call.result(timeout_s=60)["y"][0], TABLE[ids_of(row)] @ WEIGHTS
            )

    def post(body):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{port}/", body, 60) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)

    check_handle()
    assert post(b'{"ids": [[1]]}') == (200, {"y": [[(TABLE[1] @ WEIGHTS).tolist()]]})
    for body, cause in (b"{", "not valid JSON"), (b'{"x": 1}', "no input 'x'"), (b"[]", "must map"):
        status, reply = post(body)
        assert status == 400 and cause in reply["error"]
    with pytest.raises(plait.Error, match="out of range"):
        handle.infer.remote({"ids": [[99]]}).result(timeout_s=60)
    cluster.remove_node(doomed, allow_graceful=False)

    def running():
        return serve.status().applications["default"].deployments["plait"].replica_states["RUNNING"]

    wait_until(lambda: running() == 1)
    check_handle()
    serve.shutdown()
