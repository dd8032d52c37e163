"""Tools under templates that write calls as the model families do."""

import json

import pytest
from tokenizers import Tokenizer

import plait
from plait._routes import requests
from plait._routes.tools import Tools
from tests.runtime.python.text import tiny

LISTED = "{% for t in tools or [] %}{{ t.function.name + t.function.description }}{% endfor %}"
# By family: what comes before the calls, each call, and what follows them.
CALLS = {
    "qwen": (
        "{{ '<think></think>\n' }}",
        """{{ '<tool_call>\n' }}{{ c.function | tojson }}{{ '\n</tool_call>' }}""",
        "",
    ),
    "llama": (
        "{{ raise_exception('one call only') if m.tool_calls | length > 1 }}",
        '{"name": "{{ c.function.name }}", "parameters": {{ c.function.arguments | tojson }}}',
        "",
    ),
    "mistral": (
        "[TOOL_CALLS][",
        "{{ raise_exception('bad id') if c.id | length != 9 }}"
        "{{ dict(c.function, id=c.id) | tojson }}{{ ', ' if not loop.last }}",
        "]",
    ),
}
ALTERNATING = """{% for m in messages %}
{{ raise_exception('must alternate') if (m.role == 'user') != (loop.index is odd) }}{{ m.content }}
{% endfor %}"""
PAINT = [{"type": "function", "function": {"name": "paint", "description": None}}]
RED = '{"name": "paint", "arguments": {"colour": "red"}}'
HISTORY = [
    {"role": "user", "content": "Paint"},
    {
        "role": "assistant",
        "tool_calls": [{"id": f"call_{n}", "function": {"name": "paint"}} for n in range(2)],
    },
    *({"role": "tool", "tool_call_id": f"call_{n}", "content": "done"} for n in range(2)),
]


def template(family):
    before, call, after = CALLS[family]
    return (
        f"{LISTED}{{% for m in messages %}}{{{{ m.role }}}}:{{{{ m.content }}}}"
        f"{{{{ m.tool_call_id }}}}{{% if m.tool_calls %}}{before}"
        f"{{% for c in m.tool_calls %}}{call}{{% endfor %}}{after}{{% endif %}}<end>{{% endfor %}}"
        "{% if add_generation_prompt %}assistant:{{ '<think></think>\n' if brief }}{% endif %}"
    )


@pytest.fixture(scope="module")
def generators(tmp_path_factory):
    def load(files):
        folder = tiny.save(tmp_path_factory.mktemp("tools"))
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.add_special_tokens(["[TOOL_CALLS]", "<|python_tag|>"])
        for name, text in {"tokenizer.json": tokenizer.to_str(), **files}.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        return plait.Generator(folder)

    texts = {family: template(family) for family in CALLS} | {"gemma": ALTERNATING}
    named = [("default", tiny.TEMPLATE), ("tool_use", texts["qwen"])]
    listed = {"chat_template": [{"name": name, "template": text} for name, text in named]}
    return {family: load({"chat_template.jinja": text}) for family, text in texts.items()} | {
        "hermes": load({"additional_chat_templates/tool_use.jinja": texts["qwen"]}),
        "older hermes": load({"tokenizer_config.json": json.dumps(listed)}),
    }


def tools_of(generator, variables=None, **fields):
    return Tools(generator, requests.Fields({"tools": PAINT, **fields}), variables or {}, None)


def read(generator, said):
    """The text that was streamed, that which came at the end, and the calls' arguments."""
    seen = generator.tokenizer.decode(generator.tokenizer.encode(said).ids)
    results = []
    for pieces in seen, [seen]:
        reader = tools_of(generator).reader()
        streamed = "".join(map(reader.add, pieces))
        rest, calls = reader.finish()
        results.append((streamed, rest, [call["function"]["arguments"] for call in calls]))
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize(
    ("family", "said", "streamed", "rest", "count"),
    [
        (
            "qwen",
            "Yes.<tool_call>\nRED\n</tool_call>\n<tool_call>\nRED\n</tool_call>",
            "Yes.",
            "",
            2,
        ),
        ("qwen", "<tool_call>RED</tool_call> And <tool_call>RED</tool_call>", "", "And ", 2),
        ("qwen", "<tool_call>{oops}<tool_call>RED</tool_call>", "", "<tool_call>{oops}", 1),
        ("hermes", "<tool_call>RED</tool_call>", "", "", 1),
        ("llama", "<|python_tag|>RED", "", "", 1),
        # Its template would refuse the second in the next turn.
        ("llama", " RED; RED", "", "", 1),
        ("llama", "Say {this}", "Say {this}", "", 0),
        ("llama", '{"a": 1}', "", '{"a": 1}', 0),
        ("mistral", "[TOOL_CALLS][RED, RED]", "", "", 2),
        ("mistral", "[TOOL_CALLS] [ RED ]", "", "", 1),
        ("mistral", "[1] See [2]", "[1] See [2]", "", 0),
    ],
)
def test_calls_are_read_in_the_familys_notation(generators, family, said, streamed, rest, count):
    call = RED.replace("arguments", "parameters") if family == "llama" else RED
    found = read(generators[family], said.replace("RED", call))
    assert found == (streamed, rest, ['{"colour": "red"}'] * count)


def test_arguments_keep_their_digits_and_are_json(generators):
    arguments = '{"arguments": 1e999, "b": 0.10000000000000000001, "c": %s}' % ("9" * 5000)
    said = '<tool_call>{"name": "paint", "arguments": %s}'
    assert read(generators["qwen"], said % arguments) == ("", "", [arguments])
    assert read(generators["qwen"], said % '{"a": NaN}') == ("", said % '{"a": NaN}', [])


@pytest.mark.parametrize(
    ("family", "variables", "opening"),
    [
        ("qwen", {}, "<think></think>\n<tool_call>\n"),
        ("qwen", {"brief": True}, "<tool_call>\n"),
        ("hermes", {}, "<think></think>\n<tool_call>\n"),
        ("older hermes", {}, "<think></think>\n<tool_call>\n"),
        ("llama", {}, ""),
        ("mistral", {}, "[TOOL_CALLS]["),
        ("gemma", {}, "<tool_call>"),
    ],
)
def test_a_forced_call_starts_as_the_template_would(generators, family, variables, opening):
    assert tools_of(generators[family], variables, tool_choice="required").opening == opening


def prompt(generator, **fields):
    messages = requests.messages("messages", HISTORY)
    return generator._prompts.render(*tools_of(generator, **fields).conversation(messages))


def test_another_services_ids_still_pair_calls_with_their_results(generators):
    text = prompt(generators["mistral"])
    calls = json.loads(text.partition("[TOOL_CALLS]")[2].partition("<end>")[0])
    assert calls[0]["id"] != calls[1]["id"]
    assert text.endswith("".join(f"tool:done{call['id']}<end>" for call in calls) + "assistant:")


@pytest.mark.parametrize(("family", "choice"), [("gemma", "auto"), ("hermes", "none")])
def test_a_template_without_tools_gets_the_results_as_one_message(generators, family, choice):
    result = "<tool_response>done</tool_response>"
    assert f"{result}\n{result}" in prompt(generators[family], tool_choice=choice)
