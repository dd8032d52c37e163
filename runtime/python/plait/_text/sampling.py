"""A request's options: their types, and their defaults. The engine knows their ranges."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict

from plait import _checks
from plait._error import Error
from plait._text.constraints import Constraints
from plait._text.files import TextFiles
from plait._text.grammar import schema_text

_MOST_STOPS = 64
_LONGEST_STOP = 1024


class GenerateOptions(TypedDict, total=False):
    max_tokens: int | None
    stop: str | Sequence[str] | None
    stop_tokens: Sequence[int] | None
    logit_bias: Mapping[int, float] | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    json_schema: Mapping[str, Any] | None
    chat_template_kwargs: Mapping[str, Any] | None
    logits_processors: Mapping[str, Mapping[str, Any]] | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | None
    log_probabilities: int | None
    priority: int | None
    cache_salt: str | None


def _stops(name: str, value: object) -> list[str]:
    stops = [_checks.text(name, stop) for stop in _checks.several(value)]
    if len(stops) > _MOST_STOPS or not all(0 < len(stop) <= _LONGEST_STOP for stop in stops):
        wanted = f"at most {_MOST_STOPS} strings of 1 to {_LONGEST_STOP} characters"
        raise _checks.wrong(name, value, wanted)
    return stops


def _biases(name: str, value: object) -> dict[int, float]:
    biases = _checks.mapping(name, value)
    numbers = [_checks.number(f"a value of {name}", bias) for bias in biases.values()]
    return dict(zip(_checks.tokens(name, list(biases)), numbers, strict=True))


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "max_tokens": partial(_checks.integer, least=1),
    "stop": _stops,
    "stop_tokens": _checks.tokens,
    "logit_bias": _biases,
    "repetition_penalty": _checks.number,
    "presence_penalty": _checks.number,
    "frequency_penalty": _checks.number,
    "json_schema": schema_text,
    "chat_template_kwargs": _checks.mapping,
    "logits_processors": _checks.mapping,
    "temperature": _checks.number,
    "top_k": _checks.integer,
    "top_p": _checks.number,
    "min_p": _checks.number,
    "seed": lambda name, value: _checks.integer(name, value, most=2**64 - 1) % 2**64,
    "log_probabilities": partial(_checks.integer, least=0, most=2**31 - 1),
    "priority": partial(_checks.integer, least=-(2**31), most=2**31 - 1),
    "cache_salt": _checks.text,
}

# By their names in generation_config.json.
_CONFIGURED = {
    "max_new_tokens": "max_tokens",
    "stop_strings": "stop",
    "eos_token_id": "stop_tokens",
    **{name: name for name in ("repetition_penalty", "temperature", "top_k", "top_p", "min_p")},
}


def checked(options: Mapping[str, object]) -> dict[str, Any]:
    """Without those that are None."""
    for name in options.keys() - _CHECKS.keys():
        raise Error(f"there is no option {name!r}, only {', '.join(_CHECKS)}")
    return {name: _CHECKS[name](name, v) for name, v in options.items() if v is not None}


def _config(files: TextFiles) -> tuple[str, dict[str, Any]]:
    """The name of the file that sets up generation, and its values."""
    name, model = "generation_config.json", files.json("config.json")
    if model.get("is_encoder_decoder") and files.read(name) is None:
        name = "config.json"
    config = {key: model.get(key) for key in ("eos_token_id", "decoder_start_token_id")}
    config |= {key: value for key, value in files.json(name).items() if value is not None}
    return name, {key: value for key, value in config.items() if value is not None}


def decoder_start(files: TextFiles) -> list[int]:
    """What an encoder-decoder's decoder starts from."""
    name, config = _config(files)
    key = "decoder_start_token_id"
    try:
        return [_checks.integer(key, config.get(key, config.get("bos_token_id")), 0)]
    except Error as error:
        raise files.damaged(name, error) from None


def defaults(files: TextFiles) -> dict[str, Any]:
    """As Transformers reads them. There is a temperature only if the model asks for sampling."""
    name, config = _config(files)
    try:
        # It counts the decoder's first token. 20 is what Transformers wrote when none was set.
        if (
            files.json("config.json").get("is_encoder_decoder")
            and config.get("max_length", 20) != 20
        ):
            most = _checks.integer("max_length", config["max_length"], 2)
            config.setdefault("max_new_tokens", most - 1)
        if _checks.flag("do_sample", config.get("do_sample", False)):
            config = {"temperature": 1, "top_k": 50, **config}
        else:
            config.pop("temperature", None)
        found = {
            option: _CHECKS[option](key, config[key])
            for key, option in _CONFIGURED.items()
            if config.get(key) is not None
        }
        suppressed = _checks.tokens("suppress_tokens", config.get("suppress_tokens", []))
        found["constraints"] = Constraints.of(config)
    except Error as error:
        raise files.damaged(name, error) from None
    return {**found, "logit_bias": dict.fromkeys(suppressed, -math.inf)}
