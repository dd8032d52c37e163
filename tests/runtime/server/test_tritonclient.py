"""NVIDIA's client, as it comes."""

import asyncio
import queue

import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.grpc.aio
import tritonclient.http
import tritonclient.http.aio
from google.protobuf.json_format import MessageToDict
from tritonclient.utils import InferenceServerException

from bench.peers.runtimes import OnnxRuntime, Setup
from tests.runtime.server.serving import TYPES
from tests.support import models, traffic
from tests.support.accuracy import TOLERANCE, relative_error
from tests.support.server_process import PATIENCE, ServerProcess, save_model
from tests.support.wire import triton_inputs

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(params=["http", "grpc"])
def way(request):
    return request.param


@pytest.fixture
def module(way):
    return getattr(tritonclient, way)


@pytest.fixture
def client(server, way, module):
    with module.InferenceServerClient(getattr(server, way)) as connected:
        yield connected


def plain(reply):
    """gRPC's messages as HTTP's JSON, which has numbers where protobuf's has strings."""
    if isinstance(reply, dict | list):
        return reply

    def numbers(value, key=""):
        if isinstance(value, dict):
            return {name: numbers(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [numbers(each, key) for each in value]
        return int(value) if key in ("shape", "dims", "ns") or key.endswith("count") else value

    return numbers(MessageToDict(reply, preserving_proto_field_name=True))


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("scale") and client.is_model_ready("scale", "1")
    assert not client.is_model_ready("scale", "3") and not client.is_model_ready("absent")
    assert "statistics" in plain(client.get_server_metadata())["extensions"]
    metadata = plain(client.get_model_metadata("scale"))
    assert metadata["versions"] == ["1", "2"]
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]
    assert [output["name"] for output in metadata["outputs"]] == ["y", "z"]


def test_config_and_index(client):
    config = plain(client.get_model_config("scale"))
    config = config.get("config", config)
    assert (config["max_batch_size"], config["version_policy"]) == (4, {"all": {}})
    for tensor in config["input"][0], config["output"][1]:
        assert (tensor["data_type"], tensor["dims"]) == ("TYPE_FP32", [3])
    index = plain(client.get_model_repository_index())
    index = index["models"] if isinstance(index, dict) else index
    assert {"name": "scale", "version": "2", "state": "READY"} in index


def test_versions_outputs_and_ids(client, module):
    inputs = triton_inputs(module, {"x": X})
    result = client.infer("scale", inputs, request_id="né\n1", priority=2, timeout=60_000_000)
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * X, strict=True)
    np.testing.assert_array_equal(result.as_numpy("z"), -X, strict=True)
    assert plain(result.get_response())["id"] == "né\n1"
    result = client.infer("scale", inputs, "1", outputs=[module.InferRequestedOutput("y")])
    np.testing.assert_array_equal(result.as_numpy("y"), 10 * X)
    assert result.as_numpy("z") is None


def test_statistics_count_requests_and_their_batches(client, module):
    def counts():
        (found,) = plain(client.get_inference_statistics("scale", "1"))["model_stats"]
        times = found["inference_stats"]
        ends = [times[name].get("count", 0) for name in ("success", "fail", "compute_infer")]
        return np.array([found.get("inference_count", 0), found.get("execution_count", 0), *ends])

    before = counts()
    client.infer("scale", triton_inputs(module, {"x": X}), "1")
    with pytest.raises(InferenceServerException, match="max_batch_size is 4"):
        client.infer("scale", triton_inputs(module, {"x": np.tile(X, (3, 1))}), "1")
    assert list(counts() - before) == [2, 1, 1, 1, 1]


def extremes(dtype):
    if dtype is np.object_:
        return np.array([[b"", 'a"\\\n\0é'.encode()]], object)
    if dtype is np.bool_:
        return np.array([[False, True]])
    if np.issubdtype(dtype, np.integer):
        return np.array([[np.iinfo(dtype).min, np.iinfo(dtype).max]], dtype)
    limits = np.finfo(dtype)
    return np.array([[limits.min, limits.max, limits.smallest_subnormal, 0.1, -0.0]], dtype)


def test_every_type_comes_back_as_it_went(client, module):
    for name, dtype in TYPES.items():
        for x in extremes(dtype), np.zeros((2, 0), dtype):
            y = client.infer(f"echo-{name}", triton_inputs(module, {"x": x})).as_numpy("y")
            assert y.shape == x.shape and y.tolist() == x.tolist(), name


