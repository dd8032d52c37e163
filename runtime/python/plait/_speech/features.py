"""Whisper's log-mel spectrogram, as preprocessor_config.json describes it."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from plait import _checks
from plait._error import Error
from plait._speech.audio import Recording, Samples
from plait._text.files import TextFiles
from plait._text.settings import Settings

# By band and frame.
Frames: TypeAlias = NDArray[np.float32]

_FILE, _KIND = "preprocessor_config.json", "WhisperFeatureExtractor"
_HIGHEST_HERTZ = 8000
# As powers of ten: the least power, and how far below a recording's peak it is cut off.
_SILENCE, _RANGE = -10, 8
# A recording with more windows is decoded a second time, and not held.
_KEPT_WINDOWS = 4


def is_for_speech(files: TextFiles) -> bool:
    return bool(files.json(_FILE).get("feature_extractor_type") == _KIND)


def _mel_filters(bands: int, hertz: NDArray[np.float64]) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale, which is linear up to 15 mels at 1 kHz."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(_HIGHEST_HERTZ / 1000) / step, bands + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    triangles = sliding_window_view(corners, 3)
    return np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in triangles])


class FeatureExtractor:
    def __init__(self, files: TextFiles) -> None:
        if not is_for_speech(files):
            cause = f"'{files.place}' is not for speech: it needs a {_FILE} of a {_KIND}"
            raise Error(cause, "unsupported")
        settings = Settings(files, "", _FILE)
        settings.refuse_all_but("padding_value", 0)
        self.rate = settings.get("sampling_rate", _checks.integer, 1000, 192_000) or 16_000
        self.bands = settings.get("feature_size", _checks.integer, 1, 1024) or 80
        self.size = settings.get("n_fft", _checks.integer, 2, 8192) or 400
        self.hop = settings.get("hop_length", _checks.integer, 1, self.size) or 160
        seconds = settings.get("chunk_length", _checks.integer, 1, 600) or 30
        self.window_samples = seconds * self.rate
        self.window_frames = self.window_samples // self.hop
        self._taper = np.hanning(self.size + 1)[:-1].astype(np.float32)
        filters = _mel_filters(self.bands, np.linspace(0, self.rate // 2, self.size // 2 + 1))
        # A band has few bins. A dense matmul would also wake BLAS's threads, which spin on the
        # model's cores.
        self._filters = [
            (bins := slice(used[0], used[-1] + 1), row[bins].astype(np.float32))
            for row in filters
            for used in [np.flatnonzero(row) if row.any() else [0]]
        ]

    def frames(self, blocks: Iterable[Samples]) -> Iterator[tuple[Frames, int]]:
        """In pieces, each with the number of samples so far. Frames are centred, with the
        recording mirrored at its ends. One shorter than a window is followed by silence."""
        margin, count, done = self.size // 2, 0, 0
        unread, is_mirrored = np.zeros(0, np.float32), False
        for block in blocks:
            unread, count = np.concatenate([unread, block]), count + len(block)
            if len(unread) < 3 * self.size:
                yield np.zeros((self.bands, 0), np.float32), count
                continue
            if not is_mirrored:
                unread, is_mirrored = np.pad(unread, (margin, 0), "reflect"), True
            # Enough stays to be mirrored.
            ready = len(unread[: -2 * self.size]) // self.hop
            yield self._log_mel(unread, ready), count
            unread, done = unread[ready * self.hop :], done + ready
        silence = min(max(self.window_samples - count, 0), 2 * self.size)
        unread = np.pad(unread, (0, silence))
        unread = np.pad(unread, (0 if is_mirrored else margin, margin), "reflect")
        ready = (count + silence) // self.hop - done
        yield self._log_mel(unread, ready), count
        if (left := self.window_frames - done - ready) > 0:
            yield np.full((self.bands, left), _SILENCE, np.float32), count

    def _log_mel(self, samples: Samples, count: int) -> Frames:
        bands = np.empty((self.bands, count), np.float32)
        with np.errstate(all="ignore"):
            pieces = sliding_window_view(samples, self.size)[:: self.hop][:count]
            spectrum = np.fft.rfft(pieces * self._taper)
            power = np.ascontiguousarray((spectrum.real**2 + spectrum.imag**2).T, np.float32)
            for band, (bins, weights) in zip(bands, self._filters, strict=True):
                np.einsum("b,bf->f", weights, power[bins], out=band)
            return np.maximum(np.log10(bands, out=bands), _SILENCE, out=bands)


class Spectrogram:
    """Of one recording. Each window depends on the peak of the whole, so `scan` comes first."""

    def __init__(self, extractor: FeatureExtractor, recording: Recording) -> None:
        self._extractor, self._recording = extractor, recording
        self.samples = 0
        self._floor = float(_SILENCE)
        self._pieces: Iterator[Frames] = iter(())
        self._held, self._first = np.zeros((extractor.bands, 0), np.float32), 0

    def scan(self) -> Iterator[None]:
        """Reads it all, with a pause after each piece."""
        extractor, recording, kept = self._extractor, self._recording, []
        for piece, self.samples in extractor.frames(recording.blocks()):
            if not np.isfinite(peak := piece.max(initial=_SILENCE)):
                raise recording.wrong("has samples that are NaN, infinite or far too large")
            self._floor = max(self._floor, float(peak - np.float32(_RANGE)))
            if is_kept := self.samples <= _KEPT_WINDOWS * extractor.window_samples:
                kept.append(piece)
            yield
        again = (piece for piece, _ in extractor.frames(recording.blocks()))
        self._pieces = iter(kept) if is_kept else again

    def window(self, start: int) -> Frames | None:
        """The encoder's input from that frame on, or None if it is all silence. Each must start
        within the last, or at its end."""
        length = self._extractor.window_frames
        pieces = [self._held[:, start - self._first :]]
        while sum(piece.shape[1] for piece in pieces) < length:
            if (piece := next(self._pieces, None)) is None:
                break
            pieces.append(piece)
        self._held, self._first = np.concatenate(pieces, axis=1), start
        heard = self._held[:, :length]
        if heard.max(initial=_SILENCE) <= self._floor:
            return None
        features = np.zeros((1, len(heard), length), np.float32)
        features[0, :, : heard.shape[1]] = (np.maximum(heard, self._floor) + 4) / 4
        return features
