// The parts of a transformer that ONNX has operators for. Tensors are [batch, head, position,
// size].
#include <array>

#include "graph/onnx/ops/heads.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

/// An input of 3 axes has its heads side by side in the last, and `count` names their number.
Expr in_heads(Operation& op, Expr x, std::string_view count) {
  op.ignore(count);
  return x.rank() == 4 ? x : split_heads(x, head_count(op, count));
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
  const double scale =
      score_scale(q, op.has("scale") ? std::optional(op.real("scale")) : std::nullopt);
  const std::optional<Expr> bias = score_bias(op, q, k.size(2));
  const double cap = op.real("softcap", 0);
  const std::int64_t stage = op.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) refuse("qk_matmul_output_mode ", stage);
  // Releases of onnx up to 1.21 add the mask before the cap, and later ones after it.
  if (op.wants(3) && (stage == 1 || stage == 2) && op.opset() < 25 && (bias || cap > 0) &&
      (stage == 1 || cap > 0)) {
    refuse("before opset 25, qk_matmul_output_mode ", stage, " has had two meanings, and so");
  }
  if (!(cap > 0) && !op.wants(3)) {
    return unless_all_masked(op, grouped_attention(q, k, v, bias, scale), bias);
  }
  const Expr scores = make(Op::matmul, {q, swap_last_axes(repeat_heads(k, q.size(1)))}) * scale;
  const Expr capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Expr biased = bias ? capped + *bias : capped;
  const Expr weights = unless_all_masked(op, make(Op::softmax, {biased}, {{"axis", 3}}), bias);
  op.set_output(3, cast(std::array{scores, capped, biased, weights}[stage], op.input(0).dtype()));
  return make(Op::matmul, {weights, repeat_heads(v, q.size(1))});
}

Expr attention(Operation& op) {
  const Expr q = in_heads(op, op.input(0), "q_num_heads");
  Expr k = in_heads(op, op.input(1), "kv_num_heads");
  Expr v = in_heads(op, op.input(2), "kv_num_heads");
  if (op.has_input(4) || op.has_input(5)) {
    k = concat({op.input(4), k}, 2);
    v = concat({op.input(5), v}, 2);
  }
  op.set_output(1, k);
  op.set_output(2, v);
  const Expr wide = widened(q);
  const Expr y = cast(attend(op, wide, cast(k, wide.dtype()), cast(v, wide.dtype())), q.dtype());
  return op.input(0).rank() == 3 ? join_heads(y) : y;
}

Expr rotary_embedding(Operation& op) {
  const Expr x = in_heads(op, op.input(0), "num_heads");
  const std::int64_t given = op.integer("rotary_embedding_dim", 0);
  const Dim width = given == 0 ? x.size(3) : given;
  const Dim half = ir::floor_div(width, 2);
  op.require(need::that(width, ir::Relation::equal, half * 2, "the size that it rotates is ", width,
                        ", and must be even"));
  const auto angles = [&](std::size_t index) {
    const Expr cache = op.has_input(3) ? gather(op.input(index), op.input(3), 0) : op.input(index);
    return reshape(cache, {cache.size(0), cache.size(1), half});
  };
  const Expr y = rotated(x, angles(1), angles(2), op.flag("interleaved"), given == 0);
  return op.input(0).rank() == 3 ? join_heads(y) : y;
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
});

}  // namespace

Family attention_operators() { return kOperators; }

}  // namespace plait::onnx
