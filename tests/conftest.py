"""What every Python test shares: the built command line."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

# ONNX Runtime is the oracle of many tests, and must not report them to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def plait() -> Path:
    """The path of the `plait` program: $PLAIT_BINARY, or that of the dev preset."""
    path = Path(os.environ.get("PLAIT_BINARY", ROOT / "build/dev/bin/plait")).absolute()
    if not path.is_file():
        pytest.fail(f"{path} is not built: run ./plait test, or set PLAIT_BINARY", pytrace=False)
    return path
