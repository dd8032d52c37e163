"""OpenAI's routes, over the models of `plait serve`. It knows no socket."""

import asyncio
import base64
import contextlib
import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from plait import _checks
from plait._error import Error
from plait._model_files import ModelFiles
from plait._options import PRECISIONS
from plait._routes import requests
from plait._routes.completions import ChatCompletion, Completion, Emit, Json, all_of
from plait._routes.requests import Fields
from plait._text import logits_processors as processors
from plait._text.embedder import Embedder
from plait._text.embedding_inputs import Tokens
from plait._text.files import TextFiles
from plait._text.generator import Generator

_MOST_INPUTS = 2048
# Of one call, so that it neither fills the memory nor keeps others waiting.
_INPUTS_IN_FLIGHT = 64


def _may_have_tokenizer(source: str) -> bool:
    try:
        return TextFiles(source).find("tokenizer.json") is not None
    except Error:
        # Its own calls get the cause, and the other models are served.
        return True


class _ChangedError(Error):
    """A model's files are not those that the server started with."""


class _Served:
    """A model that is loaded when it is first needed, from the files that the server saw."""

    def __init__(self, settings: Json, make: Callable[[str], Generator | Embedder]) -> None:
        self._settings, self._make = settings, make
        self.is_decoder: bool = settings["decoder"]
        self._loaded: Generator | Embedder | None = None
        self._loading: asyncio.Future[None] | None = None

    def load(self) -> None:
        source = self._settings["source"]
        files = ModelFiles(source) if self._settings["checksum"] else None
        self._check(files)
        loaded = self._make(source)
        self._check(files)
        self._loaded = loaded

    def _check(self, files: ModelFiles | None) -> None:
        if files is None:
            return
        files.confirm()
        if files.checksum() != self._settings["checksum"]:
            cause = "its files have changed since the server started: restart it, or put them back"
            raise _ChangedError(f"model '{self._settings['name']}': {cause}", "unavailable")

    async def get(self) -> Generator | Embedder:
        while self._loaded is None:
            if self._loading is None or self._loading.done():
                self._loading = asyncio.ensure_future(asyncio.to_thread(self.load))
            await asyncio.shield(self._loading)
        return self._loaded


class Routes:
    def __init__(self, settings: Json) -> None:
        """`settings` are those that runtime/server/text/routes.cpp sends. Loads the decoders."""
        self._created = int(time.time())
        compiling = {
            "device": [*settings["devices"], "auto"][0],
            **{key: settings[key] for key in ("threads", "cache_dir", "cache_dir_bytes")},
            "precision": PRECISIONS[settings["precision"]],
        }
        options = {key: settings[key] for key in ("kv_cache_bytes", "queue_limit")}
        options["logits_processors"] = processors.imported(settings["logits_processors"])
        self._models: dict[str, _Served] = {}
        for model in settings["models"]:
            name = model["name"]
            try:
                if model["decoder"]:
                    self._models[name] = _Served(model, partial(Generator, **compiling, **options))
                    # Its own calls get that cause, and the other models are served.
                    with contextlib.suppress(_ChangedError):
                        self._models[name].load()
                elif _may_have_tokenizer(model["source"]):
                    # Its first call compiles it, since most are only ever asked through KServe.
                    self._models[name] = _Served(model, partial(Embedder, **compiling))
            except Error as error:
                raise Error(f"model '{name}': {error}", error.code) from None

    async def answer(self, route: str, body: bytes, emit: Emit) -> str:
        """Returns the reply, or the end of it if it has emitted parts."""
        if route == "models":
            return json.dumps({"object": "list", "data": list(map(self._describe, self._models))})
        if route.startswith("models/"):
            return json.dumps(self._describe(self._known(route.removeprefix("models/"))))
        fields = Fields(body)
        name = self._known(fields.need("model", _checks.text))
        is_decoder = self._models[name].is_decoder
        if (route == "embeddings") == is_decoder:
            use = "generates text" if is_decoder else "makes embeddings"
            raise Error(f"model '{name}' {use}, and does not serve /v1/{route}")
        model = await self._models[name].get()
        if isinstance(model, Embedder):
            return await self._embed(name, model, fields)
        kind = Completion if route == "completions" else ChatCompletion
        return await kind(name, model, fields).run(emit)

    def _known(self, name: str) -> str:
        if name not in self._models:
            served = ", ".join(self._models) or "none"
            raise Error(f"there is no model {name!r}; those for text are: {served}", "not_found")
        return name

    def _describe(self, name: str) -> Json:
        return {"id": name, "object": "model", "created": self._created, "owned_by": "plait"}

    async def _embed(self, name: str, embedder: Embedder, fields: Fields) -> str:
        texts = requests.texts("input", fields.need("input"), _MOST_INPUTS)
        dimensions = fields.take("dimensions", _checks.integer, 1)
        form = fields.take("encoding_format", default="float")
        if form not in ("float", "base64"):
            raise _checks.wrong("encoding_format", form, "'float' or 'base64'")
        truncate = fields.take("truncate", _checks.flag, default=True)
        fields.refuse_rest()
        room = asyncio.Semaphore(_INPUTS_IN_FLIGHT)

        def encode(index: int, text: Any) -> Tokens:
            return embedder.inputs.read(f"input {index}", text, truncate)

        async def embed(index: int, tokens: Tokens) -> str:
            async with room:
                vector = await embedder.embed(tokens, dimensions)
            packed = base64.b64encode(vector.astype("<f4").tobytes()).decode()
            found = packed if form == "base64" else vector.tolist()
            # One at a time, because streams wait meanwhile.
            item = {"object": "embedding", "index": index, "truncated": tokens.truncated}
            return json.dumps(item | {"embedding": found})

        inputs = await asyncio.to_thread(lambda: [encode(*each) for each in enumerate(texts)])
        data = await all_of(embed(*each) for each in enumerate(inputs))
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(len(t.ids) for t in inputs))
        head = json.dumps({"object": "list", "model": name, "usage": usage})
        return f'{head[:-1]}, "data": [{", ".join(data)}]}}'
