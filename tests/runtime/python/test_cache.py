"""The compiled-model cache."""

import os
import pickle
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import plait
from tests.runtime.python.models import parse

WIDTH = 256
X = np.random.default_rng(0).standard_normal((3, WIDTH), np.float32)


def weights(seed, columns=WIDTH):
    return np.random.default_rng(seed).standard_normal((WIDTH, columns), np.float32)


def with_constants(graph, **constants):
    model = parse(graph)
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in constants.items())
    return model


def linear(seed=1, columns=WIDTH):
    graph = f"(float[n, {WIDTH}] x) => (y, z) {{ y = MatMul(x, w) z = Neg(y) }}"
    return with_constants(graph, w=weights(seed, columns))


def assert_is_product(y, seed=1, columns=WIDTH):
    np.testing.assert_allclose(y, X @ weights(seed, columns), atol=1e-4)


class Cache:
    def __init__(self, program, folder):
        self.program = program
        self.folder = folder / "cache"
        self.file = folder / "model.onnx"
        onnx.save(linear(), self.file)

    def load(self, model=None, **options):
        source = self.file if model is None else model.SerializeToString()
        return plait.Core().compile(source, cache_dir=self.folder, **{"device": "cpu"} | options)

    def check(self, seed=1, columns=WIDTH, **options):
        assert_is_product(self.load(**options).infer({"x": X})["y"], seed, columns)

    def files(self):
        """The inode and the size of each, which change when it is made again."""
        found = {file: file.stat() for file in self.folder.glob("*")}
        return {file: (status.st_ino, status.st_size) for file, status in found.items()}

    def writer(self, *options, **arguments):
        command = [self.program, "compile", self.file, "--cache-dir", self.folder, *options]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, **arguments)


@pytest.fixture
def cache(plait, tmp_path):
    return Cache(plait, tmp_path)


def is_mapped(file):
    return f"{file}\n" in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("device", ["cpu", "reference", "opencl"])
def test_what_the_command_compiles_is_mapped_by_any_later_load(cache, device):
    output, errors = cache.writer("-d", device).communicate()
    assert errors == ""
    before = cache.files()
    assert [*before] == [Path(output.strip())]
    os.utime(output.strip(), (0, 0))
    model = cache.load(device=device, hint="throughput", threads=3)
    assert_is_product(model.infer({"x": X})["y"])
    assert cache.files() == before
    assert Path(output.strip()).stat().st_mtime > 0
    assert is_mapped(output.strip()) == (device != "opencl")


def test_the_process_that_writes_an_entry_maps_it_and_outlives_it(cache):
    model = cache.load()
    (entry,) = cache.files()
    assert is_mapped(entry)
    assert entry.stat().st_mode & 0o222 == 0
    assert entry.stat().st_size < 1.1 * weights(1).nbytes
    entry.unlink()
    assert_is_product(model.infer({"x": X})["y"])


def test_a_restored_model_has_its_ports_metadata_texts_and_checks(cache):
    source = parse("""(float[n, 2] a, float[m, 2] b) => (y, t) <string[2] names = {"é", "b"}> {
        [sum] y = Add(a, b)  t = Identity(names) }""")
    source.metadata_props.add(key="author", value="a test")
    cache.load(source)
    model, plain = cache.load(source), plait.Core().compile(source.SerializeToString())
    assert (model.inputs, model.outputs) == (plain.inputs, plain.outputs)
    assert model.metadata == {"author": "a test"}
    ones = np.ones((3, 2), np.float32)
    assert model.infer({"a": ones, "b": ones})["t"].tolist() == ["é", "b"]
    with pytest.raises(plait.Error, match="node 'sum'"):
        model.infer({"a": ones, "b": ones[:2]})


def test_sizes_that_depend_on_elements_survive_the_cache(cache):
    source = parse("(float[n] x) => (y) { where = NonZero(x)  y = Add(where, where) }")
    cache.load(source)
    model = cache.load(source)
    assert "From the cache" in model.describe()
    for x in np.float32([0, 1, 0, 2]), np.float32([0, 0]):
        np.testing.assert_array_equal(model.infer({"x": x})["y"], 2 * np.array(x.nonzero()))


