"""What each command prints and writes."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest

IDS = np.array([[3, 1, 2]])
WEIGHTS = np.array([[1, -2, 0.5]], np.float32)


def test_version(cli):
    assert re.fullmatch(r"plait \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_help_lists_the_commands(cli):
    for text in (cli("--help").stdout, cli(status=2).stderr):
        assert {"run", "bench", "inspect", "devices", "conform"} <= set(text.split())


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("fly", "fly"),
        ("run", "MODEL"),
        ("run a.onnx b.onnx", "b.onnx"),
        ("run m.onnx --fast", "--fast"),
        ("run m.onnx -i x.npy", "NAME=FILE.npy"),
        ("run m.onnx -i x=a.npy -i x=b.npy", "'x' is given twice"),
        ("run m.onnx -i x=a.npy --shape x=1", "--shape"),
        ("bench m.onnx --shape x=1,2", "NAME=1x4..256"),
        ("bench m.onnx --hint speed", "throughput"),
        ("bench m.onnx --time 0", "--time"),
        ("bench m.onnx --time nan", "--time"),
        ("bench m.onnx --in-flight 0", "--in-flight"),
        ("bench m.onnx --threads -1", "--threads"),
        ("conform", "--device"),
    ],
)
def test_wrong_usage_exits_with_2(cli, arguments, named):
    assert named in cli.error(*arguments.split(), status=2)


def test_devices_agree_in_both_forms(cli):
    devices = json.loads(cli("devices", "--json").stdout)
    assert {"cpu", "reference"} <= {device["name"] for device in devices if device["available"]}
    lines = cli("devices").stdout.splitlines()
    assert [line.split()[0] for line in lines] == [device["name"] for device in devices]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-d reference",
        "-d cpu --hint throughput --threads 2 --streams 2",
        "--disable-pass all",
        "--disable-pass weave",
    ],
)
def test_run_writes_the_outputs(cli, lookup, options):
    outputs = cli.infer(lookup, {"ids": IDS, "weights": WEIGHTS}, *options.split())
    np.testing.assert_array_equal(outputs["y"], np.float32([[30, -20, 10]]), strict=True)


def test_run_summarises_the_outputs(cli, lookup):
    result = cli("run", *cli.inputs(ids=IDS, weights=WEIGHTS), lookup)
    assert result.stdout == "y  f32 [1, 3]\n  values 30 -20 10\n  min -20, max 30, mean 6.66667\n"
    assert result.stderr == ""


def test_run_counts_values_that_are_not_finite(cli, lookup):
    weights = np.float32([[np.nan, np.inf, 1]])
    summary = cli("run", lookup, *cli.inputs(ids=IDS, weights=weights)).stdout
    assert "min 20, max 20, mean 20\n  NaN or infinite: 2\n" in summary


def test_run_says_that_it_generates_inputs(cli, lookup):
    result = cli("run", lookup, "--shape", "ids=2x5")
    assert "generated inputs" in result.stderr
    assert re.search(r"weights +f32 +\[2, 5\]", result.stderr)
    assert result.stdout.startswith("y  f32 [2, 5]\n")
    assert cli("run", lookup, "--shape", "ids=2x5").stdout == result.stdout


def test_output_names_stay_inside_the_folder(cli, lookup):
    model = onnx.load(lookup)
    model.graph.output[0].name = model.graph.node[-1].output[0] = "../up/y"
    onnx.save(model, lookup)
    cli("run", lookup, "-o", "new/out")
    written = [str(path.relative_to(cli.folder)) for path in cli.folder.rglob("*.npy")]
    assert written == ["new/out/..%2Fup%2Fy.npy"]


def test_a_failed_write_is_a_failure(cli, lookup):
    assert "Not a directory" in cli.error("run", lookup, "-o", lookup / "out")
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = subprocess.run([cli.program, "devices"], stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (1, b"error: cannot write to standard output\n")


def test_conform_counts_the_chosen_cases(cli):
    text = cli("conform", "-d", "cpu", "--filter", "softmax", "--seed", 7).stdout
    assert re.search(r"^cpu: [1-9]\d* passed, \d+ declined, 0 wrong$", text, re.MULTILINE)
    assert "knit" in cli.error("conform", "-d", "cpu", "--filter", "knit")
    assert "abacus" in cli.error("conform", "-d", "abacus")


def test_inspect_shows_the_interface_and_the_devices(cli, lookup):
    text = cli("inspect", lookup, "-d", "reference").stdout
    interface = (
        "Inputs\n  ids      i64  [batch, length]\n  weights  f32  [batch, length]\n\n"
        "Outputs\n  y  f32  [batch, length]\n\n"
    )
    assert text.startswith(interface)
    assert "reference" in text.removeprefix(interface)


@pytest.mark.parametrize(
    ("options", "streams", "in_flight"),
    [
        ("--hint latency --threads 2", 2, 1),
        ("--hint throughput --threads 2", 2, 32),
        ("--hint throughput --streams 1 --in-flight 3000", 1, 3000),
    ],
)
def test_bench_reports_consistent_figures(cli, lookup, options, streams, in_flight):
    arguments = ["--shape", "ids=1x4..9", "--time", 0.1, "--json", *options.split()]
    report = json.loads(cli("bench", lookup, *arguments).stdout)
    assert (report["streams"], report["in_flight"]) == (streams, in_flight)
    assert report["shapes"] == ["ids=1x4..9", "weights=1x4..9"]
    assert report["seconds"] >= 0.1
    assert report["throughput"] == pytest.approx(report["requests"] / report["seconds"])
    latencies = [report["latency_ms"][key] for key in ("min", "p50", "p90", "p99", "max")]
    assert latencies == sorted(latencies)
    assert latencies[0] > 0
    assert report["peak_memory_bytes"] >= report["peak_memory_serving_bytes"] > 0
    assert "profile" not in report


def test_bench_profiles_the_measured_requests(cli, lookup):
    arguments = ["bench", lookup, "-d", "reference", "--time", 0.1, "--profile"]
    report = json.loads(cli(*arguments, "--json").stdout)
    calls = {step["node"]: step["calls"] for step in report["profile"]}
    assert calls["embed"] == calls["scale"] == report["requests"]
    text = cli(*arguments).stdout
    for words in ("requests/s", "p99", "peak memory", "embed", "scale"):
        assert words in text


@pytest.mark.parametrize("hint", ["latency", "throughput"])
def test_bench_stops_at_a_failed_request(cli, lookup, hint):
    inputs = cli.inputs(ids=IDS + 100, weights=WEIGHTS)
    assert "103" in cli.error("bench", lookup, *inputs, "--hint", hint, "--time", 1e6)
