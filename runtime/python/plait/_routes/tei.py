"""The routes of text-embeddings-inference, which Hugging Face's InferenceClient calls too."""

import itertools
import json
from typing import Any

from plait import _checks
from plait._error import Error, too_long
from plait._routes import encoding, requests
from plait._routes.call import Call
from plait._routes.requests import Fields
from plait._text.classification import FUNCTIONS, Classification
from plait._text.embedding import Embedding
from plait._text.encoder_inputs import Cutting
from plait._text.entities import AGGREGATIONS, TokenClassification
from plait._text.task import Json, Task

# Of one call to /tokenize, whose reply is some twenty times as large.
_MOST_CHARACTERS = 1 << 20


def _cutting(fields: Fields) -> Cutting:
    side = fields.take("truncation_direction", _checks.choice, ("Left", "Right", "left", "right"))
    return Cutting(fields.take("truncate", _checks.flag, default=True), side and side.lower())


def _batch(given: object) -> list[Any]:
    """Of the field `inputs`, where a text stands for a list of it."""
    if isinstance(given, str):
        return [given]
    return requests.items("inputs", given, encoding.MOST_INPUTS)


async def embed(task: Embedding, call: Call) -> str:
    normalize = call.fields.take("normalize", _checks.flag, default=True)
    found = encoding.vectors(task, call, "inputs", _cutting(call.fields), normalize)
    rows = [encoding.to_json(vector.tolist()).decode() async for _, vector in found]
    return f"[{','.join(rows)}]"


async def rerank(task: Classification, call: Call) -> str:
    fields = call.fields
    texts = fields.need("texts", requests.items, encoding.MOST_INPUTS)
    function = "none" if fields.take("raw_scores", _checks.flag) else "sigmoid"
    returns_text = fields.take("return_text", _checks.flag)
    ranks = await encoding.ranks(task, call, "texts", texts, _cutting(fields), function)
    return json.dumps(
        [
            {"index": index, "score": score, "truncated": tokens.truncated}
            | ({"text": texts[index]} if returns_text else {})
            for index, score, tokens in ranks
        ]
    )


async def _labels(task: Classification, call: Call) -> Any:
    fields = call.fields
    # InferenceClient sends these, and expects a list for each input even if there is one.
    is_nested = "parameters" in fields
    parameters = Fields(fields.take("parameters", _checks.mapping, default={}))
    function = parameters.take("function_to_apply", _checks.choice, FUNCTIONS)
    top_k = parameters.take("top_k", _checks.integer, 1)
    parameters.refuse_rest()
    function = "none" if fields.take("raw_scores", _checks.flag) else function
    given, cutting = fields.need("inputs"), _cutting(fields)
    fields.refuse_rest()
    is_flat = isinstance(given, list) and given and isinstance(given[0], str)
    if is_flat and not is_nested and len(given) > 2:
        cause = "a list of strings is one text or a pair: write a batch as [[text], [text], ...]"
        raise Error(f"inputs has {len(given)} strings, but {cause}")
    is_single = isinstance(given, str) or (is_flat and not is_nested)
    items = [given] if is_single else _batch(given)
    inputs = await encoding.read(call, "inputs", items, lambda name, x: task.read(name, x, cutting))
    outputs = encoding.outputs(task, call, inputs)
    found = [task.scores(output, inputs[i], function)[:top_k] async for i, output in outputs]
    return found[0] if is_single and not is_nested else found


async def _entities(task: TokenClassification, call: Call) -> Any:
    fields = call.fields
    parameters = Fields(fields.take("parameters", _checks.mapping, default={}))
    how = parameters.take("aggregation_strategy", _checks.choice, AGGREGATIONS, default="simple")
    ignored = _checks.several(parameters.take("ignore_labels", default="O"))
    parameters.refuse_rest()
    given, cutting = fields.need("inputs"), _cutting(fields)
    fields.refuse_rest()
    texts = _batch(given)
    inputs = await encoding.read(call, "inputs", texts, lambda name, x: task.read(name, x, cutting))
    found = [
        task.entities(texts[index], inputs[index], output, how, ignored)
        async for index, output in encoding.outputs(task, call, inputs)
    ]
    return found[0] if isinstance(given, str) else found


async def predict(task: Classification | TokenClassification, call: Call) -> str:
    if isinstance(task, Classification):
        return json.dumps(await _labels(task, call))
    return json.dumps(await _entities(task, call))


def _tokens(task: Task, text: str, adds_special: bool) -> list[Json]:
    """With offsets in bytes, as that server has them."""
    found = task.inputs.tokenizer.encode_batch([text], add_special_tokens=adds_special)[0]
    places = [0, *itertools.accumulate(len(character.encode()) for character in text)]
    parts = zip(found.ids, found.tokens, found.special_tokens_mask, found.offsets, strict=True)
    return [
        {"id": id, "text": token, "special": True, "start": None, "stop": None}
        if is_special
        else {"id": id, "text": text[a:b], "special": False, "start": places[a], "stop": places[b]}
        for id, token, is_special, (a, b) in parts
    ]


async def tokenize(task: Task, call: Call) -> str:
    fields = call.fields
    given = fields.need("inputs")
    items = _batch(given)
    adds_special = fields.take("add_special_tokens", _checks.flag, default=True)
    prompt = task.prompt(fields.take("prompt_name")) if isinstance(task, Embedding) else ""
    fields.refuse_rest()
    texts = [prompt + _checks.text(f"inputs {index}", text) for index, text in enumerate(items)]
    if (size := sum(map(len, texts))) > _MOST_CHARACTERS:
        raise too_long(f"inputs has {size} characters, but may have at most {_MOST_CHARACTERS}")
    return await call.compute(lambda: json.dumps([_tokens(task, t, adds_special) for t in texts]))


async def default(task: Any, call: Call) -> str:
    """At /: the route of the model's task."""
    if isinstance(task, Embedding):
        return await embed(task, call)
    is_ranking = task.name == "reranking" and "query" in call.fields
    return await (rerank if is_ranking else predict)(task, call)
