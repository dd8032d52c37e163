"""Replies that keep to a schema, and calls of tools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import openai
import pytest
from huggingface_hub import InferenceClient

import plait as package
from tests.runtime.python.text import tiny
from tests.runtime.python.text.test_openai import HELLO, PROCESSORS, client_of
from tests.support import models
from tests.support.schemas import COLOUR, COUNT, POINT, SCHEMAS, record
from tests.support.server_process import ServerProcess

# It knows tools, and writes a call as JSON between marks of its own.
OWN = """{% for t in tools or [] %}{{ t.function.name }} {{ t.function.description }};{% endfor %}
{% for m in messages %}{{ m.role }}:{{ m.content }}{% for c in m.tool_calls or [] %}
[[{"name": "{{ c.function.name }}", "with": {{ c.function.arguments | tojson }}}]]{% endfor %}<end>
{%- endfor %}{{ note }}{% if add_generation_prompt %}assistant:{% endif %}"""
MOVE = record(to={"$ref": "#/$defs/it"}) | {"$defs": {"it": POINT}}
PAINT = record(colour={"$ref": "#/$defs/it"}) | {"$defs": {"it": COLOUR}}
PARAMETERS = {"move": MOVE, "paint": PAINT}
TOOLS = [
    {"type": "function", "function": {"name": n, "parameters": p}} for n, p in PARAMETERS.items()
]


def replies(generator, prompt, count):
    """How many end by themselves. Those must be valid."""
    started = [
        (
            schema,
            generator.generate(
                prompt, json_schema=schema, temperature=1, seed=seed, max_tokens=180
            ),
        )
        for schema in SCHEMAS
        for seed in range(count)
    ]
    ended = 0
    for schema, generation in started:
        text = generation.text()
        if generation.finish_reason == "stop":
            jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())
            ended += 1
    return ended


def test_even_a_random_model_keeps_to_a_schema(tiny_folder):
    assert replies(package.Generator(tiny_folder), "a", 3) >= 57


@pytest.mark.slow
def test_a_real_models_replies_end_by_themselves_and_are_valid():
    generator = package.Generator(models.language_model("smollm2"))
    assert replies(generator, [{"role": "user", "content": "Describe a loom in JSON."}], 10) >= 190


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "nope"}, "Invalid type"),
        ({"$ref": "http://127.0.0.1:9/schema"}, "does not fetch"),
        ({"uniqueItems": True, "x-guidance": {"lenient": True}}, "uniqueItems"),
        ({"enum": ["a" * 300_000]}, "may have at most 262144"),
        ({"$ref": "#"}, "no reply can start"),
        ({"required": [*map(str, range(5001))]}, "5001 properties, but may have at most 5000"),
        ({"const": {1}}, "is not JSON"),
        ("object", "must be a mapping"),
    ],
)
def test_a_schema_that_cannot_be_kept_is_refused_at_once(tiny_folder, schema, cause):
    with pytest.raises(package.Error, match=cause):
        package.Generator(tiny_folder).generate("a", json_schema=schema)


def test_the_longest_chain_of_references_does_not_overflow_the_stack(tiny_folder):
    links = {f"{n}": {"properties": {"a": {"$ref": f"#/$defs/{n + 1}"}}} for n in range(4500)}
    schema = record(a={"$ref": "#/$defs/0"}) | {"$defs": links | {"4500": {}}}
    generation = package.Generator(tiny_folder).generate("a", json_schema=schema, max_tokens=4)
    assert generation.text() == '{"a"'


def test_a_tagged_union_as_pydantic_writes_it(tiny_folder):
    pets = {k: record(kind={"const": k}) | {"required": []} for k in ("cat", "dog")}
    union = {"oneOf": [{"$ref": f"#/$defs/{k}"} for k in pets], "$defs": pets}
    union["discriminator"] = {"propertyName": "kind"}
    generator = package.Generator(tiny_folder)
    started = [generator.generate("a", json_schema=union, temperature=9, seed=n) for n in range(20)]
    assert {each.text() for each in started} == {'{"kind": "cat"}', '{"kind": "dog"}'}


@pytest.fixture(scope="module")
def chat(plait, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    for name in "own", "plain":
        tiny.save(folder / name, context=1000)
    (folder / "own/chat_template.jinja").write_text(OWN)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_PYTHON", sys.executable)
        patch.setenv("PYTHONPATH", str(Path(__file__).parent))
        with ServerProcess(folder, *PROCESSORS) as server:
            yield client_of(server.http).chat.completions


def whole_and_streamed(chat, **options):
    whole = chat.create(messages=HELLO, seed=1, **options).choices[0]
    chunks = [c.choices[0] for c in chat.create(messages=HELLO, seed=1, stream=True, **options)]
    assert "".join(c.delta.content or "" for c in chunks) == (whole.message.content or "")
    calls = [(c.function.name, c.function.arguments) for c in whole.message.tool_calls or []]
    streamed = [call.function for chunk in chunks for call in chunk.delta.tool_calls or []]
    assert [(call.name, call.arguments) for call in streamed] == calls
    assert chunks[-1].finish_reason == whole.finish_reason
    return whole.message.content, [(n, json.loads(a)) for n, a in calls], whole.finish_reason


def test_hugging_faces_client_sends_its_schema_in_another_form_and_names_no_model(
    tiny_folder, chat
):
    form = {"type": "json_schema", "json_schema": {"name": "move", "schema": MOVE}}
    with ServerProcess(tiny_folder) as server:
        client = InferenceClient(base_url=f"http://{server.http}", token="none")
        reply = client.chat_completion(HELLO, response_format=form, seed=1)
    jsonschema.validate(json.loads(reply.choices[0].message.content), MOVE)


def test_response_format(chat):
    form = {"type": "json_schema", "json_schema": {"name": "move", "schema": MOVE, "strict": True}}
    text, _, reason = whole_and_streamed(chat, model="plain", response_format=form)
    jsonschema.validate(json.loads(text), MOVE)
    assert reason == "stop"
    text, *_ = whole_and_streamed(
        chat, model="plain", response_format={"type": "json_object"}, max_tokens=2
    )
    assert text.startswith(("{}", '{"'))


@pytest.mark.parametrize("model", ["own", "plain"])
@pytest.mark.parametrize("choice", ["required", "move", "paint"])
def test_a_forced_call_is_valid_or_reports_its_length(chat, model, choice):
    named = {"type": "function", "function": {"name": choice}}
    options = {
        "model": model,
        "tools": TOOLS,
        "tool_choice": choice if choice == "required" else named,
    }
    text, [(name, arguments)], reason = whole_and_streamed(chat, **options)
    assert (text, reason) == (None, "tool_calls")
    assert choice in (name, "required")
    jsonschema.validate(arguments, PARAMETERS[name])
    text, calls, reason = whole_and_streamed(chat, **options, max_tokens=5)
    assert (text or "", calls, reason) == ("", [], "length")


def test_a_forced_call_has_only_the_arguments_that_are_listed(chat):
    function = {"name": "now", "parameters": {"type": "object", "properties": {}}}
    options = {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
    for seed in range(5):
        reply = chat.create(model="plain", messages=HELLO, seed=seed, temperature=2, **options)
        assert reply.choices[0].message.tool_calls[0].function.arguments == "{}"


def test_a_stop_string_does_not_cut_a_forced_call(chat):
    options = {"model": "plain", "tools": TOOLS, "tool_choice": "required"}
    assert whole_and_streamed(chat, **options, stop=":")[2] == "tool_calls"


def test_with_a_response_format_the_reply_is_such_an_answer_or_a_call(chat):
    form = {"type": "json_schema", "json_schema": {"name": "paint", "schema": PAINT}}
    options = {"model": "plain", "tools": TOOLS, "response_format": form}
    for said, expected in (
        (RED, (None, [("paint", {"colour": "red"})], "tool_calls")),
        ('{"colour": "red"}', ('{"colour": "red"}', [], "stop")),
    ):
        say = {"logits_processors": {"Say": {"text": said}}}
        assert whole_and_streamed(chat, **options, extra_body=say) == expected


RED = '{"name": "paint", "arguments": {"colour": "red"}}'


@pytest.mark.parametrize(
    ("model", "said", "text", "count"),
    [
        (
            "plain",
            f"Now <t <tool_call>{RED}</tool_call>\n<tool_call>\n{RED}\n</tool_call>",
            "Now <t ",
            2,
        ),
        ("own", f"[[{RED.replace('arguments', 'with')}]]", None, 1),
        ("plain", "No call <tool", "No call <tool", 0),
        (
            "plain",
            '<tool_call>{"name": "fly", "arguments": {}}',
            '<tool_call>{"name": "fly", "arguments": {}}',
            0,
        ),
        ("own", "[[broken", "[[broken", 0),
    ],
)
def test_calls_are_found_in_what_the_model_says_freely(chat, model, said, text, count):
    say = {"logits_processors": {"Say": {"text": said}}}
    found = whole_and_streamed(chat, model=model, tools=TOOLS, extra_body=say)
    assert found == (
        text,
        [("paint", {"colour": "red"})] * count,
        "tool_calls" if count else "stop",
    )


def test_the_template_gets_the_tools_the_calls_and_the_requests_variables(chat):
    call = {"id": "1", "type": "function", "function": {"name": "paint", "arguments": '{"a":1}'}}
    messages = [
        *HELLO,
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "done"},
    ]
    options = {"messages": messages, "tools": TOOLS, "max_tokens": 8, "top_p": 0}
    reply = chat.create(model="own", **options, extra_body={"chat_template_kwargs": {"note": "!"}})
    prompt = 'move ;paint ;user:Hello<end>assistant:[[{"name": "paint", "with": {"a": 1}}]]<end>'
    prompt += "tool:done<end>!assistant:"
    assert reply.usage.prompt_tokens == len(tiny.encode(prompt))
    assert reply.choices[0].message.content == tiny.TOKENIZER.decode(tiny.greedy(prompt, 8))
    # That template refuses the role `tool`.
    assert chat.create(model="plain", **options).usage.completion_tokens > 0


@pytest.mark.parametrize(
    ("options", "param", "cause"),
    [
        ({"messages": [{"role": "robot", "content": "a"}]}, "messages", "role of message 0"),
        ({"tool_choice": "required"}, "tool_choice", "there are no tools"),
        (
            {"tools": [{"type": "function", "function": {"name": "a", "parameters": COUNT}}]},
            "tools",
            "type of the parameters of tool 0",
        ),
        ({"tools": [{"type": "function", "function": {"name": "a\n"}}]}, "tools", "printable"),
        (
            {
                "tools": [
                    {"type": "function", "function": {"name": "a", "parameters": {"required": 1}}}
                ],
                "tool_choice": "required",
            },
            "tools",
            "the schema of the tools cannot be used",
        ),
        ({"prompt_cache_key": "é" * 513}, "prompt_cache_key", "prompt_cache_key has 1026 bytes"),
        ({"tools": TOOLS * 2}, "tools", "two tools are called"),
        ({"tools": TOOLS, "tool_choice": {"function": {"name": "fly"}}}, "tool_choice", "'fly'"),
        ({"response_format": {"type": "json_object", "schema": {}}}, "response_format", "'schema'"),
        ({"response_format": {"type": "yaml"}}, "response_format", "must be one of"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 1}}}},
            "response_format",
            "cannot be used",
        ),
    ],
)
def test_a_wrong_field_is_named(chat, options, param, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as refusal:
        chat.create(**{"model": "plain", "messages": HELLO} | options)
    assert refusal.value.param == param


LANGCHAIN = """
import sys, typing, pydantic
from langchain_openai import ChatOpenAI

