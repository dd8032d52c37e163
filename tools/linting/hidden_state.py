"""Checks that kernel code has nowhere to keep state but its parameters and its workspace.

One kernel serves every request at once, so whatever it can change is shared between them. This
reads tokens rather than a syntax tree: it needs no build, and sees every branch of an #if.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

KERNEL_CODE = ["kernels", "plugins"]
EXEMPT = ["plugins/sdk"]
ADVICE = "keep what changes in the kernel's Params or in the Workspace"

TOKEN = re.compile(
    r"""(?P<comment>//[^\n]*|/\*.*?\*/)
      | (?P<directive>^[ \t]*\#(?:\\\n|[^\n])*)
      | (?P<literal>R"(?P<fence>\w*)\(.*?\)(?P=fence)"|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'
                   |\d[\w.']*)
      | \w+ | :: | -> | \S""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
LITERAL = "<literal>"
CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
TYPE_KEYS = {"class", "struct", "union", "enum"}
NO_VARIABLE = {"using", "typedef", "namespace", "concept", "static_assert", "friend", "operator"}
TAKES_PARENTHESES = {"alignas", "decltype", "__attribute__"}


class Token(NamedTuple):
    text: str
    line: int


class Scope(Enum):
    NAMESPACE = auto()
    CLASS = auto()
    BLOCK = auto()


def tokenise(text: str, line: int = 1) -> Iterator[list[Token]]:
    """The tokens of each macro's body, and last those of the code."""
    code = []
    position = 0
    for match in TOKEN.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.start()
        if match["directive"]:
            if define := re.match(r"\s*#\s*define\s+\w+(\([^)]*\))?", match[0]):
                yield from tokenise("{" + match[0][define.end() :] + "}", line)
        elif not match["comment"]:
            code.append(Token(LITERAL if match["literal"] else match[0], line))
    yield code


def skip_group(words: list[str], start: int) -> int:
    """The index after the bracket that closes the one at `start`."""
    opener = words[start]
    depth = 0
    index = start
    while index < len(words):
        if opener == "<" and words[index] == "(":
            index = skip_group(words, index)
            continue
        depth += (words[index] == opener) - (words[index] == CLOSERS[opener])
        index += 1
        if depth == 0:
            break
    return index


def read_head(words: list[str], start: int) -> tuple[list[str], int]:
    """A declaration's words up to its name, less templates' arguments and attributes, and the
    index after them."""
    head: list[str] = []
    index = start
    while index < len(words) and head[-1:] != ["operator"]:
        word = words[index]
        if word == "<":
            if head[-1:] in (["shared_ptr"], ["unique_ptr"], ["span"]):
                # These lend write access however const they are themselves.
                pointee = words[index + 1 : index + 2]
                head = [*pointee, "*", *head]
            index = skip_group(words, index)
        elif words[index : index + 2] == ["[", "["] or (
            word == "(" and TAKES_PARENTHESES.intersection(head[-1:])
        ):
            index = skip_group(words, index)
        elif word in {"(", "[", "{", "}", "=", ";"}:
            break
        else:
            head.append(word)
            index += 1
    return head, index


def is_variable(head: list[str], after: list[str], scope: Scope) -> bool:
    """Whether a declaration with this head, followed by the words `after`, is of a variable."""
    if not head or not after or NO_VARIABLE.intersection(head) or head == ["extern", LITERAL]:
        return False
    if after[0] == "(":
        return scope is Scope.BLOCK or (len(head) > 1 and after[1:] in ([LITERAL], ["*"]))
    if keys := [index for index, word in enumerate(head) if word in TYPE_KEYS]:
        # `struct Name name;`, as against the type's own declaration.
        rest = head[keys[-1] + 1 :]
        return len(rest) > 1 and after[0] != "{" and not {":", "::"}.intersection(rest)
    return after[0] != "}"


def is_deeply_const(head: list[str]) -> bool:
    levels = " ".join(head).split("*")
    return "constexpr" in head or all("const" in level.split() for level in levels)


def scope_opened_by(head: list[str]) -> Scope:
    if "namespace" in head or head == ["extern", LITERAL]:
        return Scope.NAMESPACE
    return Scope.CLASS if TYPE_KEYS.intersection(head) else Scope.BLOCK


def changeable_statics(tokens: list[Token]) -> Iterator[tuple[int, str]]:
    """The line and the name of each variable that outlives a call and is not const."""
    words = [token.text for token in tokens]
    scopes = [Scope.NAMESPACE]
    start = 0
    head: list[str] = []
    end = 0
    parentheses = [0]
    for index, word in enumerate(words):
        if index == start:
            head, end = read_head(words, start)
            is_static = bool({"static", "thread_local"}.intersection(head))
            # What follows a brace in an expression, as in `f({1}, 2)`, declares nothing.
            is_global = scopes[-1] is Scope.NAMESPACE and (word.isidentifier() or word == "[")
            if (
                (is_static or is_global)
                and is_variable(head, words[end : end + 2], scopes[-1])
                and not is_deeply_const(head)
            ):
                yield tokens[end - 1].line, head[-1]
        parentheses[-1] += (word == "(") - (word == ")")
        if word == "{":
            scopes.append(scope_opened_by(head) if index == end else Scope.BLOCK)
            parentheses.append(0)
        elif word == "}" and len(scopes) > 1:
            scopes.pop()
            parentheses.pop()
        if word in {"{", "}", ";"} and parentheses[-1] == 0:
            start = index + 1


def check(file: Path, text: str) -> list[tuple[int, str]]:
    """The line and the message of each finding in `file`, a path from the project's root."""
    if file.parts[0] not in KERNEL_CODE or any(map(file.is_relative_to, EXEMPT)):
        return []
    findings = []
    for tokens in tokenise(text):
        findings += [
            (token.line, f"'{token.text}' in kernel code: {ADVICE}")
            for token in tokens
            if token.text in {"mutable", "const_cast", "const_pointer_cast"}
        ]
        findings += [
            (line, f"'{name}' outlives a request and is not const throughout: {ADVICE}")
            for line, name in changeable_statics(tokens)
        ]
    return sorted(findings)
