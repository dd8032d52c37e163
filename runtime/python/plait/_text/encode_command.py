"""`plait embed`, `plait rerank` and `plait classify`."""

import collections
import heapq
import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

from plait import _checks
from plait._error import Error
from plait._text import command
from plait._text.encoder import Encoder, Named, Results
from plait._text.files import library
from plait._text.task import Json

_LONGEST_LINE = 64 << 20


def _record(name: str, line: str, field: str) -> Json:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Error(f"{name} is not JSON: {error}") from None
    record = {field: record} if isinstance(record, str) else dict(_checks.mapping(name, record))
    if field not in record:
        raise Error(f"{name} has no field {field!r} (see --field), only {list(record)[:20]}")
    return record


def _records(
    file: TextIO, field: str, advance: Callable[[int], object]
) -> Iterator[tuple[str, Json]]:
    """Of each line that is not blank, with its name. Without a field, a line is plain text."""
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE + 1), ""), 1):
        name = f"line {number}"
        if len(line) > _LONGEST_LINE:
            raise Error(f"{name} has over {_LONGEST_LINE} characters")
        try:
            advance(len(line.encode()))
        except UnicodeError:
            raise Error(f"{name} is not UTF-8: save the file in that encoding") from None
        if "\0" in line:
            raise Error(f"{name} has a null character: save the file as UTF-8")
        # Files that were joined may each have brought a byte-order mark.
        if line := line.removeprefix("\ufeff").strip():
            yield name, _record(name, line, field) if field else {"text": line}


def _results(
    arguments: command.Arguments, encoder: Encoder, texts: Iterator[Named]
) -> tuple[str, Results]:
    """With the field that they go to."""
    take = arguments.take
    name, truncate = take("command"), not take("no_truncate")
    if name == "embed":
        dimensions = int(size) if (size := take("dimensions")) else None
        found = encoder._embed(texts, truncate, take("prompt_name") or None, dimensions)
        return "embedding", ((vector.tolist(), cut) for vector, cut in found)
    if name == "rerank":
        return "score", encoder._rerank(texts, truncate, take("query"))
    key = "entities" if encoder.task == "token-classification" else "labels"
    return key, encoder._classify(texts, truncate, take("aggregation") or "simple")


def _encode(arguments: command.Arguments) -> None:
    path, top_n = arguments.take("file"), arguments.take("top_n")
    is_json = path.lower().endswith((".jsonl", ".ndjson"))
    field = arguments.take("field") or ("text" if is_json else "")
    most = top_n and _checks.integer("--top-n", int(top_n), 1)
    with io.TextIOWrapper(
        sys.stdin.buffer if path == "-" else Path(path).open("rb"), "utf-8-sig", "surrogateescape"
    ) as file:
        encoder = Encoder(arguments.take("model"), **arguments.compile_options())
        size = os.fstat(file.fileno()).st_size
        is_hidden = sys.stdout.isatty() or not sys.stderr.isatty()
        waiting: collections.deque[Json] = collections.deque()

        def texts(advance: Callable[[int], object]) -> Iterator[Named]:
            for name, record in _records(file, field, advance):
                waiting.append(record)
                yield name, record[field or "text"]

        with library("tqdm").tqdm(
            total=size or None, unit="B", unit_scale=True, disable=is_hidden
        ) as bar:
            key, results = _results(arguments, encoder, texts(bar.update))
            lines: Iterator[Json]
            lines = (waiting.popleft() | {key: found, "truncated": cut} for found, cut in results)
            for line in heapq.nlargest(most, lines, lambda x: x[key]) if most else lines:
                if key == "score":
                    _, line[key] = line[key]
                text = json.dumps(line, ensure_ascii=False) + "\n"
                sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.flush()


def _main() -> int:
    return command.run(_encode)
