// The parts of a transformer that ONNX has operators for. Tensors are [batch, head, position,
// size].
#include <array>
#include <cmath>
#include <limits>

#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

/// An input of 3 axes has its heads side by side in the last, and `count` names their number.
Expr split_heads(Operation& op, Expr x, std::string_view count) {
  op.ignore(count);
  if (x.rank() == 4) return x;
  if (x.rank() != 3) reject("its inputs must have 3 or 4 axes");
  const std::int64_t heads = op.integer(count);
  if (heads < 1) reject("'", count, "' must be positive");
  return transpose(reshape(x, {x.size(0), x.size(1), heads, ir::floor_div(x.size(2), heads)}),
                   {0, 2, 1, 3});
}

Expr join_heads(Expr x) {
  return reshape(transpose(x, {0, 2, 1, 3}), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

/// Gives each query head its own copy of the key or value head that it shares.
Expr repeat_heads(Expr x, const Dim& heads) {
  if (x.size(1) == heads) return x;
  const Shape s = x.shape();
  const Expr copies = broadcast(reshape(x, {s[0], s[1], 1, s[2], s[3]}),
                                {s[0], s[1], ir::floor_div(heads, s[1]), s[2], s[3]});
  return reshape(copies, {s[0], heads, s[2], s[3]});
}

/// Which keys each query may see by position alone, unless it may see all.
std::optional<Expr> visible_keys(Operation& op, const Dim& queries, const Dim& keys) {
  ir::Builder& builder = op.builder();
  const std::int64_t left = op.integer("left_window_size", -1);
  const std::int64_t window_right = op.integer("right_window_size", -1);
  const std::int64_t right = op.flag("is_causal") ? 0 : window_right;
  if (left < 0 && right < 0 && !op.has_input(6)) return std::nullopt;

  std::optional<Expr> visible;
  const auto restrict = [&](Expr allowed) { visible = visible ? *visible & allowed : allowed; };
  const Expr key = iota(builder, keys);
  Expr query = iota(builder, queries, 1);
  if (op.has_input(6)) {
    if (op.has_input(4)) reject("it has both a past and 'nonpad_kv_seqlen'");
    const Expr lengths = with_trailing_axes(op.input(6), 3);
    restrict(less(key, lengths));
    query = query + (lengths - size_value(builder, queries));
  } else if (op.has_input(4)) {
    query = query + size_value(builder, op.input(4).size(2));
  }
  if (left >= 0) restrict(less_equal(query - key, size_value(builder, left)));
  if (right >= 0) restrict(less_equal(key - query, size_value(builder, right)));
  return visible;
}

/// What is added to the scores, if anything.
std::optional<Expr> score_bias(Operation& op, Expr q, const Dim& keys) {
  std::optional<Expr> bias;
  if (op.has_input(3)) {
    const Expr mask = op.input(3);
    bias = mask.dtype() == DType::boolean ? select(mask, q.scalar(0), q.scalar(kMasked))
                                          : cast(mask, q.dtype());
    // Keys past the end of a short mask are masked.
    const Dim missing = ir::max(keys - mask.size(-1), 0);
    const Shape none(mask.rank(), 0);
    const Shape after = joined(Shape(mask.rank() - 1, 0), {missing});
    if (op.opset() >= 24) bias = pad(*bias, none, after, "constant", q.scalar(kMasked));
  }
  const auto visible = visible_keys(op, q.size(2), keys);
  return visible ? select(*visible, bias.value_or(q.scalar(0)), q.scalar(kMasked)) : bias;
}

/// A query that may see no key gives zeros, where a softmax would give NaN.
Expr unless_all_masked(Operation& op, Expr x, const std::optional<Expr>& bias) {
  const bool sees_the_first =
      !op.has_input(3) && !op.has_input(6) && op.integer("left_window_size", -1) < 0;
  if (!bias || sees_the_first) return x;
  const Expr best = reduce(Op::reduce_max, *bias, {bias->rank() - 1});
  return select(equal(best, best.scalar(kMasked)), x.scalar(0), x);
}

Expr attend(Operation& op, Expr q, Expr k, Expr v) {
  // The softmax is never computed in less than f32.
  op.ignore("softmax_precision");
  double scale = 1;
  if (op.has("scale")) {
    scale = op.real("scale");
  } else if (q.size(3).is_constant()) {
    scale = 1 / std::sqrt(static_cast<double>(q.size(3).constant()));
  } else {
    q = q / sqrt(size_value(op.builder(), q.size(3), q.dtype()));
  }
  const std::optional<Expr> bias = score_bias(op, q, k.size(2));
  const double cap = op.real("softcap", 0);
  const std::int64_t stage = op.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) refuse("qk_matmul_output_mode ", stage);
  if (!(cap > 0) && !op.wants(3)) {
    std::vector<Expr> operands{q, k, v};
    if (bias) operands.push_back(*bias);
    return unless_all_masked(op, make(Op::attention, operands, {{"scale", scale}}), bias);
  }
  const Expr scores = make(Op::matmul, {q, swap_last_axes(k)}) * scale;
  const Expr capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Expr biased = bias ? capped + *bias : capped;
  const Expr weights = unless_all_masked(op, make(Op::softmax, {biased}, {{"axis", 3}}), bias);
  op.set_output(3, cast(std::array{scores, capped, biased, weights}[stage], op.input(0).dtype()));
  return make(Op::matmul, {weights, v});
}

Expr attention(Operation& op) {
  const Expr q = split_heads(op, op.input(0), "q_num_heads");
  Expr k = split_heads(op, op.input(1), "kv_num_heads");
  Expr v = split_heads(op, op.input(2), "kv_num_heads");
  if (op.has_input(4) || op.has_input(5)) {
    k = concat({op.input(4), k}, 2);
    v = concat({op.input(5), v}, 2);
  }
  op.set_output(1, k);
  op.set_output(2, v);
  const Expr wide = widened(q);
  const auto per_query_head = [&](Expr x) {
    return repeat_heads(cast(x, wide.dtype()), q.size(1));
  };
  const Expr y = cast(attend(op, wide, per_query_head(k), per_query_head(v)), q.dtype());
  return op.input(0).rank() == 3 ? join_heads(y) : y;
}

Expr rotary_embedding(Operation& op) {
  const Expr x = split_heads(op, op.input(0), "num_heads");
  const std::int64_t given = op.integer("rotary_embedding_dim", 0);
  const Dim width = given == 0 ? x.size(3) : given;
  const Dim half = ir::floor_div(width, 2);
  op.require(width, ir::Relation::equal, half * 2);
  const auto angles = [&](std::size_t index) {
    const Expr cache = op.has_input(3) ? gather(op.input(index), op.input(3), 0) : op.input(index);
    return widened(reshape(cache, {cache.size(0), 1, cache.size(1), half}));
  };
  const Expr cosines = angles(1);
  const Expr sines = angles(2);
  const bool interleaved = op.flag("interleaved");
  const Expr a = widened(slice_axis(x, 3, 0, half, interleaved ? 2 : 1));
  const Expr b = widened(interleaved ? slice_axis(x, 3, 1, half, 2) : slice_axis(x, 3, half, half));
  const int added = interleaved ? 1 : 0;
  const Expr pairs = concat({with_trailing_axes(cosines * a - sines * b, added),
                             with_trailing_axes(sines * a + cosines * b, added)},
                            3 + added);
  Expr y = cast(reshape(pairs, joined(x.shape(0, 3), {width})), x.dtype());
  if (width != x.size(3)) y = concat({y, slice_axis(x, 3, width, x.size(3) - width)}, 3);
  return op.input(0).rank() == 3 ? join_heads(y) : y;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
});

}  // namespace

Family attention_operators() { return kOperators; }

}  // namespace plait::onnx
