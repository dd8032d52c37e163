"""`plait generate`, after runtime/cli/generate.cpp has turned its options into NAME=TEXT."""

import json
import signal
import sys
from typing import Any

from plait import _options
from plait._error import Error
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


def _generate(words: list[str]) -> None:
    given: dict[str, list[str]] = {}
    for name, _, text in (word.partition("=") for word in words):
        given.setdefault(name.replace("-", "_"), []).append(text)

    def take(name: str) -> str:
        return given.pop(name)[-1]

    prompt = take("prompt")
    if prompt == "-":
        prompt = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    asked = _processor_parameters(given.pop("logits_processor", []))
    generator = Generator(
        take("model"),
        device=take("device"),
        threads=int(take("threads")),
        precision=_options.PRECISIONS[int(take("precision"))],
        fallback=take("fallback") == "1",
        cache_dir=take("cache_dir") or None,
        cache_dir_bytes=int(take("cache_dir_bytes")),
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
    # As any other command: Ctrl-C, or a reader that has gone, ends it without a word.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    try:
        _generate(sys.argv[1:])
    except (Error, OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
