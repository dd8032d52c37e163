"""A recording's samples, which FFmpeg's libraries decode and resample."""

import contextlib
import functools
import io
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from plait import _checks
from plait._error import Error, RequestError
from plait._text.files import library

Audio: TypeAlias = str | os.PathLike[str] | bytes | NDArray[np.floating[Any]]
Samples: TypeAlias = NDArray[np.float32]

# No playlists: a file must not make FFmpeg open another file, or an address.
_CONTAINERS = "aac,aiff,au,caf,flac,matroska,mov,mp3,mpeg,ogg,w64,wav"
_LEAST_RATE, _MOST_RATE = 4_000, 768_000
# A file that is cut off ends with one, and MP3 files that were joined have one at each seam.
_MOST_BAD_PACKETS = 16
_BLOCK = 1 << 17
_PACKETS_A_PAUSE = 1 << 16


def pyav() -> Any:
    return library("av", "speech")


@functools.cache
def _audio_decoders() -> str:
    """FFmpeg would otherwise decode some of a file's video, to describe it."""
    names = []
    for name in pyav().codecs_available:
        with contextlib.suppress(ValueError):
            names += [name] if pyav().Codec(name, "r").type == "audio" else []
    return ",".join(names)


class Recording:
    """It can be read more than once. Errors start with `name`."""

    def __init__(self, audio: Audio, rate: int, max_seconds: float | None, name: str = "") -> None:
        is_path = isinstance(audio, str | os.PathLike)
        is_array = isinstance(audio, np.ndarray) and audio.ndim == 1 and audio.dtype.kind == "f"
        if not (is_path or is_array or isinstance(audio, bytes)):
            wanted = "a path, a file's bytes, or an array of floats with one axis"
            raise _checks.wrong("the audio", audio, wanted)
        self.name = name or (repr(str(audio)) if is_path else "the audio")
        self._audio, self._rate, self._max_seconds = audio, rate, max_seconds

    def wrong(self, cause: str, reason: str = "invalid_audio") -> Error:
        return RequestError(f"{self.name} {cause}", field="file", reason=reason)

    def blocks(self) -> Iterator[Samples]:
        """Some seconds at a time, of the mean of the channels."""
        count = 0
        for block in self._blocks():
            count += len(block)
            self._check_length(count / self._rate)
            yield block
        if not count:
            raise self.wrong("has no samples")

    def _check_length(self, seconds: float) -> None:
        if self._max_seconds is not None and seconds > self._max_seconds:
            raise self.wrong(f"is longer than {self._max_seconds:g} seconds", "audio_too_long")

    def _blocks(self) -> Iterator[Samples]:
        if isinstance(samples := self._audio, np.ndarray):
            self._check_length(len(samples) / self._rate)
            for start in range(0, len(samples), _BLOCK):
                with np.errstate(over="ignore"):
                    block = samples[start : start + _BLOCK].astype(np.float32)
                yield block
            return
        try:
            with self._file() as file:
                yield from self._measure(file)
                with self._open(file) as container:
                    yield from self._resampled(self._frames(container))
        except pyav().FFmpegError as error:
            raise self.wrong(f"cannot be decoded: {error.strerror}") from None
        except ValueError as error:
            raise self.wrong(f"cannot be decoded: {error}") from None
        except OSError as error:
            code = "not_found" if isinstance(error, FileNotFoundError) else "invalid_argument"
            raise Error(f"cannot read {self.name}: {error.strerror}", code) from None

    def _file(self) -> BinaryIO:
        if isinstance(self._audio, str | os.PathLike):
            if (path := Path(self._audio)).is_file():
                return path.open("rb")
            # A pipe can be read only once.
            self._audio = path.read_bytes()
        assert isinstance(self._audio, bytes)
        return io.BytesIO(self._audio)

    def _open(self, file: BinaryIO) -> Any:
        if not file.seek(0, os.SEEK_END):
            raise self.wrong("is empty")
        file.seek(0)
        options = {
            "format_whitelist": _CONTAINERS,
            "codec_whitelist": _audio_decoders(),
            "protocol_whitelist": "none",
        }
        # Before its version 19, which needs Python 3.12, PyAV refuses tags that are not UTF-8.
        lenient = (
            {"metadata_errors": "ignore"} if int(pyav().__version__.split(".")[0]) < 19 else {}
        )
        try:
            container = pyav().open(_Unnamed(file), "r", container_options=options, **lenient)
        except pyav().FFmpegError:
            known = "WAV, FLAC, MP3, Ogg, M4A or WebM"
            raise self.wrong(f"is not audio, such as {known}, or its header is damaged") from None
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            container.close()
            raise self.wrong("has no audio track that can be decoded")
        return container

    def _measure(self, file: BinaryIO) -> Iterator[Samples]:
        """Refuses a long file without decoding it, and pauses with empty blocks. A header's length
        may be a guess, so only the packets' own count against it."""
        if self._max_seconds is None:
            return
        with self._open(file) as container:
            if 0 < (container.duration or 0) / pyav().time_base <= self._max_seconds:
                return
            stream, ticks = container.streams.audio[0], 0
            tick = float(stream.time_base)
            for number, packet in enumerate(container.demux(stream), 1):
                if number % _PACKETS_A_PAUSE == 0:
                    yield np.zeros(0, np.float32)
                ticks += packet.duration or 0
                # Codecs pad a little, so the samples decide a close case.
                self._check_length(ticks * tick - 1)

    def _frames(self, container: Any) -> Iterator[Any]:
        stream, bad_packets = container.streams.audio[0], 0
        stream.codec_context.thread_count = 1
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except pyav().FFmpegError:
                if (bad_packets := bad_packets + 1) > _MOST_BAD_PACKETS:
                    raise

    def _resampled(self, frames: Iterator[Any]) -> Iterator[Samples]:
        # Files that were joined may change their form on the way.
        forms = itertools.groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name))
        for (rate, *_), alike in forms:
            if not _LEAST_RATE <= rate <= _MOST_RATE:
                wanted = f"from {_LEAST_RATE} to {_MOST_RATE}"
                raise self.wrong(f"has {rate} samples a second, but must have {wanted}")
            # FFmpeg's own mix of float channels is louder than their mean.
            resampler = pyav().AudioResampler("flt", rate=self._rate, frame_size=_BLOCK)
            for frame in itertools.chain(alike, [None]):
                for block in resampler.resample(frame):
                    channels = block.to_ndarray().reshape(block.samples, -1).T
                    with np.errstate(all="ignore"):
                        mean = functools.reduce(np.add, channels) / np.float32(len(channels))
                    yield mean


class _Unnamed:
    """A file whose content alone decides its format."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.tell, self._file = file.read, file.tell, file

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError, OverflowError):
            # A damaged header points anywhere.
            return -1
