"""A model's variants, branches and loop bodies hold one copy of its weights, and keep it."""

import os
import shutil
import threading
import time

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import plait
from tests.runtime.execute.compiled import floats, ints
from tests.runtime.python import interpreter

WIDTH = 2048
WEIGHT_BYTES = 4 * WIDTH * WIDTH

REDUCE = """(float[n, k] x, int64[1] axes) => (y) {
    p = MatMul(x, w)
    shape = Constant <value_ints = [1, 1, 1, 1, 2, 2, 2, -1]> ()
    r = Reshape(p, shape)
    y = ReduceSum <keepdims = 0> (r, axes)
}"""
PRODUCT = "(float[n, k] x) => (y) { y = MatMul(x, w) }"
BRANCHES = """(float[n, k] x, bool first) => (y) {
    y = If(first) <then_branch = a () => (p) { p = MatMul(x, w) },
                   else_branch = b () => (q) { m = Neg(x) q = MatMul(m, w) }>
}"""
LOOPS = """(float[n, k] x, int64 count) => (y) {
    h = MatMul(x, w)
    g = Loop(count, , h)
        <body = a (int64 i, bool go, float[n, k] s) => (go, t) { t = MatMul(s, w) }>
    y = Loop(count, , g)
        <body = b (int64 j, bool on, float[n, k] u) => (on, v) { v = MatMul(u, w) }>
}"""


def save(path, graph, w, external=False):
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    model = onnx.parser.parse_model(f"{header} model {graph.replace(' k]', f' {len(w)}]')}")
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="data")
    return path


def growth(script):
    """How much the resident memory of a new process grows after the script calls `start()`."""
    prelude = f"""
import numpy as np, plait
x = np.ones((1, {WIDTH}), np.float32)
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096
def start():
    global before
    before = resident()
"""
    lines = [line.strip() for line in script.splitlines()]
    return int(interpreter.run("\n".join([*lines, "print(resident() - before)"]), 0, prelude)[0])


@pytest.fixture(params=["cpu", "reference", pytest.param("opencl", marks=pytest.mark.slow)])
def device(request):
    return request.param


def test_variants_share_their_weights(tmp_path, device):
    path = save(tmp_path / "model.onnx", REDUCE, floats(WIDTH, WIDTH))
    # A first model has the driver build the kernels, which takes memory of its own.
    grown = growth(f"""
        core = plait.Core()
        def run(model, axes): [model.infer(dict(x=x, axes=np.array([axis]))) for axis in axes]
        run(core.compile("{path}", device="{device}"), range(8) if "{device}" == "opencl" else [])
        model = core.compile("{path}", device="{device}")
        run(model, [0])
        start()
        run(model, range(1, 8))
    """)
    assert grown < WEIGHT_BYTES / 2


def test_new_scales_for_a_resize_take_no_memory(tmp_path):
    graph = """(float[n, k] x, float[2] scales) => (y) {
        p = MatMul(x, w)  y = Resize(p, , scales) }"""
    path = save(tmp_path / "model.onnx", graph, floats(WIDTH, 2 * WIDTH))
    grown = growth(f"""
        model = plait.Core().compile("{path}", device="cpu")
        def run(scale): model.infer(dict(x=x, scales=np.float32([1, scale])))
        run(0.5)
        start()
        for tenths in range(11, 27): run(tenths / 10)
    """)
    assert grown < 2e6


def test_a_stream_keeps_the_activations_of_few_variants(tmp_path):
    path = save(tmp_path / "model.onnx", REDUCE, floats(8, WIDTH))
    grown = growth(f"""
        model = plait.Core().compile("{path}", device="cpu")
        x = np.ones(({WIDTH}, 8), np.float32)
        def run(axes): [len(model.infer(dict(x=x, axes=np.array([axis])))) for axis in axes]
        run([7, -1, 7])
        start()
        run([4, 5, 6, -2, -3, -4, 7])
    """)
    assert grown < 3 * WEIGHT_BYTES


