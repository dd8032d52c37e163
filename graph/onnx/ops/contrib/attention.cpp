// The attention operators of ONNX Runtime's domain, with the meaning that its CPU provider gives
// them.
#include <algorithm>
#include <array>
#include <limits>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/heads.h"
#include "graph/onnx/ops/indexing.h"
#include "graph/onnx/ops/quantized.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

using ir::Relation;

struct Projections {
  Expr q;
  Expr k;
  Expr v;
};

void needs_off(Operation& op, std::string_view name) {
  if (op.flag(name)) refuse("attribute '", name, "'");
}

double scale_of(Operation& op, Expr& q) {
  const double given = op.real("scale", 0);
  return score_scale(q, given == 0 ? std::nullopt : std::optional(given));
}

/// Which keys take part: [batch, 1, queries or 1, keys]. A mask of one axis has where they end for
/// each of the batch, and then perhaps where they start.
Expr unmasked(Operation& op, Expr mask, const Dim& batch, const Dim& keys) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    const Shape shape{mask.size(0), 1, mask.rank() == 3 ? mask.size(1) : 1, mask.size(-1)};
    return less(mask.scalar(0), reshape(mask, shape));
  }
  if (mask.rank() != 1) refuse("a mask of ", mask.rank(), " axes");
  const Expr key = cast(iota(op.builder(), keys), mask.dtype());
  const Dim count = mask.size(0);
  op.require(need::that(count, Relation::equal,
                        count == batch ? batch : batch * ir::min(ir::floor_div(count, batch), 2),
                        "the length of its mask is ", count, ", and must be ", batch, " or ",
                        batch * 2));
  const Expr before_end = less(key, with_trailing_axes(slice_axis(mask, 0, 0, batch), 3));
  if (count == batch) return before_end;
  const Expr both = pad(mask, {0}, {batch * 2 - count}, "constant", mask.scalar(0));
  return before_end & less_equal(with_trailing_axes(slice_axis(both, 0, batch, batch), 3), key);
}

/// Attention and MultiHeadAttention, from the projections on. `mask_input` is its index; the bias
/// is input 5 of both. QAttention has its mask there, and no bias.
Expr masked_attention(Operation& op, const Projections& p, const Dim& past,
                      std::size_t mask_input) {
  ir::Builder& builder = op.builder();
  Expr q = widened(p.q);
  const double scale = scale_of(op, q);
  const Expr filter = q.scalar(op.real("mask_filter_value", -10000));
  const Dim keys = p.k.size(2);
  std::optional<Expr> bias;
  if (op.has_input(mask_input)) {
    bias = select(unmasked(op, op.input(mask_input), q.size(0), keys), q.scalar(0), filter);
  }
  if (mask_input != 5 && op.has_input(5)) {
    bias = bias ? *bias + widened(op.input(5)) : widened(op.input(5));
  }
  if (op.flag("unidirectional")) {
    const Expr own = iota(builder, q.size(2), 1) + size_value(builder, past);
    bias =
        select(less_equal(iota(builder, keys), own), bias.value_or(q.scalar(0)), q.scalar(kMasked));
  }
  const Expr y = grouped_attention(q, widened(p.k), widened(p.v), bias, scale);
  return join_heads(cast(y, p.q.dtype()));
}

Expr attention_after_past(Operation& op, Projections p, std::size_t mask_input,
                          std::size_t past_input) {
  if (op.has_input(past_input)) {
    op.require_axis("its past", op.input(past_input), 0, 2);
    const auto past = [&](int half) {
      return without_axes(slice_axis(op.input(past_input), 0, half, 1), {0});
    };
    p.k = concat({past(0), p.k}, 2);
    p.v = concat({past(1), p.v}, 2);
  }
  if (op.wants(1)) op.set_output(1, reshape(concat({p.k, p.v}, 0), joined({2}, p.k.shape())));
  return masked_attention(op, p, p.k.size(2) - p.q.size(2), mask_input);
}

