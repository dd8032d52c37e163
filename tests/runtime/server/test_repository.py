"""Model folders, and changes to them under load."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from google.protobuf import text_format
from tritonclient.utils import InferenceServerException

from tests.runtime.server.serving import Call, infer, save_scale, scale_request, tensor, wait_until
from tests.support.server_process import ServerProcess, resident_bytes, save_model
from tests.support.wire import triton_inputs

TRITON_CONFIG = """
name: "m"  platform: "onnxruntime_onnx"  max_batch_size: 8
input [{ name: "x" data_type: TYPE_FP32 dims: [3, 1] reshape { shape: [3] } }]
output [{ name: "y" data_type: TYPE_FP32 dims: [1, 3] reshape { shape: [3] } }]
instance_group [{ count: 3 kind: KIND_CPU }]
version_policy: { specific: { versions: [1, 3] } }
dynamic_batching { preferred_batch_size: [4, 8] }
optimization { graph { level: 1 } }
"""


def load(server, model, action="load"):
    return Call(server, f"/v2/repository/models/{model}/{action}", b"")


def index(server):
    return Call(server, "/v2/repository/index", b"").result()[1]


@pytest.mark.parametrize("workers", [0, 1])
def test_tritons_config_is_honoured(plait, tmp_path, workers):
    for version in 1, 2, 3, 4:
        save_scale(tmp_path / f"m/{version}/model.onnx", version)
    (tmp_path / "m/config.pbtxt").write_text(TRITON_CONFIG)
    with ServerProcess(tmp_path, "--workers", workers, "--threads", 1) as server:
        assert [model["version"] for model in index(server)] == ["1", "3"]
        _, reply = infer(server, "m", {"inputs": [tensor("x", [1, 3, 1], [1, 2, 3])]}).result()
        assert reply["outputs"] == [tensor("y", [1, 1, 3], [3, 6, 9])]
        with tritonclient.grpc.InferenceServerClient(server.grpc) as client:
            config = client.get_model_config("m").config
    # Read with Triton's own schema, which checks the numbers in the server's.
    given = text_format.Parse(TRITON_CONFIG, type(config)())
    given.backend = "plait"
    for field in "dynamic_batching", "optimization":
        given.ClearField(field)
    assert config == given
    ignored = [event["field"] for event in server.events("config_ignored")]
    assert ignored == ["dynamic_batching.preferred_batch_size", "optimization"]


def test_dims_of_one_stand_for_a_scalar(plait, tmp_path):
    graph = "(float[n] x, float k) => (float y) { p = Mul(x, k)  y = ReduceSum <keepdims = 0> (p) }"
    save_model(tmp_path / "m/1/model.onnx", graph)
    (tmp_path / "m/config.pbtxt").write_text(
        'input { name: "k" data_type: TYPE_FP32 dims: [1] } output { name: "y" dims: [1] }'
    )
    arrays = {"x": np.array([1, 2], np.float32), "k": np.array([5], np.float32)}
    with (
        ServerProcess(tmp_path) as server,
        tritonclient.grpc.InferenceServerClient(server.grpc) as client,
    ):
        assert client.get_model_metadata("m").inputs[1].shape == [1]
        result = client.infer("m", triton_inputs(tritonclient.grpc, arrays))
        assert result.as_numpy("y").tolist() == [15]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('platform: "ensemble"', "line 1: ensembles are not supported"),
        ("\nmax_batch_size 8", 'config.pbtxt: line 2: Expected ":"'),
        ('input { name: "x" dims: [-1, 4] }', "the shape [-1, 4], but it has [-1, 3]"),
        ("instance_group { gpus: 99 }", "cuda"),
    ],
)
def test_a_model_that_cannot_load_stops_the_launch(plait, tmp_path, config, cause):
    save_scale(tmp_path / "m/1/model.onnx", 1)
    (tmp_path / "m/config.pbtxt").write_text(config)
    command = [plait, "serve", tmp_path, "--http-port=0", "--grpc-port=0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    last = result.stderr.splitlines()[-1]
    assert result.returncode == 1 and last.startswith("error: cannot load model 'm'")
    assert cause in last


@pytest.mark.parametrize("workers", [0, 2])
def test_versions_change_without_a_dropped_request(plait, tmp_path, workers):
    save_scale(tmp_path / "m/1/model.onnx", 1)
    done = threading.Event()

    def keep_asking():
        seen = []
        while not done.is_set():
            status, reply = infer(server, "m", scale_request()).result()
            assert status == 200, reply
            seen.append(int(reply["model_version"]))
            assert reply["outputs"][0]["data"] == [seen[-1] * x for x in (1, 2, 3)]
        return seen

    with ServerProcess(tmp_path, "--allow-load", "--workers", workers) as server:
        with ThreadPoolExecutor() as pool:
            clients = [pool.submit(keep_asking) for _ in range(3)]
            try:
                for version in range(2, 12):
                    path = save_scale(tmp_path / f"m/{version}/model.onnx", version)
                    if version % 3 == 0:
                        path.write_bytes(path.read_bytes()[:-9])
                        assert "cut off" in load(server, "m").error(400)
                        assert "failed to load" in index(server)[0]["reason"]
                    else:
                        assert load(server, "m").result() == (200, {})
                    served = version - (version % 3 == 0)
                    assert infer(server, "m", scale_request()).data()[0] == served
            finally:
                done.set()
        for client in clients:
            assert client.result() == sorted(client.result())


def test_polling_finds_new_changed_and_removed_models(plait, tmp_path):
    named = save_scale(tmp_path / "named.onnx", 1)
    save_scale(tmp_path / "folder/old/1/model.onnx", 1)
    with ServerProcess(tmp_path / "folder", named, "--poll", 0.02) as server:
        save_scale(tmp_path / "folder/new/7/any-name.onnx", 7)
        save_scale(named, 5)
        shutil.rmtree(tmp_path / "folder/old")
        wanted = [
            {"name": n, "version": v, "state": "READY"} for n, v in (("named", "1"), ("new", "7"))
        ]
        wait_until(lambda: index(server) == wanted)
        wait_until(lambda: infer(server, "named", scale_request()).data() == [5, 10, 15])
        assert infer(server, "new", scale_request()).data() == [7, 14, 21]


@pytest.mark.parametrize("way", ["http", "grpc"])
def test_loading_is_confined_to_the_folder(plait, tmp_path, way):
    outside = save_scale(tmp_path / "outside/1/model.onnx", 1)
    (tmp_path / "folder").mkdir()
    with (
        ServerProcess(tmp_path / "folder", "--allow-load") as server,
        getattr(tritonclient, way).InferenceServerClient(getattr(server, way)) as client,
    ):
        for name in "../outside", str(tmp_path / "outside"), str(outside), "hf:a/b", "..", ".":
            with pytest.raises(InferenceServerException, match=r"no (model|route)"):
                client.load_model(name)
        assert "no model" in load(server, "..%2Foutside").error(404)
        save_scale(tmp_path / "folder/m/1/model.onnx", 1)
        for parameters in {"config": "{}"}, {"files": {"file:1/model.onnx": outside.read_bytes()}}:
            with pytest.raises(InferenceServerException, match="only from the model folder"):
                client.load_model("m", **parameters)
        assert index(server) == [{"name": "m", "state": "UNAVAILABLE", "reason": "not loaded"}]
        client.load_model("m")
        assert client.is_model_ready("m")
        client.unload_model("m")
        assert "not loaded: unloaded" in infer(server, "m", scale_request()).error(404)


@pytest.mark.parametrize("workers", [0, 1])
def test_unloading_returns_the_memory(plait, tmp_path, workers):
    weights = {f"w{i}": np.full((512, 512), i, np.float32) for i in range(48)}
    steps = " ".join(f"p{i + 1} = MatMul(p{i}, w{i})" for i in range(48))
    save_scale(tmp_path / "small/1/model.onnx", 1)
    with ServerProcess(tmp_path, "--allow-load", "--workers", workers) as server:
        pid = [server.pid, *server.workers()][-1]
        before = resident_bytes(pid)
        save_model(
            tmp_path / "m/1/model.onnx", f"(float[n, 512] p0) => (p48) {{ {steps} }}", **weights
        )
        for _ in range(2):
            load(server, "m").result()
            infer(server, "m", {"inputs": [tensor("p0", [1, 512], [0] * 512)]}).data()
            assert resident_bytes(pid) > before + (48 << 20)
            load(server, "m", "unload").result()
            wait_until(lambda: resident_bytes(pid) < before + (8 << 20))
