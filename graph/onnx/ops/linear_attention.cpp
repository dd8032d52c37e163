// LinearAttention: a loop over the tokens, which updates one matrix for each head.
#include <array>

#include "graph/onnx/builder/regions.h"
#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/heads.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

/// Each is [batch, head of the state, token, size].
struct Tokens {
  /// With all the query heads that read one state side by side.
  Expr q;
  Expr k;
  Expr v;
  std::optional<Expr> decay;
  std::optional<Expr> rate;
};

Tokens tokens_of(Operation& op) {
  const auto input = [&](std::size_t i) { return cast(op.input(i), DType::f32); };
  const std::int64_t key_heads = head_count(op, "kv_num_heads");
  const std::int64_t heads =
      op.integer("v_num_heads", 0) == 0 ? key_heads : head_count(op, "v_num_heads");
  const auto in_heads = [&](Expr x) { return repeat_heads(split_heads(x, key_heads), heads); };
  Tokens tokens{in_heads(input(0)), in_heads(input(1)), split_heads(input(2), heads)};
  op.require_axis("its queries", input(0), 2, tokens.k.size(3) * head_count(op, "q_num_heads"));
  const std::string_view rule =
      op.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (rule.starts_with("gated")) tokens.decay = exp(split_heads(input(4), heads));
  if (rule.ends_with("delta")) tokens.rate = split_heads(input(5), input(5).size(2));
  return tokens;
}

Expr linear_attention(Operation& op) {
  op.ignore("chunk_size");
  const Tokens tokens = tokens_of(op);
  const Dim length = tokens.k.size(2);
  const Dim width = tokens.k.size(3);
  const Dim group = ir::floor_div(tokens.q.size(3), width);
  const Shape front = tokens.v.shape(0, 2);
  const Shape shape = joined(front, {width, tokens.v.size(3)});
  const Expr first =
      op.has_input(3) ? cast(op.input(3), DType::f32) : broadcast(tokens.v.scalar(0), shape);
  require_shape(op, first, shape, "its past state");

  const auto step = [&](Body& body, const Dim& t, const std::vector<OnnxValue>& carried) {
    const Expr token = with_trailing_axes(size_value(body.builder(), t), 1);
    const auto now = [&](Expr x) { return gather(body.local(x), token, 2); };
    Expr state = std::get<Expr>(carried[0]);
    if (tokens.decay) state = state * swap_last_axes(now(*tokens.decay));
    Expr update = now(tokens.v);
    if (tokens.rate)
      update = (update - make(Op::matmul, {now(tokens.k), state})) * now(*tokens.rate);
    state = reshape(state + swap_last_axes(now(tokens.k)) * update, shape);
    const Expr y = make(Op::matmul, {reshape(now(tokens.q), joined(front, {group, width})), state});
    LoopState next{truth(body, true), {state}, {reshape(y, joined(front, {group, shape[3]}))}};
    if (op.wants(2)) next.stacked.push_back(state);
    return next;
  };
  const LoopState last = repeat(op.body(), size_value(op.builder(), length),
                                {truth(op.body(), true), {reshape(first, shape)}}, step);

  const DType state_type = op.input(op.has_input(3) ? 3 : 0).dtype();
  op.set_output(1, cast(std::get<Expr>(last.carried[0]), state_type));
  if (op.wants(2)) {
    const Expr states = reshape(last.stacked.at(1), joined({length}, shape));
    op.set_output(2, cast(transpose(states, {1, 0, 2, 3, 4}), state_type));
  }
  const Expr y = reshape(last.stacked.at(0), {length, front[0], front[1] * group * shape[3]});
  const double scale = op.real("scale", 0);
  const Expr scaled =
      scale != 0 ? y * scale : y / sqrt(size_value(op.builder(), width, DType::f32));
  return cast(transpose(scaled, {1, 0, 2}), op.input(0).dtype());
}

constexpr auto kOperators = std::to_array<Operator>({{"LinearAttention", linear_attention}});

}  // namespace

Family linear_attention_operators() { return kOperators; }

}  // namespace plait::onnx
