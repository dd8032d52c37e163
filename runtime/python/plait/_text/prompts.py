"""Text and conversations as token ids."""

import contextlib
import datetime
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from plait import _checks
from plait._error import Error, too_long
from plait._text.files import TextFiles, library

Prompt: TypeAlias = str | Sequence[int] | Sequence[Mapping[str, Any]]

# A text with more characters than this for each token of the context is not even tokenized.
LONGEST_TOKEN = 128
# By the templates' names in tokenizer_config.json. As in Transformers, tools call for the second.
_TEMPLATE_FILES = {
    "default": "chat_template.jinja",
    "tool_use": "additional_chat_templates/tool_use.jinja",
}


def has_messages(prompt: object) -> bool:
    return any(isinstance(item, Mapping) for item in _checks.several(prompt)[:1])


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _compile(source: str) -> Any:
    """With what Transformers gives its templates. They come with the model, hence the sandbox."""

    class GenerationTag(library("jinja2.ext").Extension):  # type: ignore[misc]
        """Marks the assistant's words for training."""

        tags = frozenset({"generation"})

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(["name:endgeneration"], drop_needle=True)

    environment = library("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", GenerationTag]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    return environment.from_string(source)


class Prompts:
    def __init__(self, files: TextFiles) -> None:
        self._files = files
        self.tokenizer = files.tokenizer()
        self._config = files.json("tokenizer_config.json")
        # Now, while they belong to the weights. Text to continue does without them.
        self._template_files: dict[str, str | None] = {}
        for name in _TEMPLATE_FILES:
            with contextlib.suppress(Error):
                self._template_file(name)
        self._templates: dict[str, Any] = {}
        # Older versions of Transformers kept these in a file of their own.
        is_old = "added_tokens_decoder" not in self._config
        named = self._config | (files.json("special_tokens_map.json") if is_old else {})
        self._special = {
            name: token.get("content") if isinstance(token, dict) else token
            for name, token in named.items()
            if name.endswith("_token") and isinstance(token, dict | str)
        }

    def special(self, name: str) -> list[int]:
        """The id of `bos_token` or the like, if there is one."""
        token = self._special.get(name)
        found = self.tokenizer.token_to_id(token) if isinstance(token, str) else None
        return [] if found is None else [found]

    def _template_file(self, name: str) -> str | None:
        if name not in self._template_files:
            self._template_files[name] = self._files.text(_TEMPLATE_FILES[name])
        return self._template_files[name]

    def _source(self, name: str) -> Any:
        listed = self._config.get("chat_template")
        if not isinstance(listed, list):
            listed = [{"name": "default", "template": listed}]
        named = (each for each in listed if isinstance(each, dict) and each.get("name") == name)
        return self._template_file(name) or next(named, {}).get("template")

    @property
    def has_tool_use(self) -> bool:
        """Whether conversations with tools have a template of their own."""
        return bool(self._source("tool_use"))

    def _template(self, name: str) -> Any:
        if name in self._templates:
            return self._templates[name]
        if not (source := self._source(name)):
            raise Error("the model has no chat template: give it text to continue", "unsupported")
        try:
            return self._templates.setdefault(name, _compile(source))
        except Error:
            raise
        except Exception as error:
            raise self._files.damaged("the chat template", repr(error)) from None

    def render(self, messages: list[Any], variables: Mapping[str, Any]) -> str:
        for index, message in enumerate(messages):
            for key in ("role", "content"):
                found = _checks.mapping(f"message {index}", message).get(key)
                _checks.text(f"the {key} of message {index}", found)
        name = "tool_use" if variables.get("tools") and self.has_tool_use else "default"
        render = self._template(name).render
        # Templates test these for none, which an undefined name is not.
        given = {"tools": None, "documents": None, "add_generation_prompt": True, **self._special}
        try:
            return str(render({**given, **variables, "messages": messages}))
        except Exception as error:
            raise Error(f"the chat template refuses these messages: {error}") from None

    def encode(
        self, name: str, prompt: object, most: int, variables: Mapping[str, Any], opening: str
    ) -> list[int]:
        """`most` is a number of tokens. The template gets `variables`, and `opening` follows it."""
        items, is_chat = _checks.several(prompt), has_messages(prompt)
        if is_chat or isinstance(prompt, str):
            text = (
                self.render(items, variables) + opening if is_chat else _checks.text(name, prompt)
            )
            if len(text) > LONGEST_TOKEN * most:
                raise too_long(
                    f"{name} has {len(text)} characters, past the context length of {most}"
                )
            # This method releases the GIL. A template writes its own special tokens.
            texts = [_checks.text(name, text)]
            items = self.tokenizer.encode_batch(texts, add_special_tokens=not is_chat)[0].ids
        elif items and items[0] is prompt:
            raise _checks.wrong(name, prompt, "text, or a list of token ids or of messages")
        if len(items) > most:
            raise too_long(f"{name} has {len(items)} tokens, past the context length of {most}")
        return [_checks.integer(f"a token of {name}", item, 0, 2**31 - 1) for item in items]
