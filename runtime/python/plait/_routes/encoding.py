"""What the routes of encoders have in common."""

import collections
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

from plait import _checks
from plait._routes import requests
from plait._routes.call import Call
from plait._text.classification import Classification
from plait._text.embedding import Embedding
from plait._text.encoder_inputs import Cutting, Tokens
from plait._text.files import library
from plait._text.task import Task, Vectors

MOST_INPUTS = 2048
# Of one call, so that it neither fills the memory nor keeps others waiting.
INPUTS_IN_FLIGHT = 64
# Characters that are tokenized before a cancellation, or another call, has its turn.
_SLICE = 16 << 10


def to_json(value: object) -> bytes:
    """The standard library takes longer to print a vector than a short text takes to tokenize."""
    return bytes(library("orjson").dumps(value))


async def outputs(
    task: Task, call: Call, inputs: Sequence[Tokens]
) -> AsyncIterator[tuple[int, Any]]:
    """In order, with their indices."""
    pending: collections.deque[Awaitable[Any]] = collections.deque()
    for index in range(len(inputs)):
        for tokens in inputs[index + len(pending) : index + INPUTS_IN_FLIGHT]:
            pending.append(call.run(task.tensors(tokens), task.output))
        yield index, await pending.popleft()


async def read(
    call: Call, field: str, given: Sequence[Any], each: Callable[[str, Any], Any]
) -> list[Any]:
    """All of them first, so that a bad one costs no run."""
    found: list[Any] = []

    def read_some() -> None:
        size = 0
        while len(found) < len(given) and size < _SLICE:
            item = given[len(found)]
            found.append(each(f"{field} {len(found)}", item))
            size += sum(len(x) if isinstance(x, str) else 1 for x in _checks.several(item)) + 32

    with requests.blaming(field):
        while len(found) < len(given):
            await call.compute(read_some)
    return found


async def vectors(
    task: Embedding,
    call: Call,
    field: str,
    cutting: Cutting,
    normalize: bool | None = None,
) -> AsyncIterator[tuple[Tokens, Vectors]]:
    """Takes the fields that both protocols have, and refuses any that are left."""
    fields = call.fields
    texts = fields.need(field, requests.texts, MOST_INPUTS)
    dimensions = fields.take("dimensions", _checks.integer, 1)
    with requests.blaming("prompt_name"):
        prompt = task.prompt(fields.take("prompt_name"))
    fields.refuse_rest()
    inputs = await read(
        call, field, texts, lambda name, text: task.read(name, text, prompt, cutting)
    )
    async for index, output in outputs(task, call, [tokens for tokens, _ in inputs]):
        tokens, skipped = inputs[index]
        with requests.blaming("dimensions" if dimensions else ""):
            vector = task.vector(output, skipped, dimensions, normalize)
        yield tokens, vector


async def ranks(
    task: Classification,
    call: Call,
    field: str,
    texts: Sequence[Any],
    cutting: Cutting,
    function: str,
    most: int | None = None,
) -> list[tuple[int, float, Tokens]]:
    """The best first. It takes the query, and refuses any field that is left."""
    query = call.fields.need("query", _checks.text)
    call.fields.refuse_rest()
    with requests.blaming("query"):
        first = await call.compute(lambda: task.inputs.piece("query", query, cutting))
    inputs = await read(
        call, field, texts, lambda name, text: task.read_pair(first, name, text, cutting, most)
    )
    found = [task.relevance(output, function) async for _, output in outputs(task, call, inputs)]
    best = sorted(enumerate(found), key=lambda each: -each[1][0])
    return [(index, score, inputs[index]) for index, (_, score) in best]
