"""Triton's classification and compressed replies, inputs with defaults, and CORS."""

import gzip
import json
import zlib

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http

from tests.runtime.server.serving import Call, infer, save_scale, scale_request, tensor
from tests.support.server_process import ServerProcess, save_model
from tests.support.wire import triton_inputs

ORIGIN = "https://app.example"
TOKEN = {"Authorization": "Bearer secret"}


@pytest.mark.parametrize("module", [tritonclient.http, tritonclient.grpc])
def test_classification_gives_the_highest_with_their_labels(plait, tmp_path, module):
    for name, batch in ("batched", 4), ("whole", 0):
        save_scale(tmp_path / name / "1/model.onnx", 2)
        (tmp_path / name / "labels").write_bytes(b"\xef\xbb\xbfcat\r\ndog \r\n")
        config = f'max_batch_size: {batch} output {{ name: "y" label_filename: "labels" }}'
        (tmp_path / name / "config.pbtxt").write_text(config)
    inputs = triton_inputs(module, {"x": np.float32([[1, 3, 2], [5, -1, 0]])})
    outputs = [module.InferRequestedOutput("y", class_count=2)]
    with ServerProcess(tmp_path) as server:
        address = server.http if module is tritonclient.http else server.grpc
        with module.InferenceServerClient(address) as client:
            batched, whole = (
                client.infer(name, inputs, outputs=outputs).as_numpy("y").tolist()
                for name in ("batched", "whole")
            )
    assert batched == [[b"6.000000:1:dog", b"4.000000:2"], [b"10.000000:0:cat", b"0.000000:2"]]
    assert whole == [b"10.000000:3", b"6.000000:1:dog"]


def test_a_missing_file_of_labels_fails_only_a_classification(plait, tmp_path):
    save_scale(tmp_path / "scale/1/model.onnx", 2)
    (tmp_path / "scale/config.pbtxt").write_text('output { name: "y" label_filename: "labels" }')
    classes = scale_request(outputs=[{"name": "y", "parameters": {"classification": 1}}])
    with ServerProcess(tmp_path) as server:
        assert infer(server, "scale", scale_request()).data() == [2, 4, 6]
        assert "has no labels: cannot read" in infer(server, "scale", classes).error(400)


@pytest.mark.parametrize(
    ("accepted", "expand"),
    [("gzip", gzip.decompress), ("deflate", zlib.decompress), ("gzip, br", None)],
)
def test_a_reply_is_compressed_for_a_client_that_asks_for_one_coding(server, accepted, expand):
    call = infer(server, "scale", scale_request(), {"Accept-Encoding": accepted})
    response = call.connection.getresponse()
    assert response.headers["Content-Encoding"] == (expand and accepted)
    assert json.loads((expand or bytes)(response.read()))["outputs"][0]["data"] == [2, 4, 6]
    call.close()


def test_tritons_client_reads_compressed_binary_outputs(server):
    x = np.random.default_rng(0).normal(size=(300, 300)).astype(np.float32)
    inputs = triton_inputs(tritonclient.http, {"x": x})
    with tritonclient.http.InferenceServerClient(server.http) as client:
        result = client.infer("echo-float", inputs, response_compression_algorithm="gzip")
    np.testing.assert_array_equal(result.as_numpy("y"), x)


def test_an_input_with_a_default_may_be_given_if_the_config_lists_it(plait, tmp_path):
    graph = "(float[n] x, float[1] k) => (float[n] y) <float[1] k = {2}> { y = Mul(x, k) }"
    for name in "listed", "unlisted":
        save_model(tmp_path / name / "1/model.onnx", graph)
    (tmp_path / "listed/config.pbtxt").write_text('input { name: "k" optional: true }')
    x, k = tensor("x", [1], [3]), tensor("k", [1], [5])
    with ServerProcess(tmp_path) as server:
        assert infer(server, "listed", {"inputs": [x]}).data() == [6]
        assert infer(server, "listed", {"inputs": [x, k]}).data() == [15]
        assert "no input 'k'" in infer(server, "unlisted", {"inputs": [x, k]}).error(400)


def headers_of(server, method, headers, body=None):
    call = Call(server, "/v2/health/live")
    call.connection.getresponse().read()
    call.connection.request(method, "/v2/models/scale/infer", body, headers)
    response = call.connection.getresponse()
    call.close()
    return response.status, response.headers


def test_cors_is_off_by_default(server):
    status, headers = headers_of(server, "OPTIONS", {"Origin": ORIGIN})
    assert (status, headers["Access-Control-Allow-Origin"]) == (405, None)


def test_cors_lets_in_only_the_origins_that_are_named(plait, tmp_path):
    (tmp_path / "token").write_text("secret")
    model = save_scale(tmp_path / "scale.onnx", 2)
    body = json.dumps(scale_request())
    with ServerProcess(
        model, "--cors-origin", ORIGIN + "/", "--token-file", tmp_path / "token"
    ) as server:
        asked = {"Origin": ORIGIN, "Access-Control-Request-Headers": "authorization"}
        status, headers = headers_of(server, "OPTIONS", asked)
        assert (status, headers["Access-Control-Allow-Headers"]) == (200, "authorization")
        for given, expected in [
            ({"Origin": ORIGIN, **TOKEN}, (200, ORIGIN)),
            ({"Origin": ORIGIN}, (401, ORIGIN)),
            ({"Origin": ORIGIN + ".org", **TOKEN}, (200, None)),
        ]:
            status, headers = headers_of(server, "POST", given, body)
            assert (status, headers["Access-Control-Allow-Origin"]) == expected
    with pytest.raises(RuntimeError, match="--cors-origin must be"):
        ServerProcess(model, "--cors-origin", "app.example")
