"""The real models that the benchmarks and the end-to-end tests run."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from tests.support import samples
from tests.support.prompts import LANGUAGE_MODELS
from tests.support.traffic import Tensors

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("PLAIT_MODEL_DIR") or ROOT / "build/models")
MINILM_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def downloaded(repository: str, file: str) -> Path:
    """Only the first use needs the network."""
    cached = try_to_load_from_cache(repository, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))


def made_by_clients(folder: str, module: str, *arguments: str) -> Path:
    """A folder of models. The first use has that module make it, beside other people's packages."""
    if not (path := FOLDER / folder).exists():
        command = [str(ROOT / "tools/python-in"), "clients", "-m", module, *arguments]
        quiet = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
        subprocess.check_call(command, cwd=ROOT, stdout=sys.stderr, env=quiet)
    return path


def exported(name: str) -> Path:
    """The first use installs PyTorch and exports the model."""
    command = [str(ROOT / "tools/export-model"), name]
    return Path(subprocess.check_output(command, text=True).rstrip("\n"))


def language_model(name: str) -> Path:
    """A folder as the ONNX community publishes them: onnx/model.onnx, and the JSON files."""
    folder = FOLDER / f"{name}-text"
    model = folder / "onnx/model.onnx"
    if not model.exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        for stem in ("config", "generation_config", "tokenizer", "tokenizer_config"):
            file = f"{stem}.json"
            shutil.copyfile(downloaded(LANGUAGE_MODELS[name], file), folder / file)
        model.hardlink_to(exported(name))
    return folder


def minilm(file: str = "onnx/model.onnx") -> Path:
    return downloaded(MINILM_REPOSITORY, file)


def derived(name: str, write: Callable[[Path], object]) -> Path:
    """A model that `write` makes on first use."""
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.onnx")
        write(unfinished)
        unfinished.replace(path)
    return path


def minilm_fp16() -> Path:
    """MiniLM through ONNX Runtime's converter: f16 throughout, with an f32 output."""

    def write(path: Path) -> None:
        import onnx
        from onnxruntime.transformers.onnx_model import OnnxModel

        model = OnnxModel(onnx.load(minilm()))
        model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
        model.topological_sort()
        path.write_bytes(model.model.SerializeToString())

    return derived("minilm-fp16", write)


class Precision(Enum):
    """Decides how close outputs must be: see accuracy.py."""

    F32 = "f32"
    F16 = "f16"
    QUANTISED = "quantised"


@dataclass(frozen=True)
class Model:
    path: Callable[[], Path]
    sample: Callable[..., Tensors]
    # Three lists of arguments for `sample`. The first is typical, and is the one that is timed.
    sizes: tuple[tuple[int, ...], ...]
    precision: Precision = Precision.F32
    # The f32 model that a quantised one was made from.
    original: Callable[[], Path] | None = None
    # Takes out of the outputs what rounding decides in any runtime, before they are compared.
    settle: Callable[[Tensors], Tensors] = dict

    def requests(self) -> list[Tensors]:
        return [self.sample(*sizes) for sizes in self.sizes]


def exports(
    names: str, sample: Callable[..., Tensors], *sizes: tuple[int, ...]
) -> dict[str, Model]:
    return {name: Model(partial(exported, name), sample, sizes) for name in names.split()}


TEXTS = ((1, 128), (3, 21), (2, 57))

MINILM = Model(minilm, samples.segmented_text, TEXTS)
RESNET50 = Model(partial(exported, "resnet50"), samples.pictures, ((1,), (5,), (2,)))

MODELS = {
    **exports("bert bert-dynamo", samples.segmented_text, *TEXTS),
    **exports("distilbert t5-encoder", samples.text, *TEXTS),
    **exports("t5-decoder", samples.t5_translation, (1, 32, 64), (3, 1, 21), (2, 150, 9)),
    **exports(
        "distilgpt2 distilgpt2-dynamo", samples.gpt2_step, (1, 1, 127), (1, 24, 0), (3, 5, 17)
    ),
    **exports("vit", samples.pictures, (1,), (2,), (3,)),
    **exports(
        "detr detr-dynamo", samples.padded_pictures, (1, 480, 640), (2, 250, 333), (1, 401, 227)
    ),
    **exports(
        "resnet18 resnet18-dynamo", samples.pictures, (1, 224, 224), (4, 160, 288), (2, 97, 65)
    ),
    **exports("whisper-encoder", samples.spectrograms, (1,), (2,), (3,)),
    **exports("whisper-decoder", samples.transcription, (1, 16, 1500), (2, 1, 1500), (3, 37, 200)),
    **exports("wav2vec2", samples.speech, (1, 48000), (2, 16001), (3, 5555)),
    "piper": Model(
        partial(downloaded, "rhasspy/piper-voices", PIPER_VOICE),
        samples.phonemes,
        ((1, 75), (1, 9), (2, 41)),
    ),
    "minilm-fp16": Model(minilm_fp16, samples.segmented_text, TEXTS, Precision.F16),
    "minilm-int8": Model(
        partial(minilm, "onnx/model_quantized.onnx"),
        samples.segmented_text,
        TEXTS,
        Precision.QUANTISED,
        original=minilm,
    ),
}


if __name__ == "__main__":
    print(language_model(sys.argv[1]))
