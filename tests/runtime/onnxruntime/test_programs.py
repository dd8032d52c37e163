"""Unchanged programs under `python -m plait.onnxruntime`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.accuracy import TOLERANCE
from tests.support.models import FOLDER, ROOT, minilm

PROGRAMS = Path(__file__).with_name("programs.py")
HERE = [sys.executable]
CLIENTS = [ROOT / "tools/python-in", "clients"]
LAUNCHER = ["-m", "plait.onnxruntime"]
SLOW = "fastembed chromadb sentence_transformers optimum_classifier optimum_whisper rapidocr"


def run(*command, check=True):
    quiet = {"ANONYMIZED_TELEMETRY": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}
    variables = os.environ | quiet | {"PYTHONPATH": str(ROOT / "build/dev/python")}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=1800)
    assert not check or done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("python", "name"),
    [
        pytest.param(HERE, "magika"),
        pytest.param(HERE, "piper"),
        *[pytest.param(CLIENTS, n, marks=pytest.mark.slow) for n in [*SLOW.split(), "silero_vad"]],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_package_gives_the_same_results_with_all_its_nodes_on_plait(python, name, tmp_path):
    folder = FOLDER / "clients"
    folder.mkdir(parents=True, exist_ok=True)
    if python is CLIENTS:
        run(ROOT / "tools/espeak", "-w", folder / "speech.wav", "The quick brown fox jumps high.")
    run(*python, PROGRAMS, name, folder, tmp_path / "plain.npz")
    log = run(*python, *LAUNCHER, PROGRAMS, name, folder, tmp_path / "own.npz").stderr
    shares = re.findall(r"Plait runs (\d+) of (\d+) nodes", log)
    assert shares
    assert all(own == total for own, total in shares), log
    assert "Falling back" not in log
    own, plain = (np.load(tmp_path / f"{side}.npz") for side in ("own", "plain"))
    assert own.files == plain.files
    for key, expected in plain.items():
        if expected.dtype.kind == "f":
            limit = TOLERANCE * np.abs(expected).max()
            np.testing.assert_allclose(own[key], expected, rtol=0, atol=limit, strict=True)
        else:
            np.testing.assert_array_equal(own[key], expected, strict=True)


PRELUDE = """
import sys, onnx, numpy as np, onnxruntime as ort
graph = '<ir_version: 10, opset_import: ["" : 21]> m (float[n] x) => (float[n] y) { y = Neg(x) }'
model = onnx.parser.parse_model(graph).SerializeToString()
PLAIT, CPU = "PlaitExecutionProvider", "CPUExecutionProvider"
"""


def launched(tmp_path, code, *arguments, options=(), check=True):
    (tmp_path / "app.py").write_text(PRELUDE + code)
    return run(*HERE, *LAUNCHER, *options, tmp_path / "app.py", *arguments, check=check)


def test_every_way_to_name_providers_gets_plait_just_before_the_cpu(tmp_path):
    code = """
shared = ort.SessionOptions()
azure = "AzureExecutionProvider"
for arguments in [
    {}, {"providers": [CPU]}, {"providers": [(CPU, {})]},
    {"providers": ort.get_available_providers()},
    {"providers": [azure, CPU], "provider_options": [{}, {}]}, {"providers": [PLAIT, CPU]},
    {"provider_options": [{}]}, {"providers": [CPU], "provider_options": []},
    {"sess_options": shared}, {"sess_options": shared},
]:
    session = ort.InferenceSession(model, **arguments)
    assert session.get_providers()[-2:] == [PLAIT, CPU], (arguments, session.get_providers())
    assert session.run(None, {"x": np.float32([1])})[0] == -1
session.set_providers([CPU])
assert session.get_providers() == [PLAIT, CPU]
"""
    lines = launched(tmp_path, code).stderr.splitlines()
    assert lines == ["Plait runs 1 of 1 nodes of a model, in 1 partition"] * 11


def test_a_session_that_saves_its_model_is_left_alone(tmp_path):
    code = """
options = ort.SessionOptions()
options.optimized_model_filepath = sys.argv[1]
assert ort.InferenceSession(model, options).get_providers() == [CPU]
"""
    launched(tmp_path, code, tmp_path / "saved.onnx")
    assert (tmp_path / "saved.onnx").exists()


def test_the_sessions_thread_count_is_passed_on(tmp_path):
    code = """
import os
options = ort.SessionOptions()
options.intra_op_num_threads = int(sys.argv[2])
session = ort.InferenceSession(sys.argv[1], options)
before = len(os.listdir("/proc/self/task"))
ids = np.ones((4, 128), np.int64)
session.run(None, {"input_ids": ids, "attention_mask": ids, "token_type_ids": ids})
print(len(os.listdir("/proc/self/task")) - before)
"""
    one, two = (int(launched(tmp_path, code, minilm(), count).stdout) for count in "12")
    assert one < two


def test_the_script_gets_its_arguments_its_folder_and_its_exit_status(tmp_path):
    (tmp_path / "beside.py").write_text("")
    code = "import beside\nprint(__name__, sys.argv[1:])\nsys.exit(3)"
    done = launched(tmp_path, code, "-o", "--help", options=["-o", "precision=bf16"], check=False)
    assert (done.returncode, done.stdout) == (3, "__main__ ['-o', '--help']\n")


def test_a_wrong_option_and_an_old_onnx_runtime_are_named(tmp_path):
    done = launched(tmp_path, "", options=["-o", "threads=many"], check=False)
    assert done.stderr == "error: option 'threads' is 'many', but must be a whole number from 0\n"
    code = (
        "import plait, onnxruntime; onnxruntime.__version__ = '1.20.1'; plait.onnxruntime.enable()"
    )
    message = run(*HERE, "-c", code, check=False).stderr
    assert "needs onnxruntime 1.24 or later, and this is 1.20.1" in message
