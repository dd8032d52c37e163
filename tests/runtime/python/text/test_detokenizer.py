"""Streamed text, against the whole of it decoded and cut at once."""

import random

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers

from plait._text.detokenizer import Detokenizer, StopStrings
from tests.runtime.python.text import tiny


def llama_tokenizer():
    """Writes spaces as marks, drops the first, and falls back to bytes."""
    words = [*(f"<0x{byte:02X}>" for byte in range(256)), *"▁the", "▁t"]
    vocabulary = {word: id for id, word in enumerate(words)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("▁", "t")], byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return tokenizer


@pytest.mark.parametrize("tokenizer", [tiny.TOKENIZER, llama_tokenizer()], ids=["bytes", "llama"])
def test_pieces_join_to_the_text_wherever_the_prompt_ends(tokenizer):
    draw = random.Random(1)
    for _ in range(200):
        text = "t" + "".join(draw.choices([" the", " ", "nd", "é", "東", "😀", "\n"], k=8))
        tokens = tokenizer.encode(text).ids
        cut = draw.randrange(1, len(tokens))
        detokenizer = Detokenizer(tokenizer, tokens[:cut])
        pieces = [detokenizer.add(token) for token in tokens[cut:]]
        starts = (tokenizer.decode(tokens[:length]) for length in range(cut, 0, -1))
        whole_characters = next((start for start in starts if "\ufffd" not in start), "")
        assert (whole_characters + "".join(pieces), detokenizer.rest()) == (text, "")


def test_a_space_survives_a_prompt_that_ends_in_a_special_token():
    tokenizer = llama_tokenizer()
    tokenizer.add_special_tokens(["<s>"])
    detokenizer = Detokenizer(tokenizer, tokenizer.encode("the<s>").ids)
    assert detokenizer.add(tokenizer.token_to_id("▁t")) == " t"


def test_bytes_that_are_no_text_come_out_as_the_tokenizer_has_them():
    draw = random.Random(2)
    for _ in range(200):
        tokens = draw.choices(range(tiny.VOCABULARY), k=20)
        detokenizer = Detokenizer(tiny.TOKENIZER, tiny.encode("a"))
        text = "".join(map(detokenizer.add, tokens)) + detokenizer.rest()
        assert text == tiny.TOKENIZER.decode(tokens)


def test_a_text_stops_at_the_same_place_however_it_is_cut():
    draw = random.Random(3)

    def word(least, most):
        return "".join(draw.choices("abc", k=draw.randint(least, most)))

    for _ in range(1000):
        stops, pieces = [word(2, 5), word(2, 5)], [word(0, 4) for _ in range(6)]
        whole = expected = "".join(pieces)
        for end in range(len(whole), 0, -1):
            if lengths := [len(stop) for stop in stops if whole[:end].endswith(stop)]:
                expected = whole[: end - max(lengths)]
        cutter, text = StopStrings(stops), ""
        while pieces and not cutter.found:
            text += cutter.add(pieces.pop(0), not pieces)
        assert (text, cutter.found) == (expected, expected != whole)
