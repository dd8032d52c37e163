"""whisper-tiny as Optimum exports it, recordings by espeak-ng, and what Transformers hears in them.

`python -m tests.support.speech` runs in the environment `clients`.
"""

import io
import json
import os
import subprocess
import wave
from pathlib import Path
from typing import Any

import numpy as np

from tests.support.models import FOLDER, ROOT, made_by_clients

REPOSITORY = "openai/whisper-tiny"
RATE = 16_000
PROMPT = "Glossary: Lyon, Jacquard, Napoleon."
_STORY = [
    "The old mill stands beside the river, at the end of a narrow road.",
    "Every morning the workers open the doors and start the machines.",
    "They make blankets, curtains and winter coats.",
    "A truck comes on Monday to take the boxes to the city.",
    "Last year the water rose so high that the bridge was closed for a week.",
    "Nobody was hurt.",
    "The owner wants to build a second floor, but the bank has not answered her letter.",
    "Her brother thinks that they should sell the place and move to the coast.",
    "In the evening the children play football in the yard.",
    "Visitors often ask how long it takes to learn the work.",
    "Most people need about three years.",
    "The museum next door shows pictures of the first families who lived here.",
    "It is open every day except Sunday, and the tickets are free.",
    "When the summer ends, the whole town meets for a dinner under the trees.",
    "There is music until midnight, and then everybody walks home together.",
    "The next day the machines start again at seven in the morning.",
    "Please remember to close the window before you leave.",
    "Thank you for listening to this story.",
]
# Of the story: the first sentence, and how many. The fourth lasts over a minute.
_EXCERPTS = [(5, 1), (0, 2), (8, 4), (0, 18), (2, 1), (11, 3), (3, 7), (16, 2)]
_EXCERPTS += [(6, 1), (12, 5), (1, 3), (9, 2), (7, 6), (14, 1), (4, 4), (10, 3)]
_FOREIGN = {
    "de": "Guten Morgen. Ich möchte heute mit dem Zug nach Berlin fahren.",
    "es": "Buenos días. Mi hermana vive en una casa muy grande cerca de la playa.",
    "fr": "Bonjour à tous. Nous allons visiter le musée demain matin.",
    "it": "Buongiorno a tutti. Questa sera andiamo a mangiare una pizza con gli amici.",
}
# Each with its voice.
SCRIPTS = [("en-us", " ".join(_STORY[first : first + count])) for first, count in _EXCERPTS]
SCRIPTS += _FOREIGN.items()
ENGLISH, LONG, GERMAN = len(_EXCERPTS), 3, len(_EXCERPTS)


def whisper() -> Path:
    """Its folder, merged and not, with expected.json and the recordings. The first use makes it."""
    return made_by_clients("speech/whisper-tiny", __name__)


def recordings(folder: Path) -> list[Path]:
    return [folder / f"{number:02}.wav" for number in range(len(SCRIPTS))]


def _record(path: Path, voice: str, text: str) -> Any:
    """At the model's rate, so that both sides hear the same samples."""
    from scipy.signal import resample_poly

    command = [str(ROOT / "tools/espeak"), "-v", voice, "-s", "160", "--stdout", text]
    with wave.open(io.BytesIO(subprocess.check_output(command))) as spoken:
        samples = np.frombuffer(spoken.readframes(spoken.getnframes()), np.int16)
        samples = (0.9 * resample_poly(samples / 1, RATE, spoken.getframerate())).astype(np.int16)
    with wave.open(str(path), "w") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return samples.astype(np.float32) / 32768


def _expected(folder: Path) -> Any:
    import transformers

    processor = transformers.WhisperProcessor.from_pretrained(REPOSITORY)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(REPOSITORY)
    end = model.generation_config.eos_token_id

    def hear(features: Any, **options: Any) -> Any:
        options.setdefault("task", "transcribe")
        result = model.generate(features, return_segments=True, **options)
        if not options["return_timestamps"] and not isinstance(result, dict):
            result = {"sequences": result, "segments": [[]]}
        words = [token for token in result["sequences"][0].tolist() if token < end]
        times = [[float(each["start"]), float(each["end"])] for each in result["segments"][0]]
        # As Transformers 5 decodes. The clean-up would take the space out of French "tous !".
        text = processor.decode(words, clean_up_tokenization_spaces=False)
        return {"text": text.strip(), "words": words, "times": times}

    results = []
    for number, (path, script) in enumerate(zip(recordings(folder), SCRIPTS, strict=True)):
        samples = _record(path, *script)
        is_long = len(samples) > 30 * RATE
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        features = processor(samples, sampling_rate=RATE, return_tensors="pt", **whole)
        features = features.input_features
        np.save(path.with_suffix(".npy"), features[0].numpy())
        language = processor.decode(model.detect_language(features)).strip("<|>")
        result = {"language": language, "duration": len(samples) / RATE}
        result["timed"] = hear(features, language=language, return_timestamps=True)
        plain = {"language": language, "return_timestamps": is_long}
        result["plain"] = result["timed"] if is_long else hear(features, **plain)
        if number in (LONG, GERMAN):
            prompt = processor.get_prompt_ids(PROMPT, return_tensors="pt")
            result["prompted"] = hear(features, **plain, prompt_ids=prompt)
        if number == GERMAN:
            result["translated"] = hear(features, **plain, task="translate")
            result["as_english"] = hear(features, language="en", return_timestamps=False)
        results.append(result)
    return results


def _export() -> None:
    from optimum.exporters.onnx import main_export

    draft = FOLDER / "speech" / f"whisper-tiny.{os.getpid()}"
    task = "automatic-speech-recognition-with-past"
    main_export(REPOSITORY, draft, task=task, do_validation=False)
    (draft / "expected.json").write_text(json.dumps(_expected(draft)))
    draft.replace(draft.with_name("whisper-tiny"))


if __name__ == "__main__":
    _export()
