import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support import traffic
from tests.support.accuracy import relative_error
from tests.support.models import ROOT


def test_mixed_lengths_have_the_stated_distribution():
    lengths = np.array(traffic.mixed_lengths(20_000))
    assert (lengths.min(), np.median(lengths), lengths.max()) == (4, 24, 256)
    assert np.percentile(lengths, 84.13) == pytest.approx(24 * np.exp(0.8), rel=0.03)


def test_batches_are_sorted_within_each_window_and_masked():
    requests = traffic.sentences([1, 3, 2, 4, 9])
    assert traffic.sort_into_batches(requests, window=4, size=3) == [[3, 1, 2], [0], [4]]
    assert traffic.pad_together(requests[:2])["attention_mask"].tolist() == [[1, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize(
    ("actual", "error"),
    [
        ({"y": [1, -3]}, 0.25),
        ({"y": [np.nan, -4]}, np.inf),
        ({"y": [[1, -4]]}, np.inf),
        ({}, np.inf),
    ],
)
def test_a_wrong_output_never_passes_for_a_right_one(actual, error):
    arrays = {name: np.array(values) for name, values in actual.items()}
    assert relative_error(arrays, {"y": np.array([1, -4])}) == error


@pytest.mark.parametrize(
    ("row", "ratios"), [("minilm-16", 1), pytest.param("minilm-mixed", 3, marks=pytest.mark.slow)]
)
def test_the_comparison_runs_to_its_summary(row, ratios):
    options = [row, "--runs", "1", "--rounds", "1", "--seconds", "0.01", "--no-search"]
    command = [sys.executable, "-m", "bench.suites.compare", *options]
    text = subprocess.check_output(command, cwd=ROOT, text=True)
    for name in ("Plait", "ONNX Runtime", "OpenVINO"):
        assert re.search(rf"^  {name} \d", text, re.MULTILINE)
    summary = re.findall(r"^\| MiniLM.* \| [\d.]+x \| [\d.]+ to [\d.]+ \|$", text, re.MULTILINE)
    assert len(summary) == ratios


@pytest.mark.slow
def test_the_curve_has_a_line_for_each_runtime(tmp_path):
    options = ["--requests", "8", "--output", tmp_path / "curve.svg"]
    subprocess.run([sys.executable, "-m", "bench.suites.curve", *options], cwd=ROOT, check=True)
    for name in ("Plait", "ONNX Runtime", "OpenVINO"):
        assert f">{name}" in (tmp_path / "curve.svg").read_text()
