"""A model's name that cannot work gets the one that does, wherever it is given."""

import subprocess
import sys

import onnx
import pytest

import plait as package
from tests.runtime.python.models import parse
from tests.runtime.python.text import table
from tests.runtime.python.text.hub import Hub


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)
    monkeypatch.chdir(tmp_path)
    with Hub(tmp_path / "cache", monkeypatch) as running:
        yield running


@pytest.fixture(params=["Core.compile", "Generator", "run", "generate", "serve"])
def error_for(request, plait):
    def from_python(name):
        with pytest.raises(package.Error) as caught:
            (package.Generator if request.param == "Generator" else package.Core().compile)(name)
        assert caught.value.code == "not_found"
        return str(caught.value)

    def from_command(name):
        rest = {"generate": ["--prompt", "a"], "serve": ["--http-port", "0", "--grpc-port", "0"]}
        command = [plait, request.param, name, *rest.get(request.param, [])]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode == 1, result.stderr
        return result.stderr

    return from_command if request.param.islower() else from_python


def test_a_name_without_its_scheme(hub, error_for):
    assert "on the Hugging Face hub, write hf:owner/repo" in error_for("owner/repo")


def test_a_repository_with_other_onnx_files(hub, error_for, tmp_path):
    (tmp_path / "a/onnx").mkdir(parents=True)
    for name in "onnx/encoder.onnx", "small.onnx", "config.json":
        (tmp_path / "a" / name).touch()
    hub.push(tmp_path / "a")
    names = "ONNX files:\n  hf:owner/repo/onnx/encoder.onnx\n  hf:owner/repo/small.onnx"
    assert error_for("hf:owner/repo").rstrip().endswith(names)


def test_a_repository_with_no_onnx_file(hub, error_for, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/model.safetensors").touch()
    hub.push(tmp_path / "a")
    assert "\n  optimum-cli export onnx --model owner/repo repo" in error_for("hf:owner/repo")


def test_a_model_that_is_no_decoder_says_which_input_shows_it(tmp_path):
    folder = table.save(tmp_path / "a", {})
    graph = "(int64[b, n] input_ids, float[b, m] inputs_embeds) => (y) { y = Neg(input_ids) }"
    onnx.save(parse(graph), next(folder.rglob("model.onnx")))
    with pytest.raises(package.Error) as caught:
        package.Generator(folder)
    assert str(caught.value).endswith(
        "model.onnx': cannot generate with this model: its input 'inputs_embeds' is not one that a "
        "decoder has"
    )
