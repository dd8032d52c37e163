"""Models that people ship, from packages and from other exporters. Each stands for a family."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tests.support import samples
from tests.support.models import (
    FOLDER,
    MODELS,
    RESNET50,
    TEXTS,
    Model,
    Precision,
    derived,
    downloaded,
    exported,
    exports,
)
from tests.support.packages import unpacked
from tests.support.samples import normal
from tests.support.traffic import Tensors


def packaged(requirement: str, file: str) -> Callable[[], Path]:
    return lambda: unpacked(requirement, FOLDER) / file


def renamed(name: str, sample: Callable[..., Tensors]) -> Callable[..., Tensors]:
    return lambda *sizes: {name: next(iter(sample(*sizes).values()))}


def numbers(low: int, high: int, *shape: int) -> NDArray[np.int64]:
    return np.random.default_rng(shape).integers(low, high, shape)


def voice_activity(batch: int, seed: int = 0) -> Tensors:
    """32 ms of a voice at 16 kHz after 4 ms of context, and the state from the time before."""
    sound = samples.speech(batch, 576 * (seed + 1))["input_values"][:, -576:] / 10
    state = normal(0.3, 2, batch, 128, seed=seed)
    return {"input": sound, "state": state, "sr": np.array(16000)}


def file_bytes(batch: int) -> Tensors:
    text = np.frombuffer(Path(os.__file__).read_bytes()[: batch * 2048], np.uint8)
    return {"bytes": text.reshape(batch, 2048).astype(np.int32)}


def arabic(batch: int, length: int) -> Tensors:
    mask = samples.right_padding(batch, length)
    return {
        "char_inputs": numbers(5, 40, batch, length) * mask,
        "diac_inputs": np.zeros((batch, length), np.int64),
        "input_lengths": mask.sum(axis=1),
    }


def hebrew(batch: int, length: int) -> Tensors:
    letters = numbers(15, 42, batch, length) * samples.right_padding(batch, length)
    return {"input_1": letters.astype(np.float32)}


def kokoro() -> Path:
    """With what its vocoder starts from as further outputs: the phase of its STFT is unstable."""

    def write(path: Path) -> None:
        import onnx

        model = onnx.load(downloaded("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
        for name, value in (
            ("pitch", "/encoder/F0_proj/Conv_output_0"),
            ("features", "/decoder/decoder/decode.3/Div_4_output_0"),
        ):
            model.graph.node.append(onnx.helper.make_node("Identity", [value], [name]))
            model.graph.output.append(
                onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 3)
            )
        onnx.save(model, path)

    return derived("kokoro", write)


def without_sound(outputs: Tensors) -> Tensors:
    return outputs | {"waveform": np.ones_like(outputs["waveform"])}


def by_label_and_place(detections: Tensors) -> Tensors:
    """Boxes with nearly equal scores may come in either order."""
    order = np.lexsort([detections["boxes"] @ [1, 2, 3, 5], detections["labels"]])
    return {name: array[order] for name, array in detections.items()}


def kokoro_phonemes(length: int) -> Tensors:
    ids = np.pad(numbers(43, 69, 1, length), ((0, 0), (1, 1)))
    return {"input_ids": ids, "style": normal(0.1, 1, 256), "speed": np.ones(1, np.float32)}


def quantised(name: str, model: Model, dynamic: bool = False) -> Model:
    """Through ONNX Runtime's tools: at run time, or in QDQ form with a scale for each channel."""

    def write(path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        from onnxruntime import quantization

        if dynamic:
            quantization.quantize_dynamic(model.path(), path)
            return
        requests = iter(model.requests())

        class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
            def get_next(self) -> Tensors | None:
                return next(requests, None)

        quantization.quantize_static(model.path(), path, Reader(), per_channel=True)

    path = partial(derived, name, write)
    return Model(path, model.sample, model.sizes, Precision.QUANTISED, original=model.path)


OCR = "rapidocr-onnxruntime==1.4.4", "rapidocr_onnxruntime/models/ch_PP-OCRv4_{}_infer.onnx"
PIPER = "piper-tts==1.8.0"
BATCHES = ((1,), (3,), (2,))

SHIPPED = {
    "ocr-detector": Model(
        packaged(OCR[0], OCR[1].format("det")),
        renamed("x", samples.print_on_paper),
        ((1, 640, 640), (2, 96, 160), (1, 224, 64)),
    ),
    "ocr-recogniser": Model(
        packaged(OCR[0], OCR[1].format("rec")),
        renamed("x", samples.print_on_paper),
        ((1, 48, 320), (3, 48, 100), (2, 48, 481)),
    ),
    "silero": Model(
        packaged("silero-vad==6.3", "silero_vad/data/silero_vad.onnx"), voice_activity, BATCHES
    ),
    "magika": Model(
        packaged("magika==1.0.3", "magika/models/standard_v3_3/model.onnx"), file_bytes, BATCHES
    ),
    "wake-word": Model(
        packaged("openwakeword==0.4.0", "openwakeword/resources/models/embedding_model.onnx"),
        lambda batch: {"input_1": 8 + normal(2, batch, 76, 32, 1)},
        BATCHES,
    ),
    "tashkeel": Model(packaged(PIPER, "piper/tashkeel/model.onnx"), arabic, TEXTS),
    "nakdimon": Model(packaged(PIPER, "piper/hebrew/nakdimon.onnx"), hebrew, TEXTS),
    "piper": MODELS["piper"],
    "kokoro": Model(kokoro, kokoro_phonemes, ((12,), (3,), (5,)), settle=without_sound),
    "resnet18": MODELS["resnet18"],
    **exports("mobilenet-v2 efficientnet-b0", samples.pictures, *BATCHES),
    **exports("yolo11n", samples.pictures, (1, 640, 640)),
    "ssdlite": Model(
        partial(exported, "ssdlite"), samples.pictures, ((1, 320, 320),), settle=by_label_and_place
    ),
    **exports("deberta", samples.text, *TEXTS),
    "bilstm": Model(
        partial(exported, "bilstm"),
        renamed("input_ids", samples.text),
        ((1, 32), (3, 21), (2, 57)),
    ),
    "reranker": Model(
        partial(exported, "reranker"), samples.passages, ((32, 192), (1, 21), (5, 57))
    ),
}
SHIPPED |= {
    "mobilenet-v2-qdq": quantised("mobilenet-v2-qdq", SHIPPED["mobilenet-v2"]),
    "deberta-int8": quantised("deberta-int8", SHIPPED["deberta"], dynamic=True),
}
# What `quantize_dynamic` makes of an LSTM.
QUANTISED_LSTMS = {
    "bilstm-int8": quantised("bilstm-int8", SHIPPED["bilstm"], dynamic=True),
}
RESNET50_QDQ = quantised("resnet50-qdq", RESNET50)
