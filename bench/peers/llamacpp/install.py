"""llama.cpp, built for this CPU on first use. It is in no environment, so CI never builds it."""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from tests.support.models import ROOT

FOLDER = Path(os.environ.get("PLAIT_LLAMA_CPP_DIR") or ROOT / "build/llama.cpp")
# The tests' environment has the rest of what these import.
PACKAGES = ("llama-cpp-python==0.3.38", "diskcache==5.6.4", "gguf==0.19.0", "safetensors==0.8.0")
CMAKE_ARGS = "-DGGML_NATIVE=ON -DGGML_LLAMAFILE=ON -DLLAVA_BUILD=OFF -DLLAMA_BUILD_TOOLS=OFF"


def install(target: Path) -> None:
    # Its threads are OpenMP's, which GCC has and the environment's Clang lacks.
    if not shutil.which("g++"):
        sys.exit("error: building llama.cpp needs g++, which is not on PATH")
    print(f"Building llama.cpp into {target}, which takes minutes", file=sys.stderr)
    of_conda = ("CMAKE_PREFIX_PATH", "CONDA_PREFIX", "LDFLAGS")
    variables = {name: value for name, value in os.environ.items() if name not in of_conda}
    variables |= {"CC": "gcc", "CXX": "g++", "CMAKE_ARGS": CMAKE_ARGS}
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        unfinished = Path(folder, "packages")
        # A wheel, even one in pip's cache, may be for another CPU.
        options = ["--quiet", "--no-deps", "--no-cache-dir", "--no-binary=llama-cpp-python"]
        command = [sys.executable, "-m", "pip", "install", f"--target={unfinished}", *options]
        if subprocess.run([*command, *PACKAGES], env=variables, stdout=sys.stderr).returncode:
            sys.exit("error: pip could not install llama.cpp")
        unfinished.replace(target)


def imported(module: str) -> ModuleType:
    """A module of one of the PACKAGES."""
    target = FOLDER.resolve() / PACKAGES[0].replace("==", "-")
    if not target.exists():
        install(target)
    if str(target) not in sys.path:
        sys.path.insert(0, str(target))
    return importlib.import_module(module)
