"""Models that are large in nodes or in weights."""

import resource
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from bench.drivers.plait_runner import PlaitRunner
from tests.support import graphs
from tests.support.accuracy import TOLERANCE, relative_error

NODES = 10_000
# Recursion on the depth of a graph would have 26 bytes for each node.
STACK = 256 * 1024


@pytest.mark.parametrize("form", graphs.FORMS)
def test_the_depth_of_a_graph_takes_no_stack(cli, form):
    x = np.random.default_rng(0).standard_normal((3, graphs.WIDTH), np.float32)
    model = graphs.generate(form, NODES)
    (cli.folder / "model.onnx").write_bytes(model)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(model, options).run(None, {"x": x})
    for device in ("cpu", "reference"):
        subprocess.run(
            [cli.program, "run", "model.onnx", "-d", device, *cli.inputs(x=x), "-o", "."],
            cwd=cli.folder,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (STACK, STACK)),
            stdout=subprocess.DEVNULL,
            check=True,
        )
        assert relative_error({"y": np.load(cli.folder / "y.npy")}, {"y": expected}) <= TOLERANCE


# The table alone has over 2^31 bytes, so that the matrix lies beyond that offset.
ROWS, WIDTH = 2**19 + 1024, 1024
TABLE_BYTES, MATRIX_BYTES = 4 * ROWS * WIDTH, 4 * WIDTH * WIDTH
BLOCK = np.random.default_rng(0).standard_normal((1024, WIDTH), np.float32)
MATRIX = np.random.default_rng(1).standard_normal((WIDTH, WIDTH), np.float32)


def table_rows(ids):
    """No two rows are alike."""
    return BLOCK[ids % len(BLOCK)] + (ids // len(BLOCK)).astype(np.float32)[:, None] / 256


def write_table(file):
    for first in range(0, ROWS, len(BLOCK)):
        file.write(table_rows(first + np.arange(len(BLOCK))).data)


def tensor(name, rows):
    return onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=[rows, WIDTH])


def with_external_data(model, path):
    for name, rows, offset in [("table", ROWS, 0), ("matrix", WIDTH, TABLE_BYTES)]:
        weights = tensor(name, rows)
        weights.data_location = onnx.TensorProto.EXTERNAL
        weights.external_data.add(key="location", value="weights.bin")
        weights.external_data.add(key="offset", value=str(offset))
        model.graph.initializer.append(weights)
    path.write_bytes(model.SerializeToString())
    with path.with_name("weights.bin").open("wb") as file:
        write_table(file)
        file.write(MATRIX.data)


def field_header(number, size):
    encoded = bytearray([number * 8 + 2])
    while size >= 128:
        encoded.append(size % 128 + 128)
        size //= 128
    return bytes([*encoded, size])


def in_one_file(model, path):
    """Protobuf's own writer stops at 2 GB."""

    def initializer_header(name, rows, size):
        header = tensor(name, rows).SerializeToString() + field_header(9, size)
        return field_header(5, len(header) + size) + header

    before = model.graph.SerializeToString() + initializer_header("table", ROWS, TABLE_BYTES)
    after = initializer_header("matrix", WIDTH, MATRIX_BYTES) + MATRIX.tobytes()
    model.ClearField("graph")
    with path.open("wb") as file:
        file.write(model.SerializeToString())
        file.write(field_header(7, len(before) + TABLE_BYTES + len(after)) + before)
        write_table(file)
        file.write(after)


@pytest.mark.slow
@pytest.mark.parametrize("write", [with_external_data, in_one_file])
def test_over_2_gb_of_weights(cli, write):
    path = cli.model(f"""
        embed (int64[n] ids) => (float[n, {WIDTH}] y) {{
            rows = Gather(table, ids)
            y = MatMul(rows, matrix)
        }}""")
    ids = np.array([0, 1, 2**18, 2**19 - 1, 2**19, 2**19 + 1, ROWS - 1])
    expected = {"y": table_rows(ids).astype(np.float64) @ MATRIX}
    try:
        write(onnx.load(path), path)
        # A model's files may be overwritten, so only the cache's table can stay on disk.
        for device, cache, resident_weights in [
            ("cpu", "", TABLE_BYTES + MATRIX_BYTES),
            ("reference", "", TABLE_BYTES + MATRIX_BYTES),
            ("cpu", str(cli.folder), MATRIX_BYTES),
        ]:
            options = {"device": device, "cache_dir": cache}
            with PlaitRunner(path, [{"ids": ids}], "latency", 2, 1, **options) as runner:
                assert relative_error(runner.outputs()[0], expected) <= TOLERANCE
            assert runner.memory_after_loading <= 1.3 * resident_weights + 50e6
    finally:
        # pytest keeps the folders of its last runs.
        for file in cli.folder.iterdir():
            file.unlink()
