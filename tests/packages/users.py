"""Uses Plait as those who have installed it do, and holds the results against ONNX Runtime's."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime

from tests.support import models

MINILM = f"hf:{models.MINILM_REPOSITORY}"
IDS = np.array([[101, 7592, 2088, 2003, 2182, 102]])
INPUTS = {"input_ids": IDS, "attention_mask": IDS * 0 + 1, "token_type_ids": IDS * 0}


def settings():
    """This process's environment, without what ./plait has added."""
    own = ("CONDA_", "CMAKE_", "PLAIT_", "PYTHON", "LD", "CCACHE_BASEDIR")
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(own) and name not in ("CC", "CXX")
    }
    tools = Path(os.environ.get("CONDA_PREFIX", "/nowhere"), "bin")
    return kept | {"PATH": ":".join(each for each in os.get_exec_path() if Path(each) != tools)}


def run(*command, cwd=None, **variables):
    words = list(map(str, command))
    result = subprocess.run(
        words, cwd=cwd, env=settings() | variables, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{words}\n{result.stdout[-5000:]}\n{result.stderr[-5000:]}"
    return result.stdout


@functools.cache
def expected():
    return onnxruntime.InferenceSession(models.minilm()).run(None, INPUTS)[0].ravel()


def check(output):
    largest = np.abs(expected()).max()
    np.testing.assert_allclose(np.ravel(output), expected(), rtol=0, atol=1e-4 * largest)


def check_command(plait, folder, device="cpu", **variables):
    options = []
    for name, array in INPUTS.items():
        np.save(folder / name, array)
        options += ["-i", f"{name}={name}.npy"]
    run(plait, "run", MINILM, "-d", device, *options, "-o", "out", cwd=folder, **variables)
    check(np.load(folder / "out/last_hidden_state.npy"))


def build_project(folder, *options, cmake="cmake"):
    """The program of user/, built in `folder`."""
    shutil.copytree(Path(__file__).with_name("user"), folder / "user")
    run(cmake, "-S", folder / "user", "-B", folder / "build", *options)
    run(cmake, "--build", folder / "build")
    return folder / "build/user"


def check_program(program):
    error, values = run(program, MINILM, *IDS[0]).split("\n")
    assert "token_type_ids" in error
    check(np.array(values.split(), float))
