"""Installs conda-forge packages with py-rattler: rattler_create.py PREFIX PACKAGE..."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def create(prefix: str, packages: list[str]) -> None:
    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(create(sys.argv[1], sys.argv[2:]))
    except Exception as error:  # py-rattler's errors have no base class of their own.
        print(f"error: {error}", file=sys.stderr, flush=True)
        status = 1
    # py-rattler's threads can still be calling into the interpreter while it shuts down.
    os._exit(status)
