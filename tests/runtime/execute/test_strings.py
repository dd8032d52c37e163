"""Tensors of strings."""

import numpy as np
import pytest

import plait
from tests.runtime.execute.compiled import Compiled, ints


def strings(value):
    return np.array(value, object)


def test_strings_move_and_compare_with_those_of_the_model(build):
    model = build("""(string[n] x, int64[k] at) => (string[m] y, bool[m] same)
        <string[2] own = {"a", ""}> {
        all = Concat<axis=0>(x, own)
        y = Gather(all, at)
        key = Constant<value_string="a">()
        same = Equal(y, key)
    }""")
    x = strings(["größe", "a", "a\0b"])
    expected = strings(["", "a", "a\0b", "a", "größe"])
    for given in x, x.astype(str), list(x):
        model.gives(expected, expected == "a", x=given, at=ints([4, 3, 2, 1, 0]))
    with pytest.raises(plait.Error, match="input 'x' must hold strings, not int"):
        model(x=[1], at=ints([0]))


def test_concat_broadcasts(build):
    model = build("(string[n, 1] a, string[m] b) => (string[n, m] y) { y = StringConcat(a, b) }")
    a, b = strings([["x"], [""]]), strings(["", "é", "zz"])
    model.gives(a + b, a=a, b=b)


@pytest.mark.parametrize(
    "attributes", ["", "<maxsplit=1>", '<delimiter="--">', '<delimiter=" ", maxsplit=2>']
)
def test_split(build, attributes):
    model = build(
        f"(string[n] x) => (string[n, k] y, int64[n] z) {{ y, z = StringSplit{attributes}(x) }}"
    )
    model.matches_peer(x=strings(["a b  c", "  lead--and----trail", "one", "--"]))


def test_case_changes_beyond_ascii(build):
    model = build("""(string[n] x) => (string[k] y) {
        y = StringNormalizer<stopwords=["ÜBER"], case_change_action="UPPER">(x)
    }""")
    model.gives(strings(["ÉTÉ", "ДА"]), x=strings(["über", "été", "да"]))
    model.gives(strings([""]), x=strings(["Über"]))
    with pytest.raises(plait.Error, match="not UTF-8"):
        model(x=strings([b"\xff"]))


def test_numbers_are_read_and_written(build):
    model = build("""(string[n] x) => (float[n] real, int64[n] whole, string[n] a, string[n] b) {
        real = Cast<to=1>(x) whole = Cast<to=7>(x) a = Cast<to=8>(real) b = Cast<to=8>(whole)
    }""")
    whole = [0, -(2**53) - 1, 100, 2**63 - 1]
    model.gives(
        np.array([0.1, -(2**53), 100.5, np.inf], np.float32),
        ints(whole),
        strings(["0.1", "-9.007199e+15", "100.5", "INF"]),
        strings([str(number) for number in whole]),
        x=strings(["1E-1", "-9007199254740993", " 100.5", "+iNf"]),
    )
    with pytest.raises(plait.Error, match="'1x' is not a number"):
        model(x=strings(["1x"]))


def test_ngrams_of_strings_are_counted(build):
    model = build("""(string[n] x) => (float[3] y) {
        y = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=2, max_skip_count=0,
            ngram_counts=[0, 2], ngram_indexes=[0, 1, 2], pool_strings=["to", "be", "to", "be"]>(x)
    }""")
    model.gives(np.array([3, 2, 2], np.float32), x=strings(["to", "be", "or", "to", "to", "be"]))


def test_a_sequence_holds_strings(build):
    model = build(
        "(seq(string[n]) s, string[m] x) => (seq(string[]) t) { t = SequenceInsert(s, x) }"
    )
    model.gives([strings(["a"]), strings(["b", "c"])], s=[strings(["a"])], x=strings(["b", "c"]))


@pytest.mark.parametrize("node", ["Add(x, x)", "ReduceMax(x)", "Less(x, x)"])
def test_arithmetic_on_strings_is_refused(node):
    with pytest.raises(plait.Error, match="not defined for this element type"):
        Compiled(f"(string[n] x) => (string[] y) {{ y = {node} }}")