Expr attention(Operation& op) {
  needs_off(op, "do_rotary");
  needs_off(op, "past_present_share_buffer");
  // These matter only with those two.
  op.ignore("rotary_embedding_dim");
  op.ignore_input(6);
  const std::int64_t heads = head_count(op, "num_heads");
  const Expr weights = op.input(1);
  const Integers given = op.integers("qkv_hidden_sizes", Integers());
  const Shape widths = given.empty() ? Shape(3, ir::floor_div(weights.size(1), 3))
                                     : Shape(given.begin(), given.end());
  if (widths.size() != 3) reject("'qkv_hidden_sizes' must have 3 entries");
  op.require_axis("its weights", weights, 1, widths[0] + widths[1] + widths[2]);
  if (op.has_input(2)) require_shape(op, op.input(2), {weights.size(1)}, "its bias");
  const auto project = [&](const Dim& first, const Dim& width) {
    const Expr y = make(Op::matmul, {op.input(0), slice_axis(weights, 1, first, width)});
    return split_heads(op.has_input(2) ? y + slice_axis(op.input(2), 0, first, width) : y, heads);
  };
  const Projections p{project(0, widths[0]), project(widths[0], widths[1]),
                      project(widths[0] + widths[1], widths[2])};
  return attention_after_past(op, p, 3, 4);
}

Expr quantized_attention(Operation& op) {
  needs_off(op, "do_rotary");
  needs_off(op, "past_present_share_buffer");
  const std::int64_t heads = head_count(op, "num_heads");
  const Expr x = dequantized(op, op.input(0), 3, 6, -1);
  const Expr product = make(Op::matmul, {x, dequantized(op, op.input(1), 4, 7, -1)});
  const Expr all = split_heads(cast(product, op.input(2).dtype()) + op.input(2), Dim(heads) * 3);
  const auto part = [&](int index) { return slice_axis(all, 1, Dim(heads) * index, heads); };
  return attention_after_past(op, {part(0), part(1), part(2)}, 5, 8);
}

Projections multi_head_inputs(Operation& op) {
  const std::int64_t heads = head_count(op, "num_heads");
  // One of the `count` tensors in [batch, position, head, count, size].
  const auto unpacked = [&](Expr x, int index, int count) {
    require_shape(op, x, {x.size(0), x.size(1), heads, count, x.size(-1)}, "a packed input");
    return reshape(slice_axis(x, 3, index, 1), {x.size(0), x.size(1), x.size(4) * heads});
  };
  const Expr query = op.input(0);
  const auto operands = [&]() -> Projections {
    if (query.rank() == 5)
      return {unpacked(query, 0, 3), unpacked(query, 1, 3), unpacked(query, 2, 3)};
    const Expr key = op.input(1);
    if (key.rank() == 5) return {query, unpacked(key, 0, 2), unpacked(key, 1, 2)};
    return {query, key, op.input(2)};
  };
  const auto [q, k, v] = operands();
  const auto finished = [&](Expr x, const Dim& first) {
    // Keys and values that come in heads have had their bias.
    if (x.rank() == 4) return x;
    return split_heads(op.has_input(3) ? x + slice_axis(op.input(3), 0, first, x.size(2)) : x,
                       heads);
  };
  if (q.rank() != 3 || k.rank() != v.rank())
    reject("its query, key and value have the wrong ranks");
  return {finished(q, 0), finished(k, q.size(2)), finished(v, q.size(2) * 2)};
}

Expr multi_head_attention(Operation& op) {
  Projections p = multi_head_inputs(op);
  const bool has_past = op.has_input(6) || op.has_input(7);
  // The past is then a buffer that is filled that far, and the present has its size.
  const bool has_room = has_past && op.has_input(8);
  op.ignore_input(8);
  const Dim past = has_room   ? one_size(op, 8, "past_sequence_length")
                   : has_past ? op.input(6).size(2)
                              : 0;
  for (const auto& [index, x] : {std::pair(1, &p.k), std::pair(2, &p.v)}) {
    op.set_output(index, *x);
    if (!has_past) continue;
    const Expr buffer = op.input(5 + index);
    *x = concat({has_room ? slice_axis(buffer, 2, 0, past) : buffer, *x}, 2);
    const Dim end = x->size(2);
    op.set_output(
        index, has_room ? concat({*x, slice_axis(buffer, 2, end, buffer.size(2) - end)}, 2) : *x);
  }
  return masked_attention(op, p, past, 4);
}

