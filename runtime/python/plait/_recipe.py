"""What a pickled model holds: enough to compile the same weights in another process."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from plait import _native, _options
from plait._error import Error
from plait._model_files import ModelFiles, is_on_hub, stamp_of


def _differs(path: str | bytes, fate: str, code: str = "invalid_model") -> Error:
    return Error(f"a model from another process refers to {path!r}, which {fate}", code)


@dataclass(frozen=True)
class Recipe:
    """The arguments of `Core.compile`, and what the files must be."""

    source: str | bytes
    options: dict[str, Any]
    # As `ModelFiles.checksum`. With None, the source alone says which weights are meant.
    checksum: str | None = None
    # Each file's size and date, which name the one that has changed before any is read.
    dates: dict[str, tuple[int, int]] = field(default_factory=dict)

    def compile(self, core: _native.Core) -> tuple[_native.Model, "Recipe", ModelFiles | None]:
        """With the recipe that means the same in any process and folder, and the files it read."""
        options = _options.checked(**self.options)
        native = _options.native(options)
        try:
            if isinstance(self.source, bytes):
                return core.compile(self.source, False, native), Recipe(self.source, options), None
            files = ModelFiles(self.source)
            compiled = core.compile(os.fsencode(files.name), True, native)
            files.confirm()
            return compiled, Recipe(files.name, options), files
        finally:
            _native.log_warnings()

    def tied_to(self, files: ModelFiles) -> "Recipe":
        # Each machine has a cache of the hub, with its own paths and dates.
        stamps = {} if is_on_hub(files.name) else files.stamps
        dates = {path: (stamp.size, stamp.modified) for path, stamp in stamps.items() if stamp}
        return replace(self, checksum=files.checksum(), dates=dates)

    def check_dates(self) -> None:
        for path, then in self.dates.items():
            if (now := stamp_of(path)) is None:
                raise _differs(path, "is gone since it was compiled", "not_found")
            if (now.size, now.modified) != then:
                raise _differs(path, "has changed since it was compiled")

    def check_content(self, loaded: ModelFiles) -> None:
        if self.checksum is not None and (not self.checksum or loaded.checksum() != self.checksum):
            raise _differs(self.source, "has changed since then, or its external data has")
