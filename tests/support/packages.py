"""Wheels that are only unpacked, for the models and the code in them."""

import os
import subprocess
import sys
from pathlib import Path


def unpacked(requirement: str, folder: Path) -> Path:
    """The wheel's files, without its dependencies. Only the first use needs the network."""
    target = folder / requirement.replace("==", "-")
    if not target.exists():
        unfinished = folder / f"{target.name}.{os.getpid()}"
        options = "--quiet --no-deps --no-compile --only-binary :all: --root-user-action ignore"
        pip = [sys.executable, "-m", "pip", "install", *options.split()]
        subprocess.check_call([*pip, "--target", str(unfinished), requirement], stdout=sys.stderr)
        unfinished.replace(target)
    return target
