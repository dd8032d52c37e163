"""Which files clang-tidy has not seen in an earlier commit."""

import subprocess
from pathlib import Path


def since(root: Path, commit: str, files: list[Path]) -> list[Path]:
    """Those of `files` that differ from that commit; all if it is unknown or the checks differ."""

    def listed(*command: str) -> set[Path]:
        names = subprocess.check_output(["git", *command], cwd=root, stderr=subprocess.DEVNULL)
        return {Path(name) for name in names.decode().split("\0")}

    try:
        changed = listed("diff", "-z", "--name-only", commit, "--")
        old = listed("ls-tree", "-z", "-r", "--name-only", commit) - changed
    except subprocess.CalledProcessError:
        return files
    checks_differ = any(file.name == ".clang-tidy" for file in changed)
    return [file for file in files if file not in old or checks_differ]
