"""Audio files, made in memory."""

import io

import av
import numpy as np

# Vorbis is experimental, and AAC would put noise in place of what it takes for noise.
_CODEC_OPTIONS = {"strict": "experimental", "aac_pns": "0", "b": "192000"}


def tone(seconds, rate=16_000, hertz=440, level=0.5):
    return (level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype("f")


def encoded(samples, rate=16_000, container="wav", codec="pcm_s16le", **options):
    """Of one channel, or of a list of channels."""
    channels = np.atleast_2d(np.asarray(samples, np.float32))
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(channels)]
    with av.open(file := io.BytesIO(), "w", container, container_options=options) as output:
        stream = output.add_stream(codec, rate, _CODEC_OPTIONS, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(channels), "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def silent_flac(hours):
    with av.open(file := io.BytesIO(), "w", "flac") as output:
        stream = output.add_stream("flac", 8000, {"frame_size": "32000"}, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * 60), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        for minute in range(round(hours * 60)):
            frame.pts = minute * frame.samples
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()
