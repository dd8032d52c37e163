"""Which dynamically quantised decoders prefill several tokens in one step."""

import numpy as np
import onnxruntime
import pytest
from onnxruntime.quantization import quantize_dynamic

import plait
from tests.runtime.python.text import tiny
from tests.support.server_process import save_model

LAYERS = 3
PARTS = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
RIGHT = {"places": "position_ids", "rows": "position_ids"}
# What the positions' table and the mask's rows are indexed by, and the warning for that.
FAULTS = {
    "no mask": (RIGHT | {"rows": "last"}, "a token sees later ones"),
    "one position": (RIGHT | {"places": "first"}, "a token is at the wrong position"),
    "mask without the past": (RIGHT | {"rows": "short"}, "they do not see all of the past"),
}


def layer(i):
    text = ""
    for part in ("query", "key", "value"):
        text += f"""{part}{i}a = MatMul(x{i}, {part}{i}w)  {part}{i}b = Reshape({part}{i}a, heads)
            {part}{i} = Transpose <perm = [0, 2, 1, 3]> ({part}{i}b)\n"""
    for part in ("key", "value"):
        text += (
            f'"present.{i}.{part}" = Concat <axis = 2> ("past_key_values.{i}.{part}", {part}{i})\n'
        )
    return f"""{text}
        keys{i} = Transpose <perm = [0, 1, 3, 2]> ("present.{i}.key")
        scores{i} = MatMul(query{i}, keys{i})  masked{i} = Where(later, lowest, scores{i})
        weights{i} = Softmax(masked{i})  a{i} = MatMul(weights{i}, "present.{i}.value")
        b{i} = Transpose <perm = [0, 2, 1, 3]> (a{i})  c{i} = Reshape(b{i}, joined)
        x{i + 1} = Add(x{i}, c{i})
    """


def save(folder, places, rows):
    pasts = ", ".join(f'float[b, 2, past, 8] "past_key_values.{part}"' for part in PARTS)
    presents = ", ".join(f'float[b, 2, total, 8] "present.{part}"' for part in PARTS)
    graph = f"""(
        int64[b, n] input_ids, int64[b, total] attention_mask, int64[b, n] position_ids, {pasts}
    ) => (float[b, n, {tiny.VOCABULARY}] logits, {presents}) {{
        first = ReduceMin(position_ids)  last = ReduceMax(position_ids)
        several = Greater(last, first)  own = Sub(position_ids, first)
        short = Where(several, own, position_ids)
        words = Gather(embeddings, input_ids)  places = Gather(positions, {places})
        x0 = Add(words, places)
        counts = CumSum <exclusive = 1> (attention_mask, one)  columns = Unsqueeze(counts, one_two)
        rows = Unsqueeze({rows}, one_three)  later = Greater(columns, rows)
        {"".join(map(layer, range(LAYERS)))}
        logits = MatMul(x{LAYERS}, head)
    }}"""
    random = np.random.default_rng(3)
    weights = {name: tiny.WEIGHTS[name] for name in ("embeddings", "positions", "head")}
    for i in range(LAYERS):
        for part in ("query", "key", "value"):
            weights[f"{part}{i}w"] = random.normal(0, 0.4, (16, 16)).astype(np.float32)
    lists = {"heads": [0, 0, 2, 8], "joined": [0, 0, 16], "one_two": [1, 2], "one_three": [1, 3]}
    constants = {**lists, "one": 1, "lowest": np.float32(-1e30)}
    weights |= {name: np.array(value) for name, value in constants.items()}
    model = tiny.save(folder) / "onnx/model.onnx"
    plain = save_model(folder / "plain.onnx", graph, **weights)
    quantize_dynamic(plain, model, op_types_to_quantize=["MatMul"], reduce_range=True)
    return model


def expected(model, steps):
    """ONNX Runtime's log-probabilities after those steps."""
    session = onnxruntime.InferenceSession(model)
    cache, seen = [np.zeros((1, 2, 0, 8), np.float32)] * len(PARTS), 0
    for ids in steps:
        inputs = {f"past_key_values.{part}": each for part, each in zip(PARTS, cache, strict=True)}
        inputs["input_ids"] = np.array([ids])
        inputs["position_ids"] = np.arange(seen, seen + len(ids))[None]
        seen += len(ids)
        logits, *cache = session.run(None, inputs | {"attention_mask": np.ones((1, seen), int)})
    return logits[0, -1] - np.logaddexp.reduce(logits[0, -1])


def likeliest(generator, prompts):
    started = [generator.generate(each, max_tokens=4, log_probabilities=5) for each in prompts]
    return [[token.likeliest for token in each] for each in started]


def top(log_probabilities):
    best = (-log_probabilities).argsort()[:5]
    return [(id, pytest.approx(log_probabilities[id], abs=1e-4)) for id in best]


def test_a_prompt_is_one_step_whatever_is_in_flight(tmp_path, caplog):
    model = save(tmp_path, **RIGHT)
    caplog.clear()
    generator = plait.Generator(tmp_path)
    assert not caplog.records
    prompts = ["the end", "a", "0123456789", "Z z~" * 40]
    alone = [likeliest(generator, [prompt])[0] for prompt in prompts]
    assert likeliest(generator, prompts) == alone
    ids = tiny.encode(prompts[2])
    assert alone[2][0] == top(expected(model, [ids]))
    assert alone[2][0] != top(expected(model, [[id] for id in ids]))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_file_for_one_token_gets_one_at_a_time_and_a_warning(tmp_path, caplog, fault):
    form, cause = FAULTS[fault]
    model = save(tmp_path, **form)
    caplog.clear()
    generator = plait.Generator(tmp_path)
    [warning] = caplog.messages
    assert "one token at a time" in warning
    assert cause in warning
    steps = [[id] for id in tiny.encode("0123456789")]
    assert likeliest(generator, ["0123456789"])[0][0] == top(expected(model, steps))
