"""The JSON files of sentence-transformers. What Plait cannot follow is refused by name."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TypeVar

from plait import _checks
from plait._error import Error
from plait._text.encoder_inputs import EncoderInputs
from plait._text.files import TextFiles

_Value = TypeVar("_Value")

GENERAL = "config_sentence_transformers.json"
# Early versions named sentence_bert_config.json after the architecture.
_ARCHITECTURES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
# Settings of the Transformer module that would change the tokens.
_UNFOLLOWED = ("processing_kwargs", "processor_kwargs", "tokenizer_args", "tokenizer_name_or_path")


class Settings:
    """A JSON object, whose errors name its file."""

    def __init__(self, files: TextFiles, folder: str, name: str, needed: bool = False) -> None:
        self._files, self.name = files, str(PurePosixPath(folder, name))
        self.values = files.json(self.name, needed=needed)

    def get(self, key: str, check: Callable[..., _Value], *limits: int) -> _Value | None:
        try:
            return None if (value := self.values.get(key)) is None else check(key, value, *limits)
        except Error as error:
            raise self.damaged(error) from None

    def damaged(self, cause: object) -> Error:
        return self._files.damaged(self.name, cause)

    def cannot_follow(self, key: str, value: object) -> Error:
        cause = f"{self.name} of '{self._files.place}' sets {key} to {value!r}"
        return Error(f"{cause}, which Plait cannot follow", "unsupported")

    def refuse_all_but(self, key: str, neutral: object) -> None:
        if (value := self.values.get(key)) and value != neutral:
            raise self.cannot_follow(key, value)


def modules(files: TextFiles) -> list[tuple[str, str]]:
    """The kind and the folder of each. A class of the model's own goes by its whole name."""
    found = []
    for each in files.json("modules.json", list):
        if not isinstance(each, dict) or {type(each.get(key)) for key in ("type", "path")} != {str}:
            raise files.damaged("modules.json", "each module needs a type and a path")
        *packages, kind = each["type"].split(".")
        is_standard = "models" in packages or "modules" in packages
        found.append((kind if is_standard else each["type"], each["path"]))
    # It does nothing outside training.
    return [(kind, folder) for kind, folder in found if kind != "Dropout"]


def transformer(files: TextFiles, task: str, source: str, result: str) -> Settings:
    """Those of the Transformer module, which must give the model's output `source` as `result`."""
    folder = dict(modules(files)).get("Transformer")
    for architecture in _ARCHITECTURES[: 1 if folder is None else None]:
        settings = Settings(files, folder or "", f"sentence_{architecture}_config.json")
        if files.read(settings.name) is not None:
            break
    neutral = {
        "transformer_task": task,
        "module_output_name": result,
        "modality_config": {"text": {"method": "forward", "method_output_name": source}},
    }
    for key in *neutral, *_UNFOLLOWED:
        settings.refuse_all_but(key, neutral.get(key))
    return settings


def inputs_of(files: TextFiles, settings: Settings) -> EncoderInputs:
    """By the Transformer module's settings."""
    most = settings.get("max_seq_length", _checks.integer, 1)
    return EncoderInputs(files, most, bool(settings.get("do_lower_case", _checks.flag)))
