"""What a model's sentence-transformers files ask for. What Plait cannot do is refused by name."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TypeVar

from plait import _checks
from plait._error import Error
from plait._text.files import TextFiles
from plait._text.pooling import FLAGS

_Value = TypeVar("_Value")

# Early versions named sentence_bert_config.json after the architecture.
_ARCHITECTURES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
# Settings of the Transformer module that Plait does not follow, with the value that asks nothing.
_NEUTRAL = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    **dict.fromkeys(("processing_kwargs", "processor_kwargs", "tokenizer_args")),
    "tokenizer_name_or_path": None,
}


@dataclass(frozen=True)
class EmbeddingConfig:
    max_seq_length: int | None
    do_lower_case: bool
    # Goes before every text.
    prompt: str
    poolings: list[str]
    include_prompt: bool
    normalises: bool
    truncate_dim: int | None
    # Why only a graph that has all the modules in it gives the right vector. Usually empty.
    obstacle: str


class _Settings:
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

    def refuse_all_but(self, key: str, neutral: object) -> None:
        if (value := self.values.get(key)) and value != neutral:
            cause = f"{self.name} of '{self._files.place}' sets {key} to {value!r}"
            raise Error(f"{cause}, which Plait cannot follow", "unsupported")


def _modules(files: TextFiles) -> list[tuple[str, str]]:
    """The kind and the folder of each. A class of the model's own goes by its whole name."""
    modules = []
    for each in files.json("modules.json", list):
        if not isinstance(each, dict) or {type(each.get(key)) for key in ("type", "path")} != {str}:
            raise files.damaged("modules.json", "each module needs a type and a path")
        *packages, kind = each["type"].split(".")
        is_standard = "models" in packages or "modules" in packages
        modules.append((kind if is_standard else each["type"], each["path"]))
    return modules


def _obstacle(kinds: list[str]) -> str:
    # Dropout does nothing outside training, and Transformer is the graph.
    steps = [kind for kind in kinds if kind != "Dropout"]
    steps = steps[steps[:1] == ["Transformer"] :]
    for found, usual in itertools.zip_longest(steps, ("Pooling", "Normalize")):
        if found not in (None, usual):
            return f"modules.json has a {found}"
    return "modules.json has no Pooling" if kinds and not steps else ""


def _transformer(files: TextFiles, folders: dict[str, str]) -> _Settings:
    for architecture in _ARCHITECTURES if "Transformer" in folders else _ARCHITECTURES[:1]:
        name = f"sentence_{architecture}_config.json"
        if (settings := _Settings(files, folders.get("Transformer", ""), name)).values:
            break
    for key, neutral in _NEUTRAL.items():
        settings.refuse_all_but(key, neutral)
    return settings


def _poolings(files: TextFiles, settings: _Settings) -> list[str]:
    if not settings.values and not files.find(settings.name):
        config = files.json("config.json")
        is_causal = str(_checks.several(config.get("architectures") or "")[0]).endswith(
            "ForCausalLM"
        )
        return ["lasttoken" if is_causal and config.get("is_causal", True) else "mean"]
    modes = settings.values.get("pooling_mode") or [
        mode for mode, key in FLAGS.items() if settings.get(key, _checks.flag)
    ]
    modes = _checks.several(modes)
    if not modes or not all(str(mode) in FLAGS for mode in modes):
        raise settings.damaged(f"its pooling must be among {', '.join(FLAGS)}")
    return modes


def _prompt(settings: _Settings) -> str:
    if not (name := settings.get("default_prompt_name", _checks.text)):
        return ""
    prompt = (settings.get("prompts", _checks.mapping) or {}).get(name)
    if not isinstance(prompt, str):
        raise settings.damaged(f"default_prompt_name is {name!r}, but prompts has no such text")
    return prompt


def read(files: TextFiles) -> EmbeddingConfig:
    modules = _modules(files)
    kinds, folders = [kind for kind, _ in modules], dict(modules)
    general = _Settings(files, "", "config_sentence_transformers.json")
    general.refuse_all_but("model_type", "SentenceTransformer")
    transformer = _transformer(files, folders)
    is_pooled = "Pooling" in folders
    pooling = _Settings(files, folders.get("Pooling", "1_Pooling"), "config.json", is_pooled)
    return EmbeddingConfig(
        max_seq_length=transformer.get("max_seq_length", _checks.integer, 1),
        do_lower_case=bool(transformer.get("do_lower_case", _checks.flag)),
        prompt=_prompt(general),
        poolings=_poolings(files, pooling),
        include_prompt=pooling.get("include_prompt", _checks.flag) is not False,
        normalises=kinds[-1:] in ([], ["Normalize"]),
        truncate_dim=general.get("truncate_dim", _checks.integer, 1),
        obstacle=_obstacle(kinds),
    )
