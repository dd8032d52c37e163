"""OpenAI's routes, over the models of `plait serve`. It knows no socket."""

import asyncio
import base64
import json
import time
from typing import Any

from plait import _checks, _openai_requests, _processors
from plait._embedder import Embedder
from plait._embedding_inputs import Tokens
from plait._error import Error
from plait._generator import Generator
from plait._openai_completions import ChatCompletion, Completion, Emit, Json, all_of
from plait._openai_requests import Fields
from plait._options import PRECISIONS
from plait._text_files import TextFiles

_MOST_INPUTS = 2048
# Of one call, so that it neither fills the memory nor keeps others waiting.
_INPUTS_IN_FLIGHT = 64


def _may_have_tokenizer(source: str) -> bool:
    try:
        return TextFiles(source).find("tokenizer.json") is not None
    except Error:
        # Its own calls get the cause, and the other models are served.
        return True


class Routes:
    def __init__(self, settings: Json) -> None:
        """`settings` are those that runtime/server/text/routes.cpp sends. Loads the decoders."""
        self._created = int(time.time())
        self._compile = {
            "device": [*settings["devices"], "auto"][0],
            **{key: settings[key] for key in ("threads", "cache_dir", "cache_dir_bytes")},
            "precision": PRECISIONS[settings["precision"]],
        }
        options = {key: settings[key] for key in ("kv_cache_bytes", "queue_limit")}
        options["logits_processors"] = _processors.imported(settings["logits_processors"])
        self._generators: dict[str, Generator] = {}
        self._encoders: dict[str, str] = {}
        self._embedders: dict[str, asyncio.Future[Embedder]] = {}
        for model in settings["models"]:
            name, source = model["name"], model["source"]
            try:
                if model["decoder"]:
                    self._generators[name] = Generator(source, **self._compile, **options)
                elif _may_have_tokenizer(source):
                    self._encoders[name] = source
            except Error as error:
                raise Error(f"model '{name}': {error}", error.code) from None

    async def answer(self, route: str, body: bytes, emit: Emit) -> str:
        """Returns the reply, or the end of it if it has emitted parts."""
        if route == "models":
            names = [*self._generators, *self._encoders]
            return json.dumps({"object": "list", "data": list(map(self._describe, names))})
        if route.startswith("models/"):
            return json.dumps(self._describe(self._known(route.removeprefix("models/"))))
        fields = Fields(body)
        name = self._known(fields.need("model", _checks.text))
        if (route == "embeddings") != (name in self._encoders):
            use = "makes embeddings" if name in self._encoders else "generates text"
            raise Error(f"model '{name}' {use}, and does not serve /v1/{route}")
        if route == "embeddings":
            return await self._embed(name, fields)
        kind = Completion if route == "completions" else ChatCompletion
        return await kind(name, self._generators[name], fields).run(emit)

    def _known(self, name: str) -> str:
        if name not in self._generators and name not in self._encoders:
            served = ", ".join([*self._generators, *self._encoders]) or "none"
            raise Error(f"there is no model {name!r}; those for text are: {served}", "not_found")
        return name

    def _describe(self, name: str) -> Json:
        return {"id": name, "object": "model", "created": self._created, "owned_by": "plait"}

    async def _embedder(self, name: str) -> Embedder:
        """Its first call compiles it, since most encoders are only ever asked through KServe."""
        if name not in self._embedders:
            loading = asyncio.to_thread(Embedder, self._encoders[name], **self._compile)
            self._embedders[name] = asyncio.ensure_future(loading)
        try:
            return await asyncio.shield(self._embedders[name])
        except Exception:
            self._embedders.pop(name, None)
            raise

    async def _embed(self, name: str, fields: Fields) -> str:
        texts = _openai_requests.texts("input", fields.need("input"), _MOST_INPUTS)
        dimensions = fields.take("dimensions", _checks.integer, 1)
        form = fields.take("encoding_format", default="float")
        if form not in ("float", "base64"):
            raise _checks.wrong("encoding_format", form, "'float' or 'base64'")
        truncate = fields.take("truncate", _checks.flag, default=True)
        fields.refuse_rest()
        embedder = await self._embedder(name)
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