def test_branches_keep_their_own_weights(cache):
    source = with_constants(
        f"""(float[n, {WIDTH}] x, bool c) => (y) {{ y = If(c) <
            then_branch = a () => (p) {{ p = MatMul(x, v) }},
            else_branch = b () => (q) {{ q = Identity(w) }}> }}""",
        v=weights(1),
        w=weights(2),
    )
    cache.load(source)
    model = cache.load(source)
    assert is_mapped(*cache.files())
    assert_is_product(model.infer({"x": X, "c": np.array(True)})["y"])
    np.testing.assert_array_equal(model.infer({"x": X, "c": np.array(False)})["y"], weights(2))


def test_each_option_that_changes_the_program_has_its_own_entry(cache):
    choices = [{}, {"precision": "f16"}, {"dimensions": {"n": 3}}, {"outputs": ["z"]}]
    choices.append({"device": "reference"})
    for options in choices * 2:
        expected = plait.Core().compile(cache.file, **{"device": "cpu"} | options)
        model = cache.load(**options)
        assert (model.inputs, model.outputs) == (expected.inputs, expected.outputs)
        np.testing.assert_array_equal(model.infer({"x": X})["z"], expected.infer({"x": X})["z"])
    assert len(cache.files()) == len(choices)


@pytest.mark.parametrize("external", [False, True])
def test_new_weights_of_the_same_size_and_date_are_noticed(cache, external):
    changed = cache.file.with_name("data") if external else cache.file
    for seed in (1, 2):
        changed.unlink(missing_ok=True)
        onnx.save(linear(seed), cache.file, save_as_external_data=external, location="data")
        os.utime(changed, (0, 0))
        cache.check(seed)


def test_weights_that_follow_damage_in_an_unused_node_are_noticed_too(cache, caplog):
    model = parse(f"(float[n, {WIDTH}] x) => (y) {{ y = MatMul(x, w) }}")
    stored = onnx.TensorProto(data_type=1, dims=[WIDTH, WIDTH], data_location=1)
    stored.external_data.add(key="location", value="data")
    for name, value in {"w": stored, "unused": numpy_helper.from_array(X, "damage")}.items():
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], [name], value=value))
    cache.file.write_bytes(model.SerializeToString().replace(b"\x06damage", b"\xffdamage"))
    for seed in (1, 2):
        weights(seed).tofile(cache.file.with_name("data"))
        cache.check(seed)
    assert "cannot be read whole" in caplog.text


def test_a_changed_plugin_does_not_get_the_old_entry(cache, tmp_path):
    cache.writer().communicate()
    code = (cache.program.parents[1] / "lib/plait/libplait_cpu.so").read_bytes()
    (tmp_path / "libplait_cpu.so").write_bytes(code.replace(b"its softmax", b"Its softmax"))
    cache.writer(env=os.environ | {"PLAIT_PLUGIN_PATH": str(tmp_path)}).communicate()
    assert len(cache.files()) == 2


def test_a_damaged_entry_is_made_again(cache):
    cache.load(linear(2))
    other = next(iter(cache.files())).read_bytes()
    entry = Path(cache.writer().communicate()[0].strip())
    whole = entry.read_bytes()
    places = [*np.random.default_rng(0).integers(0, len(whole), 10), *range(-100, 0, 9), 0]
    damaged = [other, whole + b"\0", bytes(len(whole))] + [whole[:place] for place in places]
    for place in places:
        damaged.append(bytearray(whole))
        damaged[-1][place] ^= 4
    for content in damaged:
        entry.unlink()
        entry.write_bytes(content)
        cache.check()
        assert entry.read_bytes() != content


def limited_to(size):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    return limit


