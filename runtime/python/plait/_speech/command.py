"""`plait transcribe`."""

import contextlib
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from plait import _checks
from plait._error import Error
from plait._speech.transcriber import Transcriber
from plait._speech.transcript import FORMATS, TIMED_FORMATS, one_line, written
from plait._text import command
from plait._text.files import library


def _targets(names: list[str], folder: str, form: str) -> dict[str, Path]:
    """The file that each recording's transcript goes to, if any."""
    if not folder:
        if len(names) > 1 and form in ("srt", "vtt"):
            print(f"error: several files in the format {form} need --output-dir", file=sys.stderr)
            raise SystemExit(2)
        return {}
    sources: dict[Path, str] = {}
    for name in names:
        target = Path(folder, f"{Path(name).stem}.{FORMATS[form]}")
        if (other := sources.setdefault(target, name)) != name:
            raise Error(f"{other!r} and {name!r} would both be written to '{target}'")
    Path(folder).mkdir(parents=True, exist_ok=True)
    return {name: target for target, name in sources.items()}


def _size(name: str) -> int:
    """A file's share of the progress bar: its length is known only once it has been read."""
    size = 0
    with contextlib.suppress(OSError):
        size = Path(name).stat().st_size
    # A pipe has none.
    return size or 1 << 20


def _transcribe(arguments: command.Arguments) -> None:
    take = arguments.take
    names, form = arguments.left["file"], take("format") or "text"
    targets = _targets(names, take("output_dir"), _checks.choice("--format", form, FORMATS))
    jobs = _checks.integer("--jobs", int(take("jobs") or 16), 1, 256)
    task, temperature = "translate" if take("translate") else "transcribe", take("temperature")
    options: dict[str, Any] = {
        "language": take("language") or None,
        "task": task,
        "prompt": take("prompt"),
        "temperature": float(temperature or 0),
        "timestamps": form in TIMED_FORMATS,
    }
    transcriber = Transcriber(take("model"), **arguments.compile_options())
    # A wrong option is reported once, and not for each file.
    transcriber._transcription(**options)
    lock, failures = threading.Lock(), 0

    def text_of(name: str, advance: Callable[[float], object]) -> str:
        size, shown = _size(name), 0.0

        def show(done: float, whole: float) -> None:
            nonlocal shown
            with lock:
                advance((share := size * done // whole) - shown)
            shown = share

        try:
            path = "/dev/stdin" if name == "-" else name
            transcript = transcriber.transcribe(path, **options, on_progress=show)
        finally:
            show(1, 1)
        if form == "text" and len(names) > 1 and not targets:
            return f"{name}\t{one_line(transcript.text)}\n"
        return written(transcript, form, task, options["temperature"], file=name)

    bar = library("tqdm").tqdm(
        total=sum(map(_size, names)),
        bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
        smoothing=0,
        leave=False,
        disable=not sys.stderr.isatty(),
    )
    pool = ThreadPoolExecutor(jobs)
    try:
        results = [pool.submit(text_of, name, bar.update) for name in names]
        for name, result in zip(names, results, strict=True):
            try:
                content = result.result().encode(errors="surrogateescape")
            except Error as error:
                failures += 1
                cause = str(error) if repr(name) in str(error) else f"{name!r}: {error}"
                bar.write(f"error: {cause}", sys.stderr)
                continue
            if targets:
                targets[name].write_bytes(content)
                continue
            with bar.external_write_mode():
                sys.stdout.buffer.write(content)
                sys.stdout.flush()
    finally:
        pool.shutdown(cancel_futures=True)
        bar.close()
    if failures:
        raise SystemExit(1)


def _main() -> int:
    return command.run(_transcribe)