Projections group_query_inputs(Operation& op) {
  const Dim heads = head_count(op, "num_heads");
  const Dim shared = head_count(op, "kv_num_heads");
  const Expr x = op.input(0);
  if (op.has_input(1)) {
    return {split_heads(x, heads), split_heads(op.input(1), shared),
            split_heads(op.input(2), shared)};
  }
  const Expr all = split_heads(x, heads + shared * 2);
  return {slice_axis(all, 1, 0, heads), slice_axis(all, 1, heads, shared),
          slice_axis(all, 1, heads + shared, shared)};
}

/// `length` positions of a cache: for each of the batch, the first `kept` [batch, 1, 1] of its
/// past, then the fresh ones, then zeros.
Expr updated_cache(std::optional<Expr> past, Expr fresh, Expr kept, const Dim& length) {
  ir::Builder& builder = fresh.builder();
  const Shape s = fresh.shape();
  std::vector<Expr> parts{fresh, broadcast(fresh.scalar(0), {s[0], s[1], 1, s[3]})};
  if (past) parts.push_back(*past);
  const Expr sources = concat(parts, 2);
  const Expr at = iota(builder, length);
  const Expr count = size_value(builder, s[2]);
  const Expr source = select(less(at, kept), at + count + 1, min(at - kept, count));
  const Expr starts = reshape(iota(builder, s[0] * s[1]), {s[0], s[1], 1});
  return gather(reshape(sources, {s[0] * s[1] * sources.size(2), s[3]}),
                times_size(starts, sources.size(2)) + source, 0);
}

/// What is added to the scores of queries at `positions` [batch, 1, queries, 1].
Expr group_query_bias(Operation& op, Expr like, Expr positions, Expr lengths, const Dim& keys) {
  const Expr key = iota(op.builder(), keys);
  Expr visible = less(key, with_trailing_axes(lengths, 3));
  if (op.flag("causal", true)) visible = visible & less_equal(key, positions);
  const std::int64_t window = op.integer("local_window_size", -1);
  if (window >= 0) visible = visible & less(positions - key, size_value(op.builder(), window));
  Expr bias = like.scalar(0);
  if (op.has_input(10)) {
    bias = widened(op.input(10));
    bias = pad(bias, Shape(bias.rank(), 0),
               joined(Shape(std::max(bias.rank() - 1, 0), 0), {keys - bias.size(-1)}), "constant",
               like.scalar(0));
    bias = reshape(bias, joined(bias.shape(0, bias.rank() - 1), {keys}));
  }
  // Finite, so that a query in the padding, which may see no key, does not give NaN.
  return select(visible, bias, like.scalar(std::numeric_limits<float>::lowest()));
}

/// A sink takes a share of the softmax and adds nothing: it is a key and a value of zeros.
void add_sink(Expr sink, Projections& p, Expr& bias) {
  for (Expr* x : {&p.k, &p.v}) *x = pad(*x, {0, 0, 0, 0}, {0, 0, 1, 0}, "constant", x->scalar(0));
  const Shape rows = p.q.shape(0, 3);
  bias = concat({broadcast(bias, joined(rows, {bias.size(3)})),
                 broadcast(with_trailing_axes(sink, 2), joined(rows, {1}))},
                3);
}

