"""The real models that the benchmarks and the end-to-end tests run."""

import subprocess
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

ROOT = Path(__file__).resolve().parents[1]
MINILM_REPOSITORY = "Xenova/all-MiniLM-L6-v2"


def minilm(file: str = "onnx/model.onnx") -> Path:
    """One of MiniLM's files. Only the first use needs the network."""
    cached = try_to_load_from_cache(MINILM_REPOSITORY, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(MINILM_REPOSITORY, file))


def resnet50() -> Path:
    """ResNet-50. The first use installs PyTorch and exports it."""
    command = [str(ROOT / "tools/export-model"), "resnet50"]
    return Path(subprocess.check_output(command, text=True).rstrip("\n"))
