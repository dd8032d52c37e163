"""One request of given sizes for each kind of model, with values like real ones. Each is seeded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tests.support.traffic import Tensors


def normal(deviation: float, *shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng([seed, *shape]).normal(0, deviation, shape).astype(np.float32)


def words(batch: int, length: int) -> NDArray[np.int64]:
    """Tokens that stand for words in every vocabulary here."""
    return np.random.default_rng([batch, length]).integers(2000, 30000, (batch, length))


def right_padding(batch: int, length: int) -> NDArray[np.int64]:
    """A mask under which the first row is whole and each later one is shorter."""
    kept = length - np.arange(batch) * length // (batch + 1)
    return (np.arange(length) < kept[:, None]).astype(np.int64)


def text(batch: int, length: int) -> Tensors:
    mask = right_padding(batch, length)
    return {"input_ids": words(batch, length) * mask, "attention_mask": mask}


def segmented_text(batch: int, length: int) -> Tensors:
    second_half = np.arange(length) >= length // 2
    return {**text(batch, length), "token_type_ids": second_half * right_padding(batch, length)}


def passages(batch: int, length: int) -> Tensors:
    """A query with each of some passages, padded to the longest. They fill about 45% of it."""
    shares = np.random.default_rng(batch).permutation(np.linspace(0, 1, batch + 1)[1:])
    kept = (length * (0.2 + 0.8 * shares**2.4)).round()
    mask = (np.arange(length) < kept[:, None]).astype(np.int64)
    types = mask * (np.arange(length) >= length // 16)
    return {
        "input_ids": words(batch, length) * mask,
        "attention_mask": mask,
        "token_type_ids": types,
    }


def t5_translation(batch: int, length: int, source_length: int) -> Tensors:
    return {
        "input_ids": words(batch, length),
        "encoder_hidden_states": normal(0.2, batch, source_length, 512),
        "encoder_attention_mask": right_padding(batch, source_length),
    }


def gpt2_step(batch: int, length: int, past: int) -> Tensors:
    """New tokens after `past` cached ones, which are padded on the left."""
    mask = np.hstack([right_padding(batch, past)[:, ::-1], np.ones((batch, length), np.int64)])
    names = [f"past_key_values.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    return {
        "input_ids": words(batch, length),
        "attention_mask": mask,
        "position_ids": mask.cumsum(axis=1)[:, past:] - 1,
        **{name: normal(0.5, batch, 12, past, 64, seed=i) for i, name in enumerate(names)},
    }


def pictures(batch: int, height: int = 224, width: int = 224) -> Tensors:
    """Waves of colour with some noise, in the range of normalised photographs."""
    y, x = np.mgrid[:height, :width] / 224
    across, down, phase = np.random.default_rng(batch).uniform(0, 20, (3, batch, 3, 1, 1))
    waves = 2 * np.sin(across * x + down * y + phase)
    return {"pixel_values": waves.astype(np.float32) + normal(0.2, batch, 3, height, width)}


def print_on_paper(batch: int, height: int, width: int) -> Tensors:
    """Lines of dark strokes on a light ground, from -1 to 1."""
    strokes = np.random.default_rng([height, width]).random((batch, 1, height // 4, width // 2 + 1))
    ink = (strokes < 0.4).repeat(4, axis=2).repeat(2, axis=3)[..., :width]
    y, x = np.mgrid[:height, :width]
    ink &= (abs(y % 48 - 24) < 12) & (x % 16 < 12)
    return {
        "pixel_values": (0.9 - 1.8 * ink).astype(np.float32) + normal(0.02, batch, 3, height, width)
    }


def padded_pictures(batch: int, height: int, width: int) -> Tensors:
    mask = right_padding(batch, height)[:, :, None] * right_padding(batch, width)[:, None]
    pixels = pictures(batch, height, width)["pixel_values"]
    return {"pixel_values": pixels * mask[:, None].astype(np.float32), "pixel_mask": mask}


def syllables(batch: int, seconds: NDArray[Any]) -> NDArray[Any]:
    """Loudness from 0 to 1, at those times."""
    rate, phase = np.random.default_rng(batch).uniform(10, 16, (2, batch, 1))
    loudness: NDArray[Any] = np.sin(rate * seconds + phase) ** 2
    return loudness


def speech(batch: int, samples: int) -> Tensors:
    """A voice's harmonics at 16 kHz, with unit variance."""
    seconds = np.arange(samples) / 16000
    phase = 2 * np.pi * 140 * seconds + 20 * np.sin(5 * seconds)
    voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20))
    sound = syllables(batch, seconds) * voice + normal(0.05, batch, samples)
    return {"input_values": (sound / sound.std(axis=1, keepdims=True)).astype(np.float32)}


def spectrograms(batch: int) -> Tensors:
    """Thirty seconds in 80 mel bands, on Whisper's logarithmic scale."""
    seconds, band = np.arange(3000) / 100, np.arange(80)[:, None]
    formants = np.cos(band / 4 + 2 * np.sin(3 * seconds)) ** 2 * np.exp(-band / 60)
    levels = 1.5 * syllables(batch, seconds)[:, None] * formants - 0.5
    return {"input_features": levels.astype(np.float32) + normal(0.1, batch, 80, 3000)}


def transcription(batch: int, length: int, frames: int) -> Tensors:
    return {
        "input_ids": words(batch, length),
        "encoder_hidden_states": normal(1.3, batch, frames, 384),
    }


def phonemes(batch: int, length: int) -> Tensors:
    """Letters between Piper's blanks, to be spoken at normal speed without noise."""
    mask = right_padding(batch, length)
    ids = np.random.default_rng(length).integers(14, 39, (batch, length))
    ids[:, 1::2] = 0
    ids[:, [0, -1]] = 1, 2
    return {
        "input": ids * mask,
        "input_lengths": mask.sum(axis=1),
        "scales": np.array([0, 1, 0], np.float32),
    }
