"""What was said, and the formats that OpenAI's API writes it in."""

import html
import json
import math
import zlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Segment:
    """Times are in seconds. The last three fields are those of its window: the frame where that
    starts, its tokens' mean log-probability, and the probability that nobody speaks in it."""

    __module__ = "plait"

    start: float
    end: float
    text: str
    tokens: list[int]
    seek: int
    avg_logprob: float
    no_speech_prob: float


@dataclass(frozen=True)
class Transcript:
    """`language` is a code such as "en", or None if none was given and nobody speaks."""

    __module__ = "plait"

    text: str
    language: str | None
    duration: float
    segments: list[Segment]

    def srt(self) -> str:
        """As SubRip's subtitles."""
        cues = self._cues(",", lambda text: text.replace("-->", "->"))
        return "".join(f"{number}\n{cue}" for number, cue in enumerate(cues, 1))

    def vtt(self) -> str:
        """As WebVTT's subtitles."""
        return "WEBVTT\n\n" + "".join(self._cues(".", lambda text: html.escape(text, quote=False)))

    def _cues(self, point: str, escape: Callable[[str], str]) -> list[str]:
        def clock(seconds: float) -> str:
            whole, thousandths = divmod(round(seconds * 1000), 1000)
            return (
                f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"
            )

        return [
            f"{clock(each.start)} --> {clock(each.end)}\n{escape(one_line(each.text))}\n\n"
            for each in self.segments
        ]


# With the extensions of their files.
FORMATS = {"json": "json", "text": "txt", "srt": "srt", "vtt": "vtt", "verbose_json": "json"}
TIMED_FORMATS = "srt", "vtt", "verbose_json"


def one_line(text: str) -> str:
    return " ".join(text.split())


def written(
    transcript: Transcript, form: str, task: str, temperature: float, **fields: object
) -> str:
    """The formats that are JSON start with the `fields`."""
    if form == "text":
        return transcript.text + "\n"
    if form in ("srt", "vtt"):
        return transcript.srt() if form == "srt" else transcript.vtt()
    content: dict[str, Any] = {**fields, "text": transcript.text}
    if form == "verbose_json":
        content |= {"task": task, "language": transcript.language or ""}
        content["duration"] = transcript.duration
        content["segments"] = [
            {"id": number, **asdict(segment), "temperature": temperature}
            | {"compression_ratio": len(text := segment.text.encode()) / len(zlib.compress(text))}
            for number, segment in enumerate(transcript.segments)
        ]
    content["usage"] = {"type": "duration", "seconds": math.ceil(transcript.duration)}
    return json.dumps(content, ensure_ascii=False) + "\n"