class Weather(pydantic.BaseModel):
    "Gets the weather in a city."
    city: typing.Literal["Lyon", "Tokyo"]
    days: int = pydantic.Field(ge=1, le=7)

chat = ChatOpenAI(model="chat", base_url=sys.argv[1], api_key="none", temperature=0, max_tokens=60)
question = "What is the weather in Lyon?"
for method in "json_schema", "function_calling":
    assert isinstance(chat.with_structured_output(Weather, method=method).invoke(question), Weather)
bound = chat.bind_tools([Weather], tool_choice="any")
first, *others = bound.stream(question)
(call,) = sum(others, first).tool_calls
Weather(**call["args"])
result = {"role": "tool", "tool_call_id": call["id"], "content": "Sunny"}
last = chat.bind_tools([Weather]).invoke([question, sum(others, first), result])
assert last.content or last.tool_calls
"""


@pytest.mark.slow
def test_langchains_structured_output_and_tools(plait, monkeypatch):
    monkeypatch.setenv("PLAIT_PYTHON", sys.executable)
    with ServerProcess(f"chat={models.language_model('smollm2')}") as server:
        command = [
            models.ROOT / "tools/python-in",
            "clients",
            "-c",
            LANGCHAIN,
            f"http://{server.http}/v1",
        ]
        subprocess.check_call(command, env=os.environ | {"LANGSMITH_TRACING": "false"})
