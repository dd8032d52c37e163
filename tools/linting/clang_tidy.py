"""Runs clang-tidy on the sources that have changed since it last found them clean."""

import functools
import hashlib
import json
import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Only the compiler that wrote one can read it, and it would hide a missing include.
PRECOMPILED_HEADER = re.compile(r' -Xclang -include(?:-pch)? -Xclang (?:"[^"]*"|\S+)')
COMMAND = ["clang-tidy", "--quiet", "--experimental-custom-checks"]


class Checker:
    """Checks sources, and keeps a record of each clean one: what it read, and a digest of that."""

    def __init__(self, root: Path, build: Path) -> None:
        self.root = root
        self.build = build
        self.started = time.time()
        entries = json.loads((build / "compile_commands.json").read_text())
        for entry in entries:
            entry["command"] = PRECOMPILED_HEADER.sub("", entry["command"])
        self.records = build / "lint"
        self.records.mkdir(exist_ok=True)
        (self.records / "compile_commands.json").write_text(json.dumps(entries))
        self.commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
        self.version = subprocess.check_output(["clang-tidy", "--version"], text=True)
        self.file_digest = functools.cache(file_digest)

    def digest(self, source: Path, inputs: list[str]) -> str:
        settings = [str(folder / ".clang-tidy") for folder in source.parents]
        parts = [self.version, self.commands[source], *map(self.file_digest, settings + inputs)]
        return hashlib.sha256("\0".join(parts).encode()).hexdigest()

    def check(self, source: Path) -> bool:
        record = self.records / source.relative_to(self.root)
        if record.is_file():
            digest, *inputs = record.read_text().split("\n")
            if digest == self.digest(source, inputs):
                return True

        with tempfile.NamedTemporaryFile("r") as rule:
            # clang-tidy drops a plain -MD.
            options = ["-p", str(self.records), f"--extra-arg=-Wp,-MD,{rule.name}", str(source)]
            result = subprocess.run([*COMMAND, *options], capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, end="", flush=True)
                return False
            inputs = [str(self.build / name) for name in prerequisites(Path(rule.name).read_text())]
        # A file saved during the run may differ from what was checked.
        if all(Path(name).stat().st_mtime < self.started for name in inputs):
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text("\n".join([self.digest(source, inputs), *inputs]))
        return True

    def sources_for(self, files: list[Path]) -> set[Path]:
        """The compiled sources among `files`, and one that includes each header among them."""
        sources = {self.root / file for file in files} & self.commands.keys()
        texts = {source: source.read_text() for source in self.commands if source.is_file()}
        for header in (file for file in files if file.suffix == ".h"):
            users = [source for source, text in texts.items() if f'{header}"' in text]
            if users and sources.isdisjoint(users):
                sources.add(min(users, key=lambda user: user.stem != header.stem))
        return {source for source in sources if source.is_relative_to(self.root)}


def file_digest(name: str) -> str:
    path = Path(name)
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "missing"


def prerequisites(rule: str) -> list[str]:
    """The files after the colon of a Make rule."""
    words = re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " ").split(": ", 1)[1])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def check(root: Path, build: Path, files: list[Path]) -> bool:
    """Prints the findings in `files`, paths from `root`, and returns whether there were none."""
    if not files:
        return True
    if not (build / "compile_commands.json").is_file():
        print(f"error: clang-tidy needs {build}: run ./plait lint, or cmake --preset dev")
        return False
    checker = Checker(root, build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(checker.check, sorted(checker.sources_for(files)))))
