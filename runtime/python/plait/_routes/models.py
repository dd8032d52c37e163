"""Loads the text side of a model, as runtime/server/text/processes.cpp describes it."""

import json
import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from plait._error import CODES, Error
from plait._model_files import ModelFiles
from plait._options import PRECISIONS
from plait._routes import audio, retrieval, tei
from plait._routes.call import Call
from plait._routes.completions import ChatCompletion, Completion
from plait._routes.encoding import MOST_INPUTS
from plait._speech.features import is_for_speech
from plait._speech.transcriber import Transcriber
from plait._text import logits_processors as processors
from plait._text.files import CopiedFiles, library
from plait._text.generator import Generator
from plait._text.task import Json, Task
from plait._text.tasks import task_of

# The models whose weights are in this process.
Decoder = Generator | Transcriber

# runtime/server/text/routes.cpp sees that the model has the route's task.
ROUTES: dict[str, Callable[[Any, Call], Awaitable[str]]] = {
    "v1/completions": lambda *given: Completion(*given).run(),
    "v1/chat/completions": lambda *given: ChatCompletion(*given).run(),
    "v1/audio/transcriptions": partial(audio.transcribe, "transcribe"),
    "v1/audio/translations": partial(audio.transcribe, "translate"),
    "v1/embeddings": retrieval.embeddings,
    "v1/rerank": retrieval.rerank,
    "v2/rerank": retrieval.rerank,
    "embed": tei.embed,
    "rerank": tei.rerank,
    "predict": tei.predict,
    "tokenize": tei.tokenize,
    "": tei.default,
}
# By their names in KServe.
DATATYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{
        f"{k}{bits}": np.dtype(f"{k.lower()}{bits}")
        for k in ("INT", "UINT")
        for bits in (8, 16, 32, 64)
    },
}
_DTYPE_NAMES = {"f32": "float32", "tf32": "float32", "f16": "float16", "bf16": "bfloat16"}


def _files(settings: Json, content: bytes) -> CopiedFiles:
    files: dict[str, bytes | Error | None] = {}
    start = 0
    for file in settings["files"]:
        files[file["name"]] = None
        if "error" in file:
            files[file["name"]] = Error(file["error"][0], CODES[file["error"][1] - 1])
        elif "size" in file:
            files[file["name"]] = content[start : (start := start + file["size"])]
    graphs = [os.fsdecode(bytes(graph["path"])) for graph in settings.get("graphs", [])]
    return CopiedFiles(settings["place"], graphs, files)


def _decoder(settings: Json, files: CopiedFiles, process: int) -> Decoder:
    graphs = zip(files.graphs(), (each["checksum"] for each in settings["graphs"]), strict=True)
    checked = [(ModelFiles(path), checksum) for path, checksum in graphs if checksum]

    def check() -> None:
        for weights, checksum in checked:
            weights.confirm()
            if weights.checksum() != checksum:
                cause = "its files have changed since the server loaded it"
                raise Error(f"{cause}: load it again, or put them back", "unavailable")

    devices = settings["devices"] or ["auto"]
    passed = "threads", "cache_dir", "cache_dir_bytes", "kv_cache_bytes", "queue_limit"
    check()
    make: Callable[..., Decoder] = Transcriber
    if not is_for_speech(files):
        factories = processors.imported(settings["logits_processors"])
        make = partial(Generator, logits_processors=factories)
    decoder = make(
        files,
        device=devices[process % len(devices)],
        precision=PRECISIONS[settings["precision"]],
        **{key: settings[key] for key in passed},
    )
    check()
    if isinstance(decoder, Generator):
        decoder._shares_prefixes = settings["share_prefixes"]
    return decoder


def load(payload: bytes, process: int) -> tuple[Decoder | Task, Json]:
    """With what /info says of it."""
    head, _, content = payload.partition(b"\0")
    settings = json.loads(head)
    files = _files(settings, content)
    model: Decoder | Task
    kind: Json
    if "graphs" in settings:
        model = _decoder(settings, files, process)
        if isinstance(model, Transcriber):
            task, most, kind = "transcription", model._generator.context_length, {}
        else:
            task, most, kind = "generation", model.context_length, {}
    else:
        library("orjson")
        types = {name: DATATYPES.get(datatype) for name, datatype, _ in settings["inputs"]}
        model = task_of(files, types, {name: rank for name, _, rank in settings["outputs"]})
        task, most, kind = model.name, model.inputs.most, model.describe()
    return model, {
        "task": task,
        "model_id": settings["id"],
        "model_sha": settings["commit"] or None,
        "model_dtype": _DTYPE_NAMES[PRECISIONS[settings["precision"]]],
        "model_type": kind,
        "max_input_length": most,
        "max_batch_tokens": most * MOST_INPUTS,
        "max_client_batch_size": MOST_INPUTS,
        "auto_truncate": not isinstance(model, Decoder),
    }
