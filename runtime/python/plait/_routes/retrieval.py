"""OpenAI's /v1/embeddings, and the /v1/rerank and /v2/rerank of Cohere and Jina."""

import base64
import json
import uuid

from plait import _checks
from plait._routes import encoding, requests
from plait._routes.call import Call
from plait._text.classification import Classification
from plait._text.embedding import Embedding
from plait._text.encoder_inputs import Cutting


async def embeddings(task: Embedding, call: Call) -> str:
    form = call.fields.take("encoding_format", _checks.choice, ("float", "base64"))
    cutting = Cutting(call.fields.take("truncate", _checks.flag, default=task.cuts))
    items: list[str] = []
    count = 0
    async for tokens, vector in encoding.vectors(task, call, "input", cutting):
        found = base64.b64encode(vector.tobytes()).decode() if form == "base64" else vector.tolist()
        # One at a time, because other calls wait meanwhile.
        item = {"object": "embedding", "index": len(items), "truncated": tokens.truncated}
        items.append(encoding.to_json(item | {"embedding": found}).decode())
        count += len(tokens.ids)
    usage = {"prompt_tokens": count, "total_tokens": count}
    head = json.dumps({"object": "list", "model": call.model, "usage": usage})
    return f'{head[:-1]}, "data": [{", ".join(items)}]}}'


async def rerank(task: Classification, call: Call) -> str:
    fields = call.fields
    documents = fields.need("documents", requests.items, encoding.MOST_INPUTS)
    texts = [each.get("text", each) if isinstance(each, dict) else each for each in documents]
    top_n = fields.take("top_n", _checks.integer, 1)
    returns_documents = fields.take("return_documents", _checks.flag)
    most = fields.take("max_tokens_per_doc", _checks.integer, 1)
    cutting = Cutting(fields.take("truncate", _checks.flag, default=True))
    ranks = await encoding.ranks(task, call, "documents", texts, cutting, "sigmoid", most)
    results = [
        {"index": index, "relevance_score": score, "truncated": tokens.truncated}
        | ({"document": {"text": texts[index]}} if returns_documents else {})
        for index, score, tokens in ranks[:top_n]
    ]
    usage = {"total_tokens": sum(len(tokens.ids) for *_, tokens in ranks)}
    reply = {"id": uuid.uuid4().hex, "model": call.model, "results": results, "usage": usage}
    return json.dumps(reply)
