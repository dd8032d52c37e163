"""A speech model with its feature extractor and its tokenizer."""

import contextlib
import os
from collections.abc import Callable
from typing import Any, Literal

from plait import _checks, _options
from plait._speech.audio import Audio, Recording, pyav
from plait._speech.decoding import SpecialTokens
from plait._speech.features import FeatureExtractor
from plait._speech.transcript import Transcript
from plait._speech.transcription import RULES, Transcription, advance
from plait._text.files import TextFiles
from plait._text.generation import Generation
from plait._text.generator import Generator
from plait._text.settings import Settings


class Transcriber:
    """Turns speech into text. Any thread may use it, and calls made at once share their passes."""

    __module__ = "plait"

    sampling_rate: int
    languages: list[str]

    def __init__(
        self,
        model: str | os.PathLike[str] | TextFiles,
        *,
        device: str = "auto",
        fallback: bool = True,
        precision: _options.Precision = "f32",
        threads: int = 0,
        cache_dir: str | os.PathLike[str] | None = None,
        cache_dir_bytes: int = _options.CACHE_DIR_BYTES,
        kv_cache_bytes: int = _options.KV_CACHE_BYTES,
        queue_limit: int = 1024,
    ) -> None:
        """`model` is a folder with Optimum's export of Whisper, a decoder's file in one, or an
        `hf:` name. The options are those of `Generator`."""
        files = model if isinstance(model, TextFiles) else TextFiles(model)
        self._extractor, self._special = FeatureExtractor(files), SpecialTokens(files)
        self.sampling_rate = self._extractor.rate
        self.languages = sorted(self._special.languages) or ["en"]
        pyav()
        config = Settings(files, "", "config.json")
        self._generator = Generator(
            files,
            device=device,
            fallback=fallback,
            precision=precision,
            threads=threads,
            cache_dir=cache_dir,
            cache_dir_bytes=cache_dir_bytes,
            context_length=config.get("max_target_positions", _checks.integer, 16),
            kv_cache_bytes=kv_cache_bytes,
            queue_limit=queue_limit,
            logits_processors={RULES: lambda rules: rules},
        )

    def transcribe(
        self,
        audio: Audio,
        *,
        language: str | None = None,
        task: Literal["transcribe", "translate"] = "transcribe",
        prompt: str = "",
        temperature: float = 0,
        timestamps: bool = False,
        max_seconds: float | None = None,
        on_progress: Callable[[float, float], object] | None = None,
    ) -> Transcript:
        """`audio` is a path, a file's bytes, or one channel of floats at `sampling_rate`.

        Without `timestamps`, a recording that fits in one window is one segment. One that is
        longer than `max_seconds` is refused. `on_progress` gets the seconds that are done, and
        those of the whole.
        """
        if max_seconds is not None and not _checks.number("max_seconds", max_seconds) > 0:
            raise _checks.wrong("max_seconds", max_seconds, "above 0")
        recording = Recording(audio, self.sampling_rate, max_seconds)
        work = self._transcription(
            language=language,
            task=task,
            prompt=prompt,
            temperature=temperature,
            timestamps=timestamps,
        )
        tokens = None
        with contextlib.closing(work.steps(recording)) as steps:
            while (step := advance(steps, tokens)) is not False:
                tokens = [token.id for token in step] if isinstance(step, Generation) else None
                if on_progress and work.position and step is None:
                    on_progress(work.position, work.duration)
        return work.transcript()

    def _transcription(self, **options: Any) -> Transcription:
        return Transcription(self._generator, self._extractor, self._special, **options)
