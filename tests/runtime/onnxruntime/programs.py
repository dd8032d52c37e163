"""Usage: programs.py NAME FOLDER RESULT

The first example of a package that is built on ONNX Runtime. It knows nothing of Plait. FOLDER is
for its models, and RESULT is an .npz file.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

TEXTS = ["A loom weaves.", "Ein Webstuhl webt viele Fäden zu einem Tuch, " * 6, "ok"]
MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def with_minilm(folder):
    folder.mkdir(parents=True, exist_ok=True)
    files = "config.json tokenizer.json tokenizer_config.json special_tokens_map.json vocab.txt"
    for file in [*files.split(), "onnx/model.onnx"]:
        shutil.copyfile(hf_hub_download(MINILM, file), folder / Path(file).name)
    return str(folder)


def exported(kind, repository, folder, **options):
    if not folder.exists():
        from optimum.exporters.onnx import main_export

        main_export(repository, folder, task=kind, do_validation=False, **options)
    return folder


def speech(folder):
    """At 16 kHz, after a second of silence."""
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    rate, samples = wavfile.read(folder / "speech.wav")
    return np.pad(resample_poly(samples / 32768, 16000, rate), (16000, 0)).astype(np.float32)


def fastembed(folder):
    from fastembed import TextEmbedding

    name = "sentence-transformers/all-MiniLM-L6-v2"
    return [*TextEmbedding(name, specific_model_path=with_minilm(folder / "minilm")).embed(TEXTS)]


def chromadb(folder):
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    ONNXMiniLM_L6_V2.DOWNLOAD_PATH = Path(with_minilm(folder / "chroma/onnx")).parent
    return ONNXMiniLM_L6_V2()(TEXTS)


def sentence_transformers(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(with_minilm(folder / "minilm"), backend="onnx").encode(TEXTS)


def optimum_classifier(folder):
    from optimum.onnxruntime import ORTModelForSequenceClassification
    from transformers import AutoTokenizer

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    path = exported("text-classification", name, folder / "sst-2")
    inputs = AutoTokenizer.from_pretrained(path)(TEXTS, padding=True, return_tensors="pt")
    return [ORTModelForSequenceClassification.from_pretrained(path)(**inputs).logits]


def optimum_whisper(folder):
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    task = "automatic-speech-recognition-with-past"
    path = exported(task, "openai/whisper-tiny", folder / "whisper-tiny")
    processor = AutoProcessor.from_pretrained(path)
    features = processor(speech(folder), sampling_rate=16000, return_tensors="pt").input_features
    models = (ORTModelForSpeechSeq2Seq.from_pretrained(path, use_merged=m) for m in (True, False))
    texts = [processor.batch_decode(model.generate(features))[0] for model in models]
    assert all("fox" in text for text in texts), texts
    return texts


def rapidocr(_):
    import cv2
    from rapidocr_onnxruntime import RapidOCR

    page = np.full((200, 640, 3), 255, np.uint8)
    for row, line in enumerate(["Warp and weft", "Invoice 2041"]):
        cv2.putText(page, line, (20, 70 + 80 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 3)
    boxes, texts, scores = zip(*RapidOCR()(page)[0], strict=True)
    assert "2041" in texts[1]
    return boxes, texts, scores


def silero_vad(folder):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, sound = load_silero_vad(onnx=True), torch.from_numpy(speech(folder))
    spans = [[span["start"], span["end"]] for span in get_speech_timestamps(sound, model)]
    assert spans
    return spans, model.audio_forward(sound, 16000)


def magika(_):
    from magika import Magika

    contents = Path(__file__).read_bytes(), b"name,size\n" + b"loom,12\n" * 30
    results = [Magika().identify_bytes(content) for content in contents]
    assert results[0].output.label == "python"
    return [str(each.output.label) for each in results], [each.score for each in results]


def piper(_):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(hf_hub_download(*VOICE), hf_hub_download(VOICE[0], VOICE[1] + ".json"))
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return [chunk.audio_float_array for chunk in voice.synthesize("Loom.", steady)]


if __name__ == "__main__":
    name, models, result = sys.argv[1:]
    np.savez(result, *globals()[name](Path(models)))