def test_every_type_comes_back_as_json(server):
    module = tritonclient.http
    outputs = [module.InferRequestedOutput("y", binary_data=False)]
    with module.InferenceServerClient(server.http) as client:
        for name, dtype in TYPES.items():
            x = extremes(dtype)
            inputs = triton_inputs(module, {"x": x}, binary_data=False)
            y = client.infer(f"echo-{name}", inputs, outputs=outputs).as_numpy("y")
            if dtype is np.object_:
                assert [text.encode() for text in y[0]] == list(x[0])
            else:
                assert y.tobytes() == x.tobytes(), name
        x = np.array([[np.nan, np.inf, -np.inf]], np.float32)
        result = client.infer("echo-float", triton_inputs(module, {"x": x}), outputs=outputs)
        np.testing.assert_array_equal(result.as_numpy("y"), x)


def test_bfloat16(tmp_path, way, module):
    path = save_model(tmp_path / "b.onnx", "(bfloat16[n] x) => (y) { y = Cast <to = 1> (x) }")
    x = np.array([1.5, -(2.0**100)], ml_dtypes.bfloat16)
    with (
        ServerProcess(path) as server,
        module.InferenceServerClient(getattr(server, way)) as client,
    ):
        assert list(client.infer("b", triton_inputs(module, {"x": x})).as_numpy("y")) == list(x)


@pytest.mark.parametrize("algorithm", [None, "gzip", "deflate"])
def test_megabytes_and_compression(client, way, module, algorithm):
    x = np.arange(900_000, dtype=np.int32).reshape(3, -1) % 251
    option = "request_compression_algorithm" if way == "http" else "compression_algorithm"
    result = client.infer("echo-int32", triton_inputs(module, {"x": x}), **{option: algorithm})
    np.testing.assert_array_equal(result.as_numpy("y"), x)


def test_refusals_name_their_cause(client, module):
    inputs = triton_inputs(module, {"x": X})
    shared = module.InferInput("x", [1, 3], "FP32").set_shared_memory("region", 12)
    for call, cause in [
        (lambda: client.infer("absent", inputs), "no model 'absent'"),
        (lambda: client.infer("scale", inputs, "7"), r"no version '7'; its versions are \[1, 2\]"),
        (lambda: client.infer("scale", [shared]), "shared memory is not supported"),
        (lambda: client.register_system_shared_memory("r", "/k", 8), "shared memory is not"),
        (client.get_cuda_shared_memory_status, "shared memory is not supported"),
        (lambda: client.infer("scale", inputs, sequence_id=3), "sequence batching is not"),
        (lambda: client.load_model("scale"), "--allow-load"),
        (lambda: client.unload_model("scale"), "--allow-load"),
    ]:
        with pytest.raises(InferenceServerException, match=cause):
            call()


def test_http_futures(server):
    with tritonclient.http.InferenceServerClient(server.http, concurrency=8) as client:
        calls = [
            client.async_infer("scale", triton_inputs(tritonclient.http, {"x": X + i}))
            for i in range(16)
        ]
        for i, call in enumerate(calls):
            np.testing.assert_array_equal(call.get_result().as_numpy("y"), 2 * (X + i))


def test_grpc_callbacks_and_streams(server):
    results = queue.Queue()

    def note(result, error):
        results.put(error or result.as_numpy("y"))

    with tritonclient.grpc.InferenceServerClient(server.grpc) as client:
        client.async_infer("scale", triton_inputs(tritonclient.grpc, {"x": X}), note)
        np.testing.assert_array_equal(results.get(timeout=PATIENCE), 2 * X)
        client.start_stream(note)
        for i in range(600):
            model = "absent" if i == 5 else "scale"
            client.async_stream_infer(model, triton_inputs(tritonclient.grpc, {"x": X + i}))
        client.stop_stream()
    for i in range(600):
        result = results.get_nowait()
        assert "no model 'absent'" in str(result) if i == 5 else (result == 2 * (X + i)).all()


def test_minilm_with_asyncio_gives_onnx_runtimes_answers(plait):
    requests = traffic.sentences(traffic.mixed_lengths(12))
    expected = OnnxRuntime(models.minilm(), requests, Setup(1, 1)).outputs()

    async def send(module, address):
        async with module.InferenceServerClient(address) as client:
            calls = (client.infer("all-MiniLM-L6-v2", triton_inputs(module, r)) for r in requests)
            return await asyncio.gather(*calls)

    with ServerProcess(f"hf:{models.MINILM_REPOSITORY}") as server:
        for way in "http", "grpc":
            results = asyncio.run(send(getattr(tritonclient, way).aio, getattr(server, way)))
            for result, wanted in zip(results, expected, strict=True):
                actual = {name: result.as_numpy(name) for name in wanted}
                assert relative_error(actual, wanted) <= TOLERANCE
