"""./plait's decisions, with programs that log their calls in place of conda, CMake and Ninja."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PROGRAMS = {
    "micromamba": """
        prefix=$5
        mkdir -p "$prefix/bin"
        [ ! -e "$HOME/interrupt" ] || exit 1
        cp "$HOME/bin/python" "$prefix/bin"
        """,
    "python": "",
    "cmake": """
        mkdir -p "$2/build/dev"
        touch "$2/build/dev/build.ninja"
        """,
    "ninja": """
        [ ! -e "$2/bin/plait" ] || { echo "ninja: no work to do."; exit; }
        [ "$3" != -n ] || exit 0
        seq -f 'built %g/300 Building CXX object' 300
        [ ! -e "$HOME/broken" ] || { echo "a.cpp:1: error: no"; exit 1; }
        mkdir -p "$2/bin"
        printf '#!/bin/sh\\necho "$PWD: $1"; exit 3' >"$2/bin/plait"
        chmod +x "$2/bin/plait"
        """,
}


class Checkout:
    def __init__(self, home):
        self.home = home
        self.root = home / "my checkout"
        shutil.copytree(ROOT / "tools", self.root / "tools")
        shutil.copy(ROOT / "plait", self.root)
        (home / "bin").mkdir()
        for name, body in PROGRAMS.items():
            program = home / "bin" / name
            log = f'[ "$3" = -n ] || echo {name} "$@" | tee -a "$HOME/log"'
            program.write_text(f"#!/bin/sh\n{log}\n{body}")
            program.chmod(0o755)

    def run(self, *arguments):
        """The result, and the arguments of each program that was called."""
        log = self.home / "log"
        log.write_text("")
        result = subprocess.run(
            [self.root / "plait", *arguments],
            cwd=self.home,
            env={"HOME": str(self.home), "PATH": f"{self.home}/bin:{os.defpath}"},
            capture_output=True,
            text=True,
        )
        calls = {}
        for line in log.read_text().splitlines():
            name, given = line.split(" ", 1)
            calls[name] = f"{calls[name]}\n{given}" if name in calls else given
        return result, calls


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_the_first_run_makes_only_what_the_command_line_needs(checkout):
    result, calls = checkout.run("two words")
    assert (result.returncode, result.stdout) == (3, f"{checkout.home}: two words\n")
    assert list(calls) == ["micromamba", "cmake", "ninja"]
    assert "onednn" in calls["micromamba"]
    assert "gtest" not in calls["micromamba"]
    assert "my checkout" not in calls["micromamba"]
    assert "-DPLAIT_BUILD_TESTS=OFF" in calls["cmake"]


def test_a_build_shows_its_progress_and_its_errors_but_not_its_files(checkout):
    (checkout.home / "broken").touch()
    result, _ = checkout.run("devices")
    assert (result.returncode, result.stderr.count("plait: building")) == (1, 11)
    assert "a.cpp:1: error: no" in result.stderr
    assert "CXX object" not in result.stderr


def test_the_second_run_does_nothing_but_run(checkout):
    checkout.run("devices")
    result, calls = checkout.run("devices")
    assert (result.returncode, result.stderr, calls) == (3, "", {})


def test_adding_the_test_tools_keeps_what_is_built(checkout):
    checkout.run("devices")
    _, calls = checkout.run("exec", "true")
    assert "gtest" in calls["micromamba"]
    assert "onnxruntime==" in calls["python"]
    assert calls["python"].endswith("/main/share/plait/onnx-1.21.0 onnx==1.21.0")
    assert "onnx==" not in calls["micromamba"]
    assert "-DPLAIT_BUILD_TESTS=ON" in calls["cmake"]
    assert checkout.run("devices")[1] == {}


def test_text_adds_python_but_not_the_test_tools(checkout):
    _, calls = checkout.run("generate")
    assert "tokenizers==" in calls["python"]
    assert "gtest" not in calls["micromamba"]
    assert "-DPLAIT_BUILD_TESTS=OFF" in calls["cmake"]
    assert "-DPLAIT_BUILD_PYTHON=ON" in calls["cmake"]
    assert checkout.run("devices")[1] == checkout.run("serve")[1] == {}


def test_an_interrupted_set_up_is_done_again(checkout):
    (checkout.home / "interrupt").touch()
    result, calls = checkout.run("devices")
    assert (result.returncode, list(calls)) == (1, ["micromamba"])
    assert "error: could not install" in result.stderr
    (checkout.home / "interrupt").unlink()
    assert list(checkout.run("devices")[1]) == ["micromamba", "cmake", "ninja"]


def test_a_failed_set_up_leaves_the_old_environment_working(checkout):
    checkout.run("devices")
    (checkout.home / "interrupt").touch()
    assert checkout.run("exec", "true")[0].returncode == 1
    result, calls = checkout.run("devices")
    assert (result.returncode, calls) == (3, {})


def test_a_changed_package_list_starts_afresh(checkout):
    checkout.run("devices")
    with (checkout.root / "tools/env/build.yml").open("a") as file:
        file.write("  - another=1.0\n")
    _, calls = checkout.run("devices")
    assert list(calls) == ["micromamba", "cmake", "ninja"]
    assert calls["micromamba"].endswith(" another=1.0")


def test_wrong_usage_installs_nothing(checkout):
    result, calls = checkout.run("test", "--quick")
    assert (result.returncode, calls) == (2, {})
