"""`plait generate`."""

import argparse
import json
import signal
import sys
from typing import Any

from plait import _options
from plait._error import Error
from plait._text import logits_processors as _processors
from plait._text.generator import Generator

_SAMPLING = (
    ("max_tokens", int, "N", "the most to generate (default: 256)"),
    ("temperature", float, "T", "0 takes the likeliest token"),
    ("top_k", int, "N", "keep that many of the likeliest tokens"),
    ("top_p", float, "P", "keep the likeliest tokens that add up to this probability"),
    ("min_p", float, "P", "keep the tokens that are this share as likely as the likeliest"),
    ("repetition_penalty", float, "R", "above 1, makes the tokens seen so far less likely"),
    ("seed", int, "N", "makes sampling repeatable"),
)


def _mebibytes(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 2**30:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {2**30}")
    return int(text) << 20


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="plait generate",
        usage="%(prog)s MODEL --prompt TEXT [OPTIONS]",
        description="Continue a prompt. Defaults come from the model's generation_config.json.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("MODEL", help="a folder with tokenizer.json, an ONNX file in one, or hf:OWNER/REPO[/FILE]")
    add("--prompt", required=True, metavar="TEXT", help="- reads standard input")
    add("--chat", action="store_true", help="answer the prompt, through the chat template")
    for name, kind, form, meaning in _SAMPLING:
        add("--" + name.replace("_", "-"), type=kind, metavar=form, help=meaning)
    add("--stop", action="append", metavar="TEXT", help="end before this; may be repeated")
    add(
        "--logits-processor",
        action="append",
        default=[],
        metavar="module:Class[=JSON]",
        help="apply it, with that object as its parameters; may be repeated",
    )
    add("-d", "--device", default="auto", help="a name from `plait devices`")
    add("--no-fallback", action="store_true", help="fail if the device declines a node")
    add("--threads", type=int, default=0, metavar="N", help="(default: one per core)")
    add(
        "--precision",
        choices=_options.PRECISIONS,
        default="f32",
        help="what f32 products may round to",
    )
    add("--cache-dir", metavar="DIR", help="keep compiled models there, and load them from there")
    for flag, default, meaning in (
        ("--cache-dir-size", _options.CACHE_DIR_BYTES, "the most that it may hold"),
        ("--kv-cache-size", _options.KV_CACHE_BYTES, "for keys and values"),
    ):
        meaning += f" (default: {default >> 20})"
        add(flag, type=_mebibytes, default=default, metavar="MIB", help=meaning)
    return parser


def _processor_parameters(arguments: list[str]) -> dict[str, Any]:
    parameters = {}
    for place, _, given in (argument.partition("=") for argument in arguments):
        try:
            parameters[place] = json.loads(given or "{}")
        except ValueError as error:
            raise Error(f"the parameters of {place} are not JSON: {error}") from None
    return parameters


def _generate(arguments: argparse.Namespace) -> None:
    prompt = arguments.prompt
    if prompt == "-":
        prompt = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
    asked = _processor_parameters(arguments.logits_processor)
    generator = Generator(
        arguments.MODEL,
        device=arguments.device,
        threads=arguments.threads,
        precision=arguments.precision,
        fallback=not arguments.no_fallback,
        cache_dir=arguments.cache_dir,
        cache_dir_bytes=arguments.cache_dir_size,
        kv_cache_bytes=arguments.kv_cache_size,
        logits_processors=_processors.imported(f"{place}={place}" for place in asked),
    )
    tokens = generator.generate(
        [{"role": "user", "content": prompt}] if arguments.chat else prompt,
        stop=arguments.stop,
        logits_processors=asked,
        **{name: getattr(arguments, name) for name, *_ in _SAMPLING},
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
        _generate(_parser().parse_args())
    except (Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
