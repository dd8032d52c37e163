import os
import subprocess

import pytest


class Plugins:
    """A folder of plugins, and `plait` with it on its path."""

    def __init__(self, program, folder):
        self.program = program
        self.sample = (program.parents[1] / "tests/plugins/abi/libplait_sample.so").read_bytes()
        # The space must survive the command that repeats a failure.
        self.folder = folder / "my plugins"
        self.folder.mkdir()

    def add(self, name, content=None):
        """By default the sample, which behaves as its name says."""
        file = self.folder / f"libplait_{name}.so"
        file.write_bytes(self.sample if content is None else content)

    def plait(self, *arguments, status=0):
        result = subprocess.run(
            [self.program, *map(str, arguments)],
            env=os.environ | {"PLAIT_PLUGIN_PATH": str(self.folder)},
            cwd=self.folder,
            capture_output=True,
            errors="replace",
            timeout=300,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def conform(self, name, *arguments, status=0):
        self.add(name)
        return self.plait("conform", "-d", name, *arguments, status=status)


@pytest.fixture
def plugins(plait, tmp_path):
    return Plugins(plait, tmp_path)
