"""Packs what checks Plait on a machine with a GPU, PyTorch and no network."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from bench.drivers.plait_runner import PROGRAM
from tests.support.models import ROOT

MOST_BYTES = 60_000_000
BUILT = [
    "bin/plait",
    "bin/plait_load",
    "bin/plait_generate_load",
    "lib/plait/libplait_cuda.so",
    "lib/plait/libplait_reference.so",
]
# These are left out of a build that lacks their headers.
OPTIONAL = ["lib/plait/libplait_opencl.so", "lib/plait/libplait_level_zero.so"]
# The C library is the machine's own.
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|resolv|util)\.so")


def libraries(program: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/.*) \(0x", subprocess.check_output(["ldd", program], text=True))
    return {f"lib/{name}": Path(path) for name, path in found if not SYSTEM.match(name)}


def contents() -> dict[str, Path]:
    files = {name: PROGRAM.parents[1] / name for name in BUILT}
    files |= {name: file for name in OPTIONAL if (file := PROGRAM.parents[1] / name).exists()}
    for program in list(files.values()):
        if not program.exists():
            sys.exit(f"error: {program} is not built")
        files |= libraries(program)
    for folder in ("bench", "tests/support"):
        files |= {str(file.relative_to(ROOT)): file for file in (ROOT / folder).rglob("*.py")}
    return files | {"check": ROOT / "bench/cuda/check"}


def relocated(program: Path, name: str, folder: Path) -> Path:
    """A copy that looks for libraries in the bundle alone.

    A build's run path is padded with empty entries, each of which means the current folder.
    """
    copy = Path(shutil.copy(program, folder))
    to_libraries = os.path.relpath("lib", Path(name).parent)
    script = folder / "relocate.cmake"
    script.write_text(f'file(RPATH_SET FILE [[{copy}]] NEW_RPATH "$ORIGIN/{to_libraries}")')
    subprocess.run(["cmake", "-P", script], check=True, stdout=subprocess.DEVNULL)
    return copy


def main() -> None:
    parser = argparse.ArgumentParser("./plait bundle", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=ROOT / "build/plait-cuda.tar.gz")
    file = parser.parse_args().file
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        tarfile.open(file, "w:gz", compresslevel=6, dereference=True) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name, path in contents().items():
            is_built = path.is_relative_to(PROGRAM.parents[1])
            source = relocated(path, name, Path(folder)) if is_built else path
            archive.add(source, f"plait-cuda/{name}")
    size = file.stat().st_size
    print(f"{file}: {size / 1e6:.1f} MB. There, run: tar xf {file.name} && plait-cuda/check")
    if size > MOST_BYTES:
        sys.exit(f"error: the bundle is over {MOST_BYTES / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
