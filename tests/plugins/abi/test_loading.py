"""Plugins of other releases, and files that are broken or no plugins."""

import json

import numpy as np
import onnx
import pytest


def run_model(plugins, device, *options, status=0):
    """The standard error of a run, whose result is checked if there is one."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 18]>
        linear (float[n, 2] x) => (float[n, 1] y) <float[2, 1] w = {10, 1}, float[1] b = {100}>
        { p = MatMul(x, w)  y = Add(p, b) }""")
    onnx.save(model, plugins.folder / "model.onnx")
    np.save(plugins.folder / "x.npy", np.float32([[1, 2], [3, 4]]))
    arguments = ["model.onnx", "-d", device, "-i", "x=x.npy", "-o", device, *options]
    result = plugins.plait("run", *arguments, status=status)
    if status == 0:
        assert np.load(plugins.folder / device / "y.npy").tolist() == [[112], [134]]
    return result.stderr


@pytest.mark.parametrize("name", ["sample", "own_memory", "older", "ragged", "newer", "mute"])
def test_a_plugin_built_against_the_first_header_runs_a_model(plugins, name):
    plugins.add(name)
    assert "fall back" not in run_model(plugins, name)
    plugins.plait(
        "bench", "model.onnx", "-d", name, "--hint", "throughput", "--profile", "--time", 0.01
    )


def test_broken_plugins_say_why_and_leave_the_others_working(plugins):
    sample = plugins.sample
    thrower = (plugins.program.parents[1] / "tests/plugins/abi/libplait_thrower.so").read_bytes()
    broken = {
        "thrower": (thrower, "its set-up threw"),
        "too_new": (sample, "built for plugin ABI 2, and this runtime has ABI 1"),
        "null": (sample, "plait_plugin returned no table"),
        "sizeless": (sample, "its table gives its size as 0 bytes"),
        "incomplete": (sample, "it lacks [claim, submit]"),
        "unlisted": (sample, "the driver is too old"),
        "nameless": (sample, "it lists a device without a name"),
        "needy": (sample.replace(b"libc.so.6", b"libq.so.6"), "libq.so.6: cannot open"),
        "other": (sample.replace(b"plait_plugin", b"other_symbol"), "it is not a Plait plugin"),
        "foreign": (sample[:18] + b"\x02\x00" + sample[20:], "built for another kind of CPU"),
        "text": (b"not a library\n" * 9, "it is not a shared library"),
        "empty": (b"", "it is not a shared library"),
        **{f"cut{size}": (sample[:size], "it is cut short") for size in (100, 1000, 5000)},
    }
    for name, (content, _) in broken.items():
        plugins.add(name, content)
    plugins.add("sample")
    (plugins.folder / "libplait_folder.so").mkdir()
    (plugins.folder / "libplait_dangling.so").symlink_to("gone")
    causes = {name: cause for name, (_, cause) in broken.items()}
    causes |= {"folder": "it is not a file", "dangling": "No such file"}

    devices = {row["name"]: row for row in json.loads(plugins.plait("devices", "--json").stdout)}
    for name, cause in causes.items():
        assert not devices[name]["available"]
        assert f"libplait_{name}.so" in devices[name]["description"]
        assert cause in devices[name]["description"]
    assert "it is cut short" in run_model(plugins, "cut5000", status=1)
    for device in ("auto", "sample"):
        run_model(plugins, device)


@pytest.mark.parametrize(
    ("name", "message"),
    [("strange_memory", "unknown kind of memory, 77"), ("strange_code", "it stopped")],
)
def test_a_value_from_a_later_release_is_an_error(plugins, name, message):
    plugins.add(name)
    assert message in run_model(plugins, name, status=1)