def test_a_writer_that_dies_at_any_byte_leaves_no_entry_and_is_cleared_away(cache):
    cache.load()
    ((entry, (_, size)),) = cache.files().items()
    for limit in [*range(0, size, size // 8), size - 17, size - 1]:
        entry.unlink()
        assert cache.writer(preexec_fn=limited_to(limit)).wait() == -signal.SIGXFSZ
        assert [found for _, found in cache.files().values()] == [limit]
        assert not entry.exists()
        cache.check()
        assert [*cache.files()] == [entry]


def test_writers_that_race_or_are_killed_leave_one_right_entry(cache):
    columns = 16 * WIDTH
    onnx.save(linear(1, columns), cache.file)
    start = time.perf_counter()
    entry = Path(cache.writer().communicate()[0].strip())
    seconds = time.perf_counter() - start
    for delay in np.linspace(0, 2 * seconds, 20):
        entry.unlink()
        victim, *others = (cache.writer() for _ in range(3))
        time.sleep(delay)
        victim.kill()
        victim.communicate()
        assert [each.communicate() for each in others] == [(f"{entry}\n", "")] * 2
        inode = entry.stat().st_ino
        cache.check(1, columns)
        assert entry.stat().st_ino == inode


def test_the_models_used_longest_ago_make_room(cache):
    cache.folder.mkdir()
    stranger = cache.folder / "notes.txt"
    stranger.write_bytes(bytes(1 << 20))
    most, entries = int(2.5 * weights(1).nbytes), {}
    for seed in (1, 2, 1, 3):
        before = set(cache.files())
        cache.load(linear(seed), cache_dir_bytes=most)
        entries.setdefault(seed, set(cache.files()) - before)
        time.sleep(0.02)
    assert set(cache.files()) == {stranger} | entries[1] | entries[3]


def test_a_cache_that_cannot_be_written_is_a_warning_but_fails_the_command(cache, caplog):
    cache.check(cache_dir_bytes=1000)
    assert "limit of 1000 bytes" in caplog.text
    assert cache.files() == {}
    cache.folder = cache.file / "cache"
    cache.check()
    assert "Not a directory" in caplog.text
    writer = cache.writer()
    assert "Not a directory\nerror: the model was not cached" in writer.communicate()[1]
    assert writer.returncode == 1


def test_the_command_fails_unless_each_entry_is_there_afterwards(cache):
    entry = Path(cache.writer().communicate()[0].strip())
    entry.unlink()
    entry.mkdir()
    assert "cannot be read back" in cache.writer().communicate()[1]
    entry.rmdir()
    # Either entry fits in the limit, but not both.
    onnx.save(linear(1, 3 * WIDTH), cache.file)
    writer = cache.writer("-d", "cpu,reference", "--cache-dir-size", "1")
    assert "the limit may be too low" in writer.communicate()[1]
    assert writer.returncode == 1


def test_a_model_with_variants_runs_uncached(cache, caplog):
    model = cache.load(parse("(float[n, m] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }"))
    found = model.infer({"x": X, "axes": np.array([0])})["y"]
    np.testing.assert_allclose(found, X.sum(0, keepdims=True), atol=1e-5)
    assert "is compiled for each value of" in caplog.text


def test_errors_are_those_of_an_uncached_load(cache):
    cache.file.unlink()
    with pytest.raises(plait.Error, match=r"cannot load .*model\.onnx.*no such file"):
        cache.load()
    with pytest.raises(plait.Error, match="cache_dir_bytes is 0"):
        cache.load(cache_dir_bytes=0)


def test_a_pickled_model_finds_the_cache_from_another_folder(cache, monkeypatch):
    monkeypatch.chdir(cache.folder.parent)
    pickled = pickle.dumps(plait.Core().compile(cache.file, cache_dir="cache"))
    (entry,) = cache.files()
    entry.unlink()
    monkeypatch.chdir(cache.folder)
    assert_is_product(pickle.loads(pickled).infer({"x": X})["y"])
    assert [*cache.files()] == [entry]
