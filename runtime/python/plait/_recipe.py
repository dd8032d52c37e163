"""What a pickled model holds: enough to compile the same weights in another process."""

from dataclasses import dataclass, field, replace
from typing import Any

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
