"""The files that a text model has besides its ONNX file."""

import importlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plait._error import Error

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx")


def library(name: str) -> Any:
    """A module of the extra `text`."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        cause = (
            f"text needs the extra 'text' of Plait's package, for tokenizers and jinja2: {error}"
        )
        raise Error(cause, "not_found") from None


class TextFiles:
    """Of a folder, of an ONNX file in it or in its onnx/, or of `hf:OWNER/REPO[/FILE]`."""

    def __init__(self, model: str | os.PathLike[str]) -> None:
        if not isinstance(model, str | os.PathLike):
            raise Error(f"the model must be a path or an hf: name, not {type(model).__name__}")
        self.onnx = os.fspath(model)
        self._folder: Path | None = None
        if self.onnx.startswith("hf:"):
            self.place = "/".join(self.onnx.removeprefix("hf:").split("/")[:2])
            return
        path = Path(model).absolute()
        if path.is_dir():
            files = [file for n in ("onnx/model.onnx", "model.onnx") if (file := path / n).exists()]
            if not files:
                raise Error(f"'{model}' has neither onnx/model.onnx nor model.onnx", "not_found")
            path, self.onnx = files[0], str(files[0])
        elif not path.exists():
            raise Error(f"there is no '{model}'", "not_found")
        is_below = path.parent.name == "onnx" and not path.with_name("tokenizer.json").exists()
        self._folder = path.parents[is_below]
        self.place = str(self._folder)

    def find(self, name: str, *, needed: bool = False) -> Path | None:
        path = self._folder / name if self._folder else self._download(name, needed)
        if path is not None and path.exists():
            return path
        if needed:
            raise Error(f"'{self.place}' has no {name}", "not_found")
        return None

    def _download(self, name: str, needed: bool) -> Path | None:
        hub, errors = library("huggingface_hub"), library("huggingface_hub.errors")
        try:
            # The cache marks a file that is known to be absent with an object.
            found = hub.try_to_load_from_cache(self.place, name)
            found = found or hub.hf_hub_download(self.place, name)
        except (errors.EntryNotFoundError, OSError, ValueError) as error:
            if needed or not isinstance(error, errors.EntryNotFoundError):
                raise Error(f"cannot get {name} of '{self.place}': {error}", "not_found") from None
            return None
        return Path(found) if isinstance(found, str) else None

    def damaged(self, name: str, cause: object) -> Error:
        return Error(f"{name} of '{self.place}': {cause}", "invalid_model")

    def text(self, name: str, *, needed: bool = False) -> str | None:
        path = self.find(name, needed=needed)
        try:
            return None if path is None else path.read_text("utf-8-sig")
        except (OSError, ValueError) as error:
            raise self.damaged(name, error) from None

    def json(self, name: str, kind: type = dict) -> Any:
        """Empty if there is no such file."""
        text = self.text(name)
        try:
            content = kind() if text is None else json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self.damaged(name, error) from None
        if not isinstance(content, kind):
            raise self.damaged(name, f"it is not a JSON {'object' if kind is dict else 'array'}")
        return content

    def tokenizer(self) -> "Tokenizer":
        package = library("tokenizers")
        # Version 1 has another interface.
        if not package.__version__.startswith("0."):
            found = f"text needs tokenizers from 0.20 to before 1, and found {package.__version__}"
            raise Error(f"{found}; install the extra 'text' of Plait's package", "unavailable")
        parse = package.Tokenizer.from_str
        text = self.text("tokenizer.json", needed=True)
        try:
            tokenizer: Tokenizer = parse(text)
        except Exception as error:
            raise self.damaged("tokenizer.json", error) from None
        # The file keeps whatever was set when it was saved.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def lengths(self) -> list[int]:
        """The most tokens that the model takes by config.json, and then by its tokenizer."""
        config = self.json("config.json")
        found = [("config.json", key, config.get(key)) for key in _LENGTH_KEYS]
        name, key = "tokenizer_config.json", "model_max_length"
        found.append((name, key, self.json(name).get(key)))
        for name, key, value in found:
            if value is not None and (not isinstance(value, int | float) or not value >= 1):
                raise self.damaged(name, f"{key} is {value!r}, but must be a number of tokens")
        # Transformers writes 1e30 for no limit.
        return [int(value) for *_, value in found if value is not None and value < 2**31]
