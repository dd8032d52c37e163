"""From a window's tokens to subtitles."""

import json
import math

import numpy as np
import pytest

import plait
from plait._speech.decoding import SpecialTokens, WindowRules, split
from plait._speech.transcript import written
from plait._text.files import CopiedFiles

# Words are 0 to 3, and timestamps 10 to 15.
CONFIG = {
    "eos_token_id": 4,
    "decoder_start_token_id": 5,
    "lang_to_id": {"<|en|>": 6, "<|de|>": 7},
    "task_to_id": {"transcribe": 5},
    "no_timestamps_token_id": 9,
    "max_initial_timestamp_index": 1,
    "begin_suppress_tokens": [4],
}
TRANSCRIPT = plait.Transcript(
    "Grüß dich. a <b> --> c",
    "de",
    3723.5,
    [
        plait.Segment(0, 59.9996, " Grüß\n\ndich.", [1], 0, -0.5, 0.25),
        plait.Segment(3600.02, 3723.004, " a <b> --> c", [2], 360_000, -0.5, 0.25),
    ],
)


def special(**changes):
    content = json.dumps(CONFIG | changes).encode()
    return SpecialTokens(CopiedFiles("m", [], {"generation_config.json": content}))


def allowed_after(said, time_logit=-9):
    rules = WindowRules(special(), [], timed=True)
    for count in range(len(said) + 1):
        logits = np.array([0] * 5 + [-np.inf] * 3 + [0] * 2 + [time_logit] * 6, np.float32)
        rules(np.array([5, *said[:count]]), logits)
    return np.flatnonzero(logits > -np.inf).tolist()


@pytest.mark.parametrize(
    ("said", "allowed"),
    [
        ([], [10, 11]),
        ([11], [0, 1, 2, 3, 4]),
        ([11, 0], [0, 1, 2, 3, 4, 12, 13, 14, 15]),
        ([11, 0, 13], [4, 13, 14, 15]),
        ([11, 0, 13, 14], [0, 1, 2, 3, 4]),
        ([11, 0, 13, 14, 1], [0, 1, 2, 3, 4, 15]),
    ],
)
def test_timestamps_come_in_rising_pairs(said, allowed):
    assert allowed_after(said) == allowed


def test_timestamps_win_by_their_sum():
    assert allowed_after([11, 0], math.log(0.26)) == [12, 13, 14, 15]
    assert 0 in allowed_after([11, 0], math.log(0.24))


def test_the_first_logits_give_the_language_and_the_probability_of_silence():
    rules = WindowRules(special(), [[6, 7], [9]], timed=False)
    odds = np.array([4, 1, 1, 1, 1, 1, 1, 2, 3, 1], np.float32)
    tokens = [5]
    for _ in range(4):
        rules(np.array(tokens), logits := np.log(odds))
        tokens.append(int(logits.argmax()))
    assert tokens == [5, 7, 9, 0, 0]
    assert rules.no_speech_probability == pytest.approx(3 / 16)
    assert rules.mean_log_probability(0) == pytest.approx(math.log(4 / 12 * 4 / 13) / 2)


@pytest.mark.parametrize(
    ("tokens", "segments", "next_tick"),
    [
        ([], [(0, None, [])], None),
        ([1, 2], [(0, None, [1, 2])], None),
        ([10, 1], [(0, None, [10, 1])], None),
        ([10, 1, 13], [(0, 3, [10, 1, 13])], None),
        ([10, 1, 12, 13, 2, 15], [(0, 2, [10, 1, 12]), (3, 5, [13, 2, 15])], None),
        ([10, 1, 12, 13, 2], [(0, 2, [10, 1, 12])], 2),
        ([10, 1, 12, 12], [(0, 2, [10, 1, 12])], 2),
    ],
)
def test_the_next_window_starts_where_the_last_whole_segment_ends(tokens, segments, next_tick):
    assert split(tokens, 10) == (segments, next_tick)


def test_subtitles_keep_to_their_syntax():
    assert TRANSCRIPT.srt() == (
        "1\n00:00:00,000 --> 00:01:00,000\nGrüß dich.\n\n"
        "2\n01:00:00,020 --> 01:02:03,004\na <b> -> c\n\n"
    )
    assert TRANSCRIPT.vtt() == (
        "WEBVTT\n\n00:00:00.000 --> 00:01:00.000\nGrüß dich.\n\n"
        "01:00:00.020 --> 01:02:03.004\na &lt;b&gt; --&gt; c\n\n"
    )


def test_json_has_what_openais_types_need():
    from openai.types.audio import Transcription, TranscriptionVerbose

    short = Transcription.model_validate_json(written(TRANSCRIPT, "json", "transcribe", 0))
    assert (short.text, short.usage.seconds) == (TRANSCRIPT.text, 3724)
    content = written(TRANSCRIPT, "verbose_json", "transcribe", 0)
    verbose = TranscriptionVerbose.model_validate_json(content)
    assert [(each.id, each.start) for each in verbose.segments] == [(0, 0), (1, 3600.02)]


def test_a_generation_config_without_whispers_tokens_is_refused():
    with pytest.raises(plait.Error, match="it has no no_timestamps_token_id"):
        special(no_timestamps_token_id=None)
    with pytest.raises(plait.Error, match="needs lang_to_id"):
        special(lang_to_id=None)
    assert special(is_multilingual=False).languages == {}
