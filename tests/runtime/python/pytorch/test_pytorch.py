"""The other files here need PyTorch, so pytest collects them only when this one names them."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.slow
@pytest.mark.parametrize("file", ["interplay.py", "resize.py", "speech.py"])
def test_in_the_export_environment(file):
    python = HERE.parents[3] / "tools/python-in"
    subprocess.run([python, "export", "-m", "pytest", "-q", HERE / file], check=True)
