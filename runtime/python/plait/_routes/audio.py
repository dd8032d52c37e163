"""OpenAI's /v1/audio/transcriptions and /v1/audio/translations."""

import json
from functools import partial

from plait import _checks
from plait._error import Error
from plait._routes.call import Call
from plait._speech.audio import Recording
from plait._speech.transcriber import Transcriber
from plait._speech.transcript import FORMATS, TIMED_FORMATS, written
from plait._speech.transcription import advance
from plait._text.generation import Generation

# A small file can hold days of silence.
_MAX_SECONDS = 4 * 3600


def _granularities(name: str, value: object) -> None:
    if any(each != "segment" for each in _checks.several(value)):
        raise Error(f"{name} may only be 'segment': words have no timestamps", "unsupported")


def _event(kind: str, **fields: str) -> str:
    return f"data: {json.dumps({'type': f'transcript.text.{kind}', **fields})}\n\n"


async def transcribe(task: str, transcriber: Transcriber, call: Call) -> str:
    fields = call.fields
    form = fields.take("response_format", _checks.choice, FORMATS, default="json")
    temperature = fields.take("temperature", _checks.number, default=0.0)
    streams = fields.take("stream", _checks.flag)
    fields.take("timestamp_granularities", _granularities)
    work = transcriber._transcription(
        language=fields.take("language") or None,
        task=task,
        prompt=fields.take("prompt", default=""),
        temperature=temperature,
        timestamps=form in TIMED_FORMATS,
        priority=fields.take("priority", default=0),
    )
    fields.refuse_rest()
    recording = Recording(call.file, transcriber.sampling_rate, _MAX_SECONDS, "the file")
    steps, tokens, sent = work.steps(recording), None, 0
    while (step := await call.compute(partial(advance, steps, tokens), may_wait=True)) is not False:
        tokens = [token.id async for token in step] if isinstance(step, Generation) else None
        for segment in work.segments[sent:] if streams else ():
            call.emit(_event("delta", delta=segment.text if sent else segment.text.lstrip()))
            sent += 1
    if streams:
        if not sent:
            # The first event makes the reply a stream.
            call.emit(_event("delta", delta=""))
        return _event("done", text=work.transcript().text)
    return await call.compute(
        lambda: written(work.transcript(), form, task, temperature), may_wait=True
    )