Expr group_query_attention(Operation& op) {
  ir::Builder& builder = op.builder();
  for (const auto* name : {"qk_output", "sliding_window_cache"}) needs_off(op, name);
  for (const auto* name : {"k_quant_type", "v_quant_type"}) op.choice(name, {"NONE"});
  // These matter only with a quantised cache, or with the inputs for norms.
  for (const auto* name :
       {"kv_cache_bit_width", "q_norm_epsilon", "k_norm_epsilon", "qk_norm_epsilon"})
    op.ignore(name);
  Projections p = group_query_inputs(op);
  const Dim batch = p.q.size(0);
  const Dim queries = p.q.size(2);
  const auto optional_input = [&](std::size_t i) {
    return op.has_input(i) ? std::optional(op.input(i)) : std::nullopt;
  };
  const Dim capacity = op.has_input(3) ? op.input(3).size(2) : 0;
  const Dim total = one_size(op, 6, "total_sequence_length");
  const Dim keys = ir::max(total, capacity);
  const Expr lengths = cast(reshape(op.input(5), {batch}), DType::i64) + 1;
  // A first prompt is padded on the right; any later tokens end their sequence.
  const Expr count = size_value(builder, queries);
  const Expr is_first = equal(size_value(builder, total), count);
  const Expr kept = checked_positions(select(is_first, count.scalar(0), lengths - count),
                                      ir::min(capacity, keys - queries) + 1);
  const Expr positions = with_trailing_axes(kept, 1) + iota(builder, queries);

  const bool interleaved = op.flag("rotary_interleaved");
  for (const std::size_t index : {7, 8, 9}) op.ignore_input(index);
  if (op.flag("do_rotary")) {
    Expr at = positions;
    if (op.has_input(9)) {
      const Expr given = op.input(9);
      at = select(is_first, positions + slice(given, {0, 0}, {1, 1}, {1, 1}), given);
    }
    const Expr cosines = gather(op.input(7), at, 0);
    const Expr sines = gather(op.input(8), at, 0);
    for (Expr* x : {&p.q, &p.k}) *x = rotated(*x, cosines, sines, interleaved);
  }
  // Where it is sure that no sequence is padded, the fresh positions follow the whole past.
  const bool is_dense =
      total == capacity + queries && builder.contents(lengths.id()) == Shape{total};
  const auto with_past = [&](std::size_t index, Expr fresh) {
    return is_dense && op.has_input(index)
               ? concat({op.input(index), fresh}, 2)
               : updated_cache(optional_input(index), fresh, with_trailing_axes(kept, 2), keys);
  };
  p.k = with_past(3, p.k);
  p.v = with_past(4, p.v);
  op.set_output(1, p.k);
  op.set_output(2, p.v);

  p = {widened(p.q), widened(p.k), widened(p.v)};
  const double scale = scale_of(op, p.q);
  Expr bias = group_query_bias(op, p.q, reshape(positions, {batch, 1, queries, 1}), lengths, keys);
  if (op.integer("smooth_softmax", 0) == 1 || op.has_input(11)) {
    add_sink(widened(optional_input(11).value_or(p.q.scalar(0))), p, bias);
  }
  const double cap = op.real("softcap", 0);
  const auto capped_attention = [&] {
    const Expr scores = make(Op::matmul, {p.q, swap_last_axes(repeat_heads(p.k, p.q.size(1)))});
    const Expr weights =
        make(Op::softmax, {tanh(scores * (scale / cap)) * cap + bias}, {{"axis", 3}});
    return make(Op::matmul, {weights, repeat_heads(p.v, p.q.size(1))});
  };
  const Expr y = cap > 0 ? capped_attention() : grouped_attention(p.q, p.k, p.v, bias, scale, true);
  return join_heads(cast(y, op.input(0).dtype()));
}

Expr rotary_embedding(Operation& op) {
  needs_off(op, "is_packed_batching");
  if (op.real("scale", 1) != 1) refuse("attribute 'scale'");
  const Expr input = op.input(0);
  const std::int64_t width = op.integer("rotary_embedding_dim", 0);
  const Dim half = width > 0 ? width / 2 : op.input(2).size(1);
  const std::int64_t heads = op.integer("num_heads", 0);
  const Expr x =
      input.rank() == 4
          ? input
          : split_heads(input, heads > 0 ? heads : ir::floor_div(input.size(2), half * 2));
  Expr positions = op.input(1);
  if (positions.rank() < 2) positions = reshape(positions, {1, 1}) + iota(op.builder(), x.size(2));
  const auto angles = [&](std::size_t index) {
    return gather(slice_axis(op.input(index), 1, 0, half), positions, 0);
  };
  const Expr y = rotated(x, angles(2), angles(3), op.flag("interleaved"));
  return input.rank() == 4 ? y : join_heads(y);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.Attention", attention},
    {"com.microsoft.GroupQueryAttention", group_query_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.QAttention", quantized_attention},
    {"com.microsoft.RotaryEmbedding", rotary_embedding},
});

}  // namespace

Family microsoft_attention_operators() { return kOperators; }

}  // namespace plait::onnx
