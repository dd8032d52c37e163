"""Each kind of bad input ends with status 1 and a message that names its cause."""

import numpy as np
import pytest

IDS = np.zeros((1, 3), np.int64)
WEIGHTS = np.ones((1, 3), np.float32)

each_device = pytest.mark.parametrize("device", ["cpu", "reference"])


def assert_names(message, *words):
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize("command", ["run", "bench", "inspect"])
def test_missing_file(cli, command):
    assert_names(cli.error(command, "absent.onnx"), "absent.onnx", "no such file")


def test_folder_for_a_file(cli):
    (cli.folder / "somewhere").mkdir()
    assert_names(cli.error("run", "somewhere"), "somewhere")


def test_cut_off_file(cli, lookup):
    lookup.write_bytes(lookup.read_bytes()[:150])
    assert_names(cli.error("run", lookup), "model.onnx", "cut off")


@pytest.mark.parametrize("content", [b"<html>Not found</html>\n", bytes(range(256))])
def test_file_that_is_not_onnx(cli, content):
    (cli.folder / "other.bin").write_bytes(content)
    assert_names(cli.error("run", "other.bin"), "other.bin", "ONNX")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'\x08\0\0\0\0\0\0\0{"w":{}}', ["safetensors", "torch.onnx.export"]),
        (b"\x80\x02\x8a\x0al\xfc\x9cF", ["PyTorch", "torch.onnx.export"]),
        (b'<?xml version="1.0"?>\n<net name="m">', ["OpenVINO", "converted from"]),
    ],
)
def test_file_of_another_framework(cli, content, words):
    (cli.folder / "model.onnx").write_bytes(content)
    assert_names(cli.error("run", "model.onnx"), *words)


def test_empty_file(cli):
    (cli.folder / "model.onnx").touch()
    assert_names(cli.error("run", "model.onnx"), "model.onnx", "empty")


def test_model_that_is_not_cached_while_offline(cli, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(cli.folder))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_names(cli.error("run", "hf:owner/repo"), "owner/repo", "HF_HUB_OFFLINE")


def test_every_unsupported_operator_at_once(cli):
    model = cli.model("""
        odd (float[n] x) => (float[n] y) {
            [first] a = com.example.Twist(x)
            b = Relu(a)
            [second] y = com.example.Braid(b)
        }""")
    assert_names(cli.error("run", model), "Twist", "first", "Braid", "second")


def test_unknown_device(cli, lookup):
    assert_names(cli.error("run", lookup, "-d", "abacus"), "abacus", "cpu", "reference")


def test_unknown_pass(cli, lookup):
    assert_names(cli.error("run", lookup, "--disable-pass", "polish"), "polish")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        pytest.param({"ids": IDS}, ["'weights'"], id="missing"),
        pytest.param({"ids": IDS, "weights": WEIGHTS, "bias": WEIGHTS}, ["'bias'"], id="unknown"),
        pytest.param({"ids": WEIGHTS, "weights": WEIGHTS}, ["'ids'", "f32", "i64"], id="type"),
        pytest.param({"ids": IDS[0], "weights": WEIGHTS}, ["'ids'", "[3]"], id="rank"),
        pytest.param(
            {"ids": IDS, "weights": WEIGHTS[:, :2]},
            ["'weights'", "[1, 2]", "'ids'", "length = 3"],
            id="symbol",
        ),
    ],
)
def test_wrong_inputs(cli, lookup, inputs, words):
    assert_names(cli.error("run", lookup, *cli.inputs(**inputs)), *words)


def test_wrong_size(cli):
    model = cli.model("fixed (float[n, 4] x) => (float[n, 4] y) { y = Relu(x) }")
    assert_names(cli.error("run", model, *cli.inputs(x=WEIGHTS)), "'x'", "[1, 3]", "4")


def test_shape_that_contradicts_the_model(cli, lookup):
    assert_names(cli.error("bench", lookup, "--shape", "ids=8"), "ids=8", "[batch, length]")


@each_device
@pytest.mark.parametrize("index", [26, -27, 2**40])
def test_index_out_of_range(cli, lookup, device, index):
    inputs = cli.inputs(ids=np.array([[0, index, 1]]), weights=WEIGHTS)
    assert_names(cli.error("run", lookup, "-d", device, *inputs), "embed", f"index {index}")


@each_device
def test_failed_allocation(cli, device):
    model = cli.model("outer (float[n, 1] a, float[1, n] b) => (float[n, n] y) { y = Add(a, b) }")
    # The result would take 2**48 bytes, more than a process can address.
    column = np.zeros((2**23, 1), np.float32)
    inputs = cli.inputs(a=column, b=column.T)
    assert_names(cli.error("run", model, "-d", device, *inputs), "memory")


def test_generated_input_too_large_to_allocate(cli, lookup):
    assert_names(cli.error("run", lookup, "--shape", f"ids={2**24}x{2**24}"), "memory")
