"""`plait generate`."""

import json
import sys
from typing import Any

from plait._error import Error
from plait._text import command
from plait._text import logits_processors as processors
from plait._text.generator import Generator


def _processor_parameters(arguments: list[str]) -> dict[str, Any]:
    parameters = {}
    for place, _, given in (argument.partition("=") for argument in arguments):
        try:
            parameters[place] = json.loads(given or "{}")
        except ValueError as error:
            raise Error(f"the parameters of {place} are not JSON: {error}") from None
    return parameters


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def _generate(arguments: command.Arguments) -> None:
    given, take = arguments.left, arguments.take
    prompt = take("prompt")
    if prompt == "-":
        prompt = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    asked = _processor_parameters(given.pop("logits_processor", []))
    generator = Generator(
        take("model"),
        **arguments.compile_options(),
        kv_cache_bytes=int(take("kv_cache_bytes")),
        logits_processors=processors.imported(f"{place}={place}" for place in asked),
    )
    chat, stop = take("chat") == "1", given.pop("stop", None)
    sampling: dict[str, Any] = {name: _number(texts[-1]) for name, texts in given.items()}
    tokens = generator.generate(
        [{"role": "user", "content": prompt}] if chat else prompt,
        stop=stop,
        logits_processors=asked,
        **sampling,
    )
    for token in tokens:
        sys.stdout.buffer.write(token.text.encode())
        sys.stdout.flush()
    print(flush=True)


def _main() -> int:
    return command.run(_generate)
