"""Checks the given files, or the whole project."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tools.linting import changes, clang_tidy, hidden_state, layers

ROOT = Path(__file__).resolve().parents[2]
SHELL_SHEBANG = b"#!/usr/bin/env bash"


def project_files() -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return sorted({Path(name) for name in names if (ROOT / name).is_file()})


def is_shell(file: Path) -> bool:
    if file.suffix:
        return file.suffix == ".sh"
    return (ROOT / file).read_bytes().startswith(SHELL_SHEBANG)


def run_tool(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT).returncode == 0


def run_rule(rule: Callable[[Path, str], list[tuple[int, str]]], files: list[Path]) -> bool:
    findings = [
        f"{file}:{line}: error: {message}"
        for file in files
        for line, message in rule(file, (ROOT / file).read_text())
    ]
    for finding in findings:
        print(finding, flush=True)
    return not findings


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/lint", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="files or folders")
    parser.add_argument(
        "--new",
        action="store_true",
        help="run clang-tidy only on what has changed since the commit in tools/linting/baseline",
    )
    arguments = parser.parse_args()
    chosen = [path.resolve() for path in arguments.files]
    for path in chosen:
        if not path.exists() or not path.is_relative_to(ROOT):
            parser.error(f"{path} is not in the project")
    files = [
        file
        for file in project_files()
        if any((ROOT / file).is_relative_to(path) for path in chosen or [ROOT])
    ]

    cpp = [file for file in files if file.suffix in {".h", ".c", ".cpp"}]
    python = [file for file in files if file.suffix in {".py", ".pyi"}]
    typed = [file for file in python if file.parts[0] != "tests" or file.parts[1] == "support"]
    baseline = Path(__file__).with_name("baseline").read_text().strip()
    tidied = changes.since(ROOT, baseline, cpp) if arguments.new else cpp
    passed = {
        "clang-format": run_tool(["clang-format", "--dry-run", "--Werror"], cpp),
        "layers": run_rule(layers.check, cpp),
        "hidden state": run_rule(hidden_state.check, cpp),
        "ruff format": run_tool(["ruff", "format", "--check", "--quiet"], python),
        "ruff": run_tool(["ruff", "check", "--quiet"], python),
        "mypy": run_tool(["mypy", "--no-error-summary"], typed),
        "shellcheck": run_tool(["shellcheck", "-x"], [file for file in files if is_shell(file)]),
        "clang-tidy": clang_tidy.check(ROOT, ROOT / "build/dev", tidied),
    }
    failed = [name for name, clean in passed.items() if not clean]
    print(f"lint: {', '.join(failed)} failed" if failed else f"lint: {len(files)} files are clean")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
