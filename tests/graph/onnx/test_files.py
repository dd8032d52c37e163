"""Files as ONNX's own writer makes them, whole and damaged."""

import random
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.graph.onnx.runner import assert_matches, parse

MODEL = """(float[n, 1, 4, 4] x) => (y)
    <float[2, 1, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, int64[2] flat = {0, -1},
     int64[2] at = {1, 0}> {
    c = Conv<pads = [1, 0, 1, 0]>(x, w)
    p = AveragePool<kernel_shape = [2, 2]>(c)
    r = Reshape(p, flat)
    g = Gather<axis = 1>(r, at)
    y = Softmax(g)
}"""


def run_file(plait, path, *options):
    command = [plait, "run", path, *options]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)


def constants_model(tensors):
    outputs = [onnx.ValueInfoProto(name=tensor.name) for tensor in tensors]
    return helper.make_model(helper.make_graph([], "constants", [], outputs, tensors))


@pytest.mark.parametrize("raw", [False, True], ids=["listed", "raw"])
def test_each_type_loads_from_either_encoding(infer, raw):
    names = "FLOAT DOUBLE FLOAT16 BFLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
    arrays, tensors = [], []
    for name in names.split():
        number = getattr(onnx.TensorProto, name)
        array = np.array([[0, 1, -2], [100, -1, 7]]).astype(helper.tensor_dtype_to_np_dtype(number))
        arrays.append(array)
        tensors.append(helper.make_tensor(name, number, array.shape, array, raw=raw))
    for actual, expected in zip(infer(constants_model(tensors), {}), arrays, strict=True):
        assert_matches(actual, expected, rtol=0, atol=0)


def test_external_data_loads(plait, tmp_path):
    arrays = {"odd": np.arange(3, dtype=np.uint8), "wide": np.arange(5, dtype=np.float64)}
    model = constants_model([numpy_helper.from_array(v, name) for name, v in arrays.items()])
    onnx.save(
        model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0
    )
    result = run_file(plait, tmp_path / "m.onnx", "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    for name, expected in arrays.items():
        assert_matches(np.load(tmp_path / f"{name}.npy"), expected)


def test_a_file_cut_off_is_said_to_be(plait, tmp_path):
    model = parse(MODEL)
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for size in range(1, len(whole), 7):
        (tmp_path / "cut.onnx").write_bytes(whole[:size])
        result = run_file(plait, tmp_path / "cut.onnx")
        assert result.returncode == 1
        assert "cut.onnx': the file is cut off" in result.stderr


def test_a_damaged_file_runs_or_gives_an_error(plait, tmp_path):
    whole = parse(MODEL).SerializeToString()
    for seed in range(200):
        generator = random.Random(seed)
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] = generator.randrange(256 if seed % 2 else 8)
        (tmp_path / "damaged.onnx").write_bytes(damaged)
        result = run_file(plait, tmp_path / "damaged.onnx")
        assert result.returncode in (0, 1), f"seed {seed}: {result.stderr}"
        assert ("error: " in result.stderr) == (result.returncode == 1), f"seed {seed}"
