"""A model's ONNX file and its external data, as they were at one time."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from plait import _native
from plait._error import Error

# The coarsest clock of a file system. Within one tick, a file can change and keep its stamp.
_TICK_NS = 2 * 10**9


class Stamp(NamedTuple):
    size: int
    modified: int
    # No program can set these two back.
    changed: int
    inode: int


def stamp_of(path: str) -> Stamp | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def is_on_hub(model: str) -> bool:
    return model.startswith("hf:")


def pinned(model: str) -> str:
    """An `hf:` name with the commit that it means now. A path is returned as it is."""
    return os.fsdecode(_native.pin(os.fsencode(model)))


class ModelFiles:
    """Their checksum waits until it is wanted, so that a load does not read them twice."""

    def __init__(self, model: str) -> None:
        """Downloads a model on the hub."""
        if not is_on_hub(model) and stamp_of(model):
            # Not the file's own link: in the hub's cache, external data lies beside the link.
            model = str(Path(model).parent.resolve() / Path(model).name)
        # Means the same in any process and folder.
        self.name = pinned(model)
        paths = map(os.fsdecode, _native.model_files(os.fsencode(self.name)))
        self.stamps = {path: stamp_of(path) for path in paths}
        self._checksum = ""
        lately = time.time_ns() - _TICK_NS
        if any(stamp and stamp.changed > lately for stamp in self.stamps.values()):
            self.checksum()

    def _are_unchanged(self) -> bool:
        return all(stamp_of(path) == then for path, then in self.stamps.items())

    def confirm(self) -> None:
        """Call it after a load, which may have read either version of a file that changed."""
        if not self._are_unchanged():
            self._checksum = ""

    def checksum(self) -> str:
        """Empty if the files have changed before it was taken, or cannot be read."""
        if not self._checksum and self._are_unchanged():
            try:
                found = _native.model_checksum(os.fsencode(next(iter(self.stamps))))
            except Error:
                return ""
            self._checksum = found if self._are_unchanged() else ""
        return self._checksum
