"""Today's C headers declare all that those of the first release did, in the same places."""

import re
from pathlib import Path

import pytest

FIRST = Path(__file__).parent / "first/plait"
TODAY = Path(__file__).parents[3] / "plugins/sdk/include/plait"


def declarations(text):
    """The members of each struct and enumeration, and the value of each numeric macro."""
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    found = {name: [value] for name, value in re.findall(r"#define (\w+) (\d\w*)", text)}
    for kind, name, body in re.findall(r"(struct|enum) (\w+) \{(.*?)\}", text, flags=re.DOTALL):
        members = body.split(";" if kind == "struct" else ",")
        found[f"{kind} {name}"] = ["".join(member.split()) for member in members if member.strip()]
    return found


def breaks(first, today):
    old, new = declarations(first), declarations(today)

    def is_kept(name):
        may_grow = name.startswith("enum") or old[name][0] == "size_tsize"
        return new.get(name, [])[: len(old[name]) if may_grow else None] == old[name]

    return [name for name in old if not is_kept(name)]


@pytest.mark.parametrize("header", sorted(FIRST.iterdir()), ids=lambda header: header.name)
def test_the_header_has_only_grown(header):
    assert breaks(header.read_text(), (TODAY / header.name).read_text()) == []


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("} PlaitPlugin;", "void (*more)(void); } PlaitPlugin;", []),
        ("void (*submit)", "void (*more)(void); void (*submit)", ["struct PlaitPlugin"]),
        ("} PlaitBuffer;", "size_t more; } PlaitBuffer;", ["struct PlaitBuffer"]),
        ("PLAIT_CANCELLED = 7", "PLAIT_CANCELLED = 17", ["enum PlaitCode"]),
        ("PLAIT_ABI_VERSION 1", "PLAIT_ABI_VERSION 2", ["PLAIT_ABI_VERSION"]),
    ],
)
def test_the_check_tells_growth_from_change(old, new, broken):
    first = (FIRST / "plugin.h").read_text()
    assert old in first
    assert breaks(first, first.replace(old, new)) == broken
