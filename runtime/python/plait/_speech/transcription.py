"""One recording's way through the model, a window at a time."""

from collections.abc import Generator as Steps
from typing import TypeAlias

from plait import _checks
from plait._error import Error, RequestError
from plait._speech.audio import Recording
from plait._speech.decoding import SpecialTokens, WindowRules, split
from plait._speech.features import FeatureExtractor, Frames, Spectrogram
from plait._speech.transcript import Segment, Transcript
from plait._text.generation import Generation
from plait._text.generator import Generator

# A request, whose tokens are to be sent back, or a pause between two pieces of work.
Step: TypeAlias = Generation | None

RULES = "whisper"
# The encoder halves the frames, and a timestamp counts its positions.
_FRAMES_A_TICK = 2
# As in OpenAI's decoder: a window has no speech if the model says so, and doubts its own text.
_NO_SPEECH_ABOVE, _DOUBTFUL_BELOW = 0.6, -1.0
_LONGEST_PROMPT = 8192


class Transcription:
    """It never waits for the model, so a thread or a task can drive its `steps`."""

    def __init__(
        self,
        generator: Generator,
        extractor: FeatureExtractor,
        special: SpecialTokens,
        *,
        language: str | None,
        task: str,
        prompt: str,
        temperature: float,
        timestamps: bool,
        priority: int = 0,
    ) -> None:
        self._generator, self._extractor, self._special = generator, extractor, special
        self._task = _checks.choice("the task", task, special.tasks or ["transcribe"])
        self._language = None if special.languages else "en"
        if language is not None:
            try:
                self._language = _checks.choice("language", language, special.languages or ["en"])
            except Error as error:
                raise RequestError(str(error), field="language") from None
        self._context = self._context_of(_checks.text("prompt", prompt).strip())
        if not 0 <= _checks.number("temperature", temperature) <= 2:
            cause = f"temperature is {temperature}, but must be from 0 to 2"
            raise RequestError(cause, field="temperature")
        self._options = {"temperature": temperature, "priority": priority}
        self._is_timed = _checks.flag("timestamps", timestamps)
        self.segments: list[Segment] = []
        # In seconds: how much is done, and of how much. Both are 0 until the file has been read.
        self.position = self.duration = 0.0

    def _context_of(self, prompt: str) -> list[int]:
        """The end of the prompt, in at most half of the context."""
        if not prompt:
            return []
        if self._special.previous is None:
            cause = "the model takes no prompt: generation_config.json has no prev_sot_token_id"
            raise RequestError(cause, "unsupported", "prompt")
        text = " " + prompt[-_LONGEST_PROMPT:]
        ids = self._generator.tokenizer.encode(text, add_special_tokens=False).ids
        words = [token for token in ids if token < self._special.end]
        return [self._special.previous, *words[1 - self._generator.context_length // 2 :]]

    def transcript(self) -> Transcript:
        # As a whole, since a character may lie across two segments.
        text = self._text([token for segment in self.segments for token in segment.tokens])
        return Transcript(text.strip(), self._language, self.duration, self.segments)

    def steps(self, recording: Recording) -> Steps[Step, list[int] | None, None]:
        extractor, spectrogram = self._extractor, Spectrogram(self._extractor, recording)
        yield from spectrogram.scan()
        self.duration = spectrogram.samples / extractor.rate
        # Timestamps say where the next window starts.
        self._is_timed |= spectrogram.samples // extractor.hop > extractor.window_frames
        seek = 0
        while seek < spectrogram.samples // extractor.hop:
            features = spectrogram.window(seek)
            ticks = None if features is None else (yield from self._hear(features, seek))
            seek += min(
                (ticks or extractor.window_frames) * _FRAMES_A_TICK, extractor.window_frames
            )
            self.position = self._seconds(seek)
            yield None

    def _hear(self, features: Frames, seek: int) -> Steps[Step, list[int] | None, int | None]:
        """Adds a window's segments, and returns the tick where the next starts, if within it."""
        special, languages = self._special, self._special.languages
        opening = []
        if languages:
            known = [languages[self._language]] if self._language else [*languages.values()]
            if len(known) > 1 and self._context:
                # The prompt's language must not sway it.
                rules = WindowRules(special, [known], timed=False)
                known = (yield self._start([], features, rules, 1)) or known
            opening = [known, [special.tasks[self._task]]]
        opening += [] if self._is_timed else [[special.no_timestamps]]
        rules = WindowRules(special, opening, self._is_timed)
        tokens = yield self._start(self._context, features, rules, self._generator.context_length)
        assert tokens
        mean, no_speech = rules.mean_log_probability(tokens[-1]), rules.no_speech_probability
        if no_speech > _NO_SPEECH_ABOVE and mean < _DOUBTFUL_BELOW:
            return None
        if self._language is None:
            self._language = next(code for code, id in languages.items() if id == tokens[0])
        said = [token for token in tokens[len(opening) :] if token != special.end]
        found, next_tick = split(said, special.first_timestamp)
        for first, last, ids in found:
            start = self._seconds(seek + first * _FRAMES_A_TICK)
            length = self._extractor.window_frames if last is None else last * _FRAMES_A_TICK
            if (text := self._text(ids)).strip():
                end = max(start, self._seconds(seek + length))
                self.segments.append(Segment(start, end, text, ids, seek, mean, no_speech))
        return next_tick

    def _start(
        self, context: list[int], features: Frames, rules: WindowRules, most: int
    ) -> Generation:
        options = {
            **self._options,
            "max_tokens": most,
            "stop_tokens": [self._special.end],
            # The rules read its logit before they forbid it.
            "logit_bias": {self._special.no_speech: 0},
            "logits_processors": {RULES: {"rules": rules}},
        }
        prompt, inputs = [*context, self._special.start], {"input_features": features}
        return self._generator._start(prompt, False, options, encoder_inputs=inputs)

    def _seconds(self, frame: int) -> float:
        return min(frame * self._extractor.hop / self._extractor.rate, self.duration)

    def _text(self, tokens: list[int]) -> str:
        words = [token for token in tokens if token < self._special.end]
        return str(self._generator.tokenizer.decode(words))


def advance(steps: Steps[Step, list[int] | None, None], tokens: list[int] | None) -> Step | bool:
    """The next step, or False after the last."""
    try:
        return steps.send(tokens)
    except StopIteration:
        return False
