import subprocess

import numpy as np
import onnx
import pytest


class CommandLine:
    """Runs `plait` in a folder of its own."""

    def __init__(self, program, folder):
        self.program = program
        self.folder = folder

    def __call__(self, *arguments, status=0):
        command = [self.program, *map(str, arguments)]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result

    def error(self, *arguments, status=1):
        """The message of a command that must fail."""
        result = self(*arguments, status=status)
        assert result.stdout == ""
        _, found, message = f"\n{result.stderr}".partition("\nerror: ")
        assert found, result.stderr
        return message

    def model(self, graph):
        """Saves a graph, given in ONNX's text syntax."""
        header = '<ir_version: 8, opset_import: ["" : 18, "com.example" : 1]>'
        path = self.folder / "model.onnx"
        onnx.save(onnx.parser.parse_model(header + graph), path)
        return path

    def inputs(self, **arrays):
        """Saves arrays, and returns the options that pass them."""
        options = []
        for name, array in arrays.items():
            np.save(self.folder / f"{name}.npy", array)
            options += ["-i", f"{name}={name}.npy"]
        return options

    def infer(self, model, inputs, *options):
        self("run", model, *self.inputs(**inputs), "-o", "out", *options)
        return {file.stem: np.load(file) for file in (self.folder / "out").iterdir()}


@pytest.fixture
def cli(plait, tmp_path):
    return CommandLine(plait, tmp_path)


@pytest.fixture
def lookup(cli):
    """A small model in the shape of a text model: two inputs that share their symbols."""
    return cli.model("""
        lookup (int64[batch, length] ids, float[batch, length] weights) => (float[batch, length] y)
        <float[26] table = {0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150,
                            160, 170, 180, 190, 200, 210, 220, 230, 240, 250}>
        {
            [embed] found = Gather(table, ids)
            [scale] y = Mul(found, weights)
        }""")
