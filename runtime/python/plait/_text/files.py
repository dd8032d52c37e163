"""The files that a text model has besides its ONNX file."""

import functools
import importlib
import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from plait import _checks, _native
from plait._error import Error

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_LENGTH_KEYS = (
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "seq_length",
    "n_ctx",
    "max_target_positions",
)
# By the class of a tokenizer's part: the keys of tokenizer_config.json, and what they set in it.
_OVERRIDES = {
    "BertNormalizer": {
        "do_lower_case": "lowercase",
        "strip_accents": "strip_accents",
        "tokenize_chinese_chars": "handle_chinese_chars",
    },
    "ByteLevel": {"add_prefix_space": "add_prefix_space"},
}


@functools.cache
def library(name: str, extra: str = "text") -> Any:
    """A module of one of the package's extras."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        cause = f"{extra} needs the extra '{extra}' of Plait's package: {error}"
        raise Error(cause, "not_found") from None


class TextFiles:
    """Of a folder, of an ONNX file in it or in its onnx/, or of one commit of an `hf:` name."""

    # Which end of a long text is cut off, by tokenizer.json. `tokenizer` finds it out.
    _saved_side = "right"

    def __init__(self, model: str | os.PathLike[str]) -> None:
        if not isinstance(model, str | os.PathLike):
            raise Error(f"the model must be a path or an hf: name, not {type(model).__name__}")
        self._located = _native.locate_model(os.fsencode(model))
        self.place = os.fsdecode(self._located.label())
        self.onnx = os.fsdecode(self._located.onnx())

    def graphs(self) -> list[str]:
        """The paths of the ONNX files that generate: the decoder, and any more of an
        encoder-decoder. Ctrl-C stops their download."""
        return [os.fsdecode(path) for path in self._located.generator_files()]

    def _read(self, name: str) -> bytes | None:
        path = self._located.find(os.fsencode(name))
        try:
            return None if path is None else Path(os.fsdecode(path)).read_bytes()
        except OSError as error:
            raise self.damaged(name, error) from None

    def read(self, name: str, *, needed: bool = False) -> bytes | None:
        if (content := self._read(name)) is None and needed:
            raise Error(f"'{self.place}' has no {name}", "not_found")
        return content

    def damaged(self, name: str, cause: object) -> Error:
        return Error(f"{name} of '{self.place}': {cause}", "invalid_model")

    def text(self, name: str, *, needed: bool = False) -> str | None:
        if (content := self.read(name, needed=needed)) is None:
            return None
        try:
            return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        except ValueError as error:
            raise self.damaged(name, error) from None

    def json(self, name: str, kind: type = dict, *, needed: bool = False) -> Any:
        """Empty if there is no such file."""
        text = self.text(name, needed=needed)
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
        self._saved_side = (tokenizer.truncation or {}).get("direction", "right")
        # The file keeps whatever was set when it was saved.
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._override(tokenizer)
        return tokenizer

    def _override(self, tokenizer: Any) -> None:
        """Where the two files differ, Transformers follows tokenizer_config.json."""
        config = self.json("tokenizer_config.json")
        tokenizer.encode_special_tokens = config.get("split_special_tokens") is True
        if config.get("tokenizer_class") in ("PreTrainedTokenizerFast", "TokenizersBackend"):
            return
        for part in (tokenizer.normalizer, tokenizer.pre_tokenizer):
            for key, attribute in _OVERRIDES.get(type(part).__name__, {}).items():
                if isinstance(config.get(key), bool) and hasattr(part, attribute):
                    setattr(part, attribute, config[key])

    def truncation_side(self) -> str:
        """Which end of a long text is cut off: left or right. Call it after `tokenizer`."""
        name = "tokenizer_config.json"
        side = self.json(name).get("truncation_side") or self._saved_side
        if side not in ("left", "right"):
            raise self.damaged(name, f"truncation_side is {side!r}, but must be 'left' or 'right'")
        return str(side)

    def architecture(self) -> str:
        """The first that config.json names, or an empty one."""
        return str(_checks.several(self.json("config.json").get("architectures") or "")[0])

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


class CopiedFiles(TextFiles):
    """Those that runtime/hub/text_files.cpp lists, as the server has read them."""

    def __init__(
        self, place: str, graphs: list[str], contents: Mapping[str, bytes | Error | None]
    ) -> None:
        self.place, self._graphs, self._contents = place, graphs, contents

    def graphs(self) -> list[str]:
        return self._graphs

    def _read(self, name: str) -> bytes | None:
        if name not in self._contents:
            raise self.damaged(name, "the server does not read such a file")
        if isinstance(content := self._contents[name], Error):
            raise Error(str(content), content.code)
        return content
