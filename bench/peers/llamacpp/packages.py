"""llama.cpp's Python packages. They are in no environment, so CI never builds them."""

import importlib
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import ModuleType


@cache
def folder() -> str:
    result = subprocess.run([Path(__file__).with_name("install")], stdout=subprocess.PIPE)
    if result.returncode:
        sys.exit("error: could not build llama.cpp; run the command again to retry")
    return result.stdout.decode().rstrip("\n")


def imported(module: str) -> ModuleType:
    """llama_cpp, gguf or safetensors."""
    if folder() not in sys.path:
        sys.path.insert(0, folder())
    return importlib.import_module(module)