@pytest.mark.parametrize("graph", [BRANCHES, LOOPS], ids=["branches", "loops"])
def test_subgraphs_share_their_weights(tmp_path, graph, device):
    path = save(tmp_path / "model.onnx", graph, floats(WIDTH, WIDTH))
    # The other models fill the buffers that a GPU's uploads pass through.
    grown = growth(f"""
        core = plait.Core()
        others = [core.compile("{path}", device="{device}") for _ in range(3)]
        start()
        model = core.compile("{path}", device="{device}")
    """)
    assert grown < 1.5 * WEIGHT_BYTES


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_the_cache_keeps_shared_weights_once(tmp_path, device):
    w, x = floats(256, 256), floats(3, 256)
    path = save(tmp_path / "model.onnx", BRANCHES, w)
    for _ in range(2):
        model = plait.Core().compile(path, device=device, cache_dir=tmp_path / "cache")
        for first, sign in ((True, 1), (False, -1)):
            y = model.infer({"x": x, "first": np.array(first)})["y"]
            np.testing.assert_allclose(y, sign * x @ w, atol=1e-4)
    [entry] = (tmp_path / "cache").iterdir()
    assert entry.stat().st_size < 1.5 * w.nbytes
    assert entry.stat().st_mode & 0o222 == 0


def test_shared_weights_outlive_the_variant_that_made_them(tmp_path):
    w, x = floats(256, 256), floats(1, 256)
    graph = REDUCE.replace("int64[1] axes", "int64[2] axes")
    model = plait.Core().compile(save(tmp_path / "model.onnx", graph, w))
    product = (x @ w).reshape(1, 1, 1, 1, 2, 2, 2, -1)
    for axes in [(a, b) for a in range(8) for b in range(a)]:
        y = model.infer({"x": x, "axes": ints(axes)})["y"]
        np.testing.assert_allclose(y, product.sum(axes), atol=1e-3, strict=True)


@pytest.mark.parametrize("external", [False, True])
def test_a_later_variant_has_the_weights_that_were_loaded(tmp_path, external):
    w, x = floats(128, 128), floats(1, 128)
    path = save(tmp_path / "live/model.onnx", REDUCE, w, external)
    other = save(tmp_path / "other/model.onnx", REDUCE, -w, external)
    model = plait.Core().compile(path)
    product = (x @ w).reshape(1, 1, 1, 1, 2, 2, 2, -1)
    changes = {
        4: lambda file: shutil.copyfile(other.with_name(file.name), file),
        5: lambda file: os.truncate(file, 0),
    }
    for axis, change in changes.items():
        for file in path.parent.iterdir():
            change(file)
        y = model.infer({"x": x, "axes": ints([axis])})["y"]
        np.testing.assert_allclose(y, product.sum(axis), atol=1e-3, strict=True)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("cached", [False, True])
def test_copying_over_a_model_while_it_compiles_gives_one_model_or_an_error(
    tmp_path, external, cached
):
    def filled(name, value):
        w = np.full((1024, 1024), value, np.float32)
        path = save(tmp_path / name / "model.onnx", PRODUCT, w, external)
        return path.with_name("data") if external else path

    def result():
        options = {"cache_dir": tmp_path / "cache"} if cached else {}
        model = plait.Core().compile(live.with_name("model.onnx"), **options)
        return set(model.infer({"x": np.ones((1, 1024), np.float32)})["y"].flat)

    def copy():
        for turn in range(40):
            shutil.copyfile(sources[turn % 2], live)
            time.sleep(0.001 * (turn % 10))

    live = filled("live", 1)
    sources = [filled("ones", 1), filled("twos", 2)]
    copier = threading.Thread(target=copy)
    copier.start()
    while copier.is_alive():
        try:
            assert result() in ({1024}, {2048})
        except plait.Error as error:
            assert "cannot load" in str(error)
    for source, expected in zip(sources, ({1024}, {2048}), strict=True):
        shutil.copyfile(source, live)
        assert result() == expected


def test_a_stream_keeps_no_value_that_passes_between_stages(tmp_path):
    nodes = " ".join(
        f"""x{i + 1} = If(c) <then_branch = t{i} () => (a{i}) {{ a{i} = Neg(x{i}) }},
                             else_branch = e{i} () => (b{i}) {{ b{i} = Abs(x{i}) }}>"""
        for i in range(16)
    )
    path = save(tmp_path / "m.onnx", f"(float[n] x0, bool c) => (x16) {{ {nodes} }}", floats(1))
    grown = growth(f"""
        model = plait.Core().compile("{path}", device="cpu")
        x = np.ones({WEIGHT_BYTES // 2}, np.float32)
        start()
        for c in True, False: model.infer(dict(x0=x, c=np.array(c)))
    """)
    assert grown < 4 * 2 * WEIGHT_BYTES
