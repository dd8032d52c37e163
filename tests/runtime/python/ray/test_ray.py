import subprocess
from pathlib import Path

import pytest


@pytest.mark.slow
def test_on_a_cluster_of_two_nodes():
    subprocess.run([Path(__file__).parents[4] / "tools/test-ray"], check=True)
