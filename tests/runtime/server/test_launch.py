"""Starting it, from the command line and from Python, and who may reach it."""

import ssl
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gevent.ssl
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

import plait as package
from plait.server import Server
from tests.runtime.server.serving import Call, infer, metric, save_scale, scale_request
from tests.support.server_process import ServerProcess
from tests.support.wire import triton_inputs

PORTS = "--http-port=0", "--grpc-port=0"
PACKAGE_FOLDER = str(Path(package.__file__).parents[1])


def failure(plait, *arguments, status=1):
    result = subprocess.run(
        [plait, "serve", *arguments], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == status, result.stderr
    return result.stderr.rpartition("error: ")[2]


def test_wrong_usage(plait):
    for arguments, cause in [
        ([], "MODEL is required"),
        (["m", "--port"], "not expected: --port"),
        (["m", "--http-port", "65536"], "--http-port: Value 65536 not in range [0 - 65535]"),
        (["m", "--http-port", "070000"], "Value 70000 not in range"),
        (["m", "--token-file", ""], "--token-file needs its FILE"),
        (["--token-file=", "m", "n"], "--token-file needs its FILE"),
        (["m", "--allow-load=no"], "allow-load"),
        (["m", "--poll", "nan"], "seconds from 0.001"),
        (["m", "--hint", "speed"], "throughput"),
        (["--", "m"], "no option '--'"),
        (["m", "--tls-key=k"], "go together"),
        (["-d", "cpu", "m", "-d", "cpu"], "need --workers 2"),
    ]:
        assert cause in failure(plait, *arguments, status=2)
    assert "--grpc-port N" in subprocess.check_output([plait, "serve", "--help"], text=True)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_server_that_python_starts_shows_warnings(folder, tmp_path, monkeypatch, workers):
    monkeypatch.setenv("PYTHONPATH", PACKAGE_FOLDER)
    (tmp_path / "file").touch()
    options = ("--cache-dir", tmp_path / "file/cache", "--workers", workers)
    launcher = (sys.executable, "-m", "plait.server")
    with ServerProcess(folder / "count", *options, launcher=launcher) as server:
        assert "the model is not cached" in "".join(server.lines)


def test_what_stops_a_launch(plait, folder, tmp_path):
    model = folder / "count"
    (tmp_path / "empty").touch()
    assert "absent.onnx" in failure(plait, "absent.onnx", *PORTS)
    assert "has no model, such as NAME/1/model.onnx" in failure(plait, tmp_path, *PORTS)
    assert "two models are called 'count'" in failure(plait, model, model, *PORTS)
    assert "must hold a token" in failure(plait, model, *PORTS, "--token-file", tmp_path / "empty")
    with ServerProcess(model) as server:
        for way in "http", "grpc":
            host, _, port = getattr(server, way).partition(":")
            assert host == "127.0.0.1"
            assert f"see --{way}-port" in failure(plait, model, *PORTS, f"--{way}-port", port)


def test_models_are_named_for_their_files_or_folders(plait, tmp_path):
    paths = "a.onnx", "b/model.onnx", "c/onnx/model.onnx", "d/3/model.onnx", "e=f.onnx"
    files = [save_scale(tmp_path / path, 1) for path in paths]
    with ServerProcess(*files, f"g={files[0]}") as server:
        index = Call(server, "/v2/repository/index", b"").result()[1]
    assert [model["name"] for model in index] == ["a", "b", "c", "d", "e=f", "g"]


def test_tls_and_a_token(plait, folder, tmp_path):
    certificate, key, token = (tmp_path / name for name in ("cert.pem", "key.pem", "token"))
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=plait"
    subprocess.run(
        [
            *making.split(),
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-keyout",
            key,
            "-out",
            certificate,
        ],
        check=True,
        capture_output=True,
    )
    token.write_text("sesame\n")
    tls = "--tls-cert", certificate, "--tls-key", key
    assert "--tls-key is not" in failure(plait, folder / "count", *PORTS, *tls[:3], certificate)
    x = np.arange(200_000, dtype=np.float32).reshape(2, -1)
    with ServerProcess(folder / "echo-float", *tls, "--token-file", token) as server:
        context = gevent.ssl.create_default_context(cafile=certificate)
        http, grpc = tritonclient.http, tritonclient.grpc
        clients = {
            http: http.InferenceServerClient(
                server.http, ssl=True, ssl_context_factory=lambda **_: context
            ),
            grpc: grpc.InferenceServerClient(server.grpc, ssl=True, root_certificates=certificate),
        }
        for module, client in clients.items():
            inputs = triton_inputs(module, {"x": x})
            assert client.is_server_ready()
            for wrong in "", "Bearer sesamE", "Bearer sesam", "Basic sesame":
                with pytest.raises(InferenceServerException, match="Authorization: Bearer"):
                    client.infer("echo-float", inputs, headers={"authorization": wrong})
            with pytest.raises(InferenceServerException, match="Authorization: Bearer"):
                client.get_model_metadata("echo-float")
            result = client.infer("echo-float", inputs, headers={"authorization": "Bearer sesame"})
            np.testing.assert_array_equal(result.as_numpy("y"), x)
            client.close()
        with pytest.raises((ConnectionError, ssl.SSLError)):
            Call(server, "/v2/health/live").result()
    assert "sesam" not in "".join(server.lines)


@pytest.mark.parametrize("workers", [0, 1])
def test_python_starts_one_beside_its_own_grpc_and_protobuf(folder, workers):
    with Server(folder / "scale", http_port=0, grpc_port=0, workers=workers) as started:
        server = SimpleNamespace(http=f"127.0.0.1:{started.http_port}")
        assert infer(server, "scale", scale_request()).data() == [2, 4, 6]
        with tritonclient.grpc.InferenceServerClient(f"127.0.0.1:{started.grpc_port}") as client:
            assert client.is_model_ready("scale")
        assert metric(server, "plait_workers_ready") == workers
        assert metric(server, "plait_group_size_bucket", le="1") == 1
        assert metric(server, "plait_request_seconds_bucket", le="+Inf") == 1
    with pytest.raises(ConnectionError):
        Call(server, "/v2")


def test_python_gets_the_cause_of_a_failure(folder, monkeypatch):
    with pytest.raises(package.Error, match=r"absent\.onnx") as raised:
        Server("absent.onnx", http_port=0, grpc_port=0)
    assert raised.value.code == "not_found"
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(package.Error, match=r"at start-up, worker \d exited with status 1"):
        Server(folder, http_port=0, grpc_port=0, workers=2)


def test_pythons_workers_run_python(folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", PACKAGE_FOLDER)
    launcher = sys.executable, "-m", "plait.server"
    with ServerProcess(folder / "scale", "--workers", 1, launcher=launcher) as server:
        assert infer(server, "scale", scale_request()).data() == [2, 4, 6]
        assert Path(f"/proc/{server.workers()[0]}/exe").samefile(sys.executable)


def test_nothing_else_loads_the_servers_libraries(plait, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", PACKAGE_FOLDER)
    monkeypatch.setenv("LD_DEBUG", "files")
    for command, serves in [
        ([plait, "devices"], False),
        ([sys.executable, "-c", "import plait; plait.Core().devices()"], False),
        ([plait, "serve", "--help"], True),
    ]:
        loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert ("libgrpc" in loaded, "libplait_server" in loaded) == (serves, serves)
