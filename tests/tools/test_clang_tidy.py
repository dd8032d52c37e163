import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tools.linting import clang_tidy


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "a project"
    (root / "build").mkdir(parents=True)
    shutil.copy(Path(__file__).parents[2] / ".clang-tidy", root)
    (root / "unit.h").write_text("inline int* nothing() { return nullptr; }\n")
    (root / "unit.cpp").write_text('#include "unit.h"\n')
    for name in ("unit.h", "unit.cpp"):
        os.utime(root / name, (0, 0))
    source = str(root / "unit.cpp")
    entry = {"directory": str(root / "build"), "file": source, "command": f'c++ -c "{source}"'}
    (root / "build/compile_commands.json").write_text(json.dumps([entry]))
    return root


def check(root, file):
    return clang_tidy.check(root, root / "build", [Path(file)])


def test_a_clean_source_is_not_checked_again(root, monkeypatch):
    assert check(root, "unit.cpp")
    commands = []
    run = subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda c, **options: commands.append(c) or run(c, **options)
    )
    assert check(root, "unit.cpp")
    assert commands == [["clang-tidy", "--version"]]


@pytest.mark.parametrize("file", ["unit.cpp", "unit.h"])
def test_a_fault_in_a_header_is_found_every_time(root, file, capsys):
    assert check(root, "unit.cpp")
    (root / "unit.h").write_text("inline int* nothing() { return 0; }\n")
    for _ in range(2):
        assert not check(root, file)
        assert "modernize-use-nullptr" in capsys.readouterr().out
