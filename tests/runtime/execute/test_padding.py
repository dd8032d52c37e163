"""Work that no output needs: trailing padding, and all but the first token of the last layer."""

import numpy as np
import pytest

import plait
from tests.runtime.execute.compiled import Compiled
from tests.runtime.execute.encoders import WIDTH, WORDS, Encoder, assert_same_bits, padded

LENGTHS = [40, 3, 1, 9, 12]


def layers(encoder):
    x = encoder.embed()
    for _ in range(2):
        x = encoder.feed_forward(encoder.attention(x))
    return x


def classifier(encoder=None, end="first_token"):
    encoder = encoder or Encoder()
    return encoder.model(getattr(encoder, end)(layers(encoder)))


def run(graph, inputs, **options):
    """The outputs, and the multiply-adds that they took."""
    model = Compiled(graph, device="cpu", profile=True, **options).model
    return model.infer(inputs), sum(step.flops for step in model.profile())


def share_of_work(graph, inputs, off="trim-padding"):
    """With the pass, of that without it. It expects the same bits."""
    outputs, work = run(graph, inputs)
    expected, all_work = run(graph, inputs, disabled_passes=[off])
    assert_same_bits(outputs, expected)
    return work / all_work


@pytest.mark.parametrize("end", ["first_token", "masked_mean"])
def test_padding_that_no_output_reads_is_not_computed(end):
    assert share_of_work(classifier(end=end), padded(LENGTHS)) < 0.4


def test_the_last_layer_computes_only_the_first_token():
    # A token has 6 products with weights and 2 in attention in each layer; 3 come after the last.
    saved = 39 / 40 * 3 * WIDTH / (2 * (6 * WIDTH + 2 * 40))
    share = share_of_work(classifier(), padded([40, 40]), "hoist-selection")
    assert share == pytest.approx(1 - saved)


def test_gaps_left_padding_and_empty_items_keep_their_results():
    inputs = padded([*LENGTHS, 0])
    inputs["mask"][0, :30] = inputs["mask"][3, 2:5] = 0
    for end in "first_token", "masked_mean":
        assert 0.3 < share_of_work(classifier(end=end), inputs) < 0.6


def test_a_mask_that_hides_everything_or_has_other_values_skips_nothing():
    assert share_of_work(classifier(), padded([0, 0], 40)) == 1
    inputs = padded(LENGTHS)
    inputs["mask"][0, 5] = 2
    assert share_of_work(classifier(), inputs) == 1


def test_a_weak_mask_skips_nothing():
    assert share_of_work(classifier(Encoder(hidden=-10000)), padded(LENGTHS)) == 1


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e37])
def test_a_word_that_would_show_through_the_mask_still_does(value):
    encoder = Encoder()
    encoder.table[7] = value
    inputs = padded(LENGTHS)
    inputs["ids"] = np.where(inputs["mask"], 1, 7)
    assert share_of_work(classifier(encoder), inputs) == 1


def test_a_scale_that_the_padding_helps_to_choose_skips_nothing():
    encoder = Encoder()
    quantised = encoder.add("DynamicQuantizeLinear", layers(encoder))
    encoder.nodes[-1].output.extend(["scale", "zero"])
    rounded = encoder.add("DequantizeLinear", quantised, "scale", "zero")
    graph = encoder.model(encoder.first_token(rounded))
    for off in "trim-padding", "hoist-selection":
        assert share_of_work(graph, padded(LENGTHS), off) == 1


def test_a_mean_over_all_positions_skips_nothing():
    encoder = Encoder()
    graph = encoder.model(encoder.add("ReduceMean", layers(encoder), encoder.ints(1)))
    assert share_of_work(graph, padded(LENGTHS)) == 1


def test_weights_that_are_zero_only_without_rounding_skip_nothing():
    encoder = Encoder()
    x, shares = layers(encoder), encoder.add("Unsqueeze", encoder.kept, encoder.ints(2))
    for op, value in ("Add", 0.1), ("Add", 1000), ("Sub", 1000), ("Sub", 0.1):
        shares = encoder.add(op, shares, encoder.real(value))
    graph = encoder.model(encoder.add("ReduceSum", encoder.add("Mul", x, shares), encoder.ints(1)))
    assert share_of_work(graph, padded(LENGTHS)) == 1


def test_a_bad_index_in_the_padding_is_still_an_error():
    inputs = padded(LENGTHS)
    inputs["ids"][1, -1] = WORDS
    messages = []
    for off in [], ["trim-padding"]:
        with pytest.raises(plait.Error, match=str(WORDS)) as error:
            run(classifier(), inputs, disabled_passes=off)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_padded_outputs_are_computed_unless_the_caller_skips_them(tmp_path):
    graph, inputs = classifier(end="linear"), padded(LENGTHS)
    inputs["mask"][0, 4] = 0
    assert share_of_work(graph, inputs) == 1
    whole, all_work = run(graph, inputs, cache_dir=tmp_path)
    assert whole["y"].all()
    assert whole["y"].shape == (5, 40, WIDTH)
    expected = {"y": np.where(inputs["mask"][..., None], whole["y"], np.float32(0))}
    # The second time, it comes from the cache.
    for _ in range(2):
        outputs, work = run(graph, inputs, skip_padding=True, cache_dir=tmp_path)
        assert_same_bits(outputs, expected)
        assert work < 0.4 * all_work
