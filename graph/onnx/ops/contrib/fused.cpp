// What ONNX Runtime's optimisers make of several of ONNX's operators, taken apart again.
#include <array>

#include "graph/onnx/ops/formulas.h"
#include "graph/onnx/ops/matmul_conv.h"
#include "graph/onnx/ops/table.h"

namespace plait::onnx {
namespace {

Expr plus_input(Operation& op, Expr x, std::size_t index) {
  return op.has_input(index) ? x + cast(op.input(index), x.dtype()) : x;
}

Expr gelu(Operation& op) { return make(Op::gelu, {plus_input(op, op.input(0), 1)}); }

Expr fast_gelu(Operation& op) {
  return make(Op::gelu, {plus_input(op, op.input(0), 1)}, {{"tanh", 1}});
}

Expr quick_gelu(Operation& op, Expr x) {
  return x * make(Op::sigmoid, {x * op.real("alpha", 1.702)});
}

Expr bias_split_gelu(Operation& op, Expr input) {
  const Expr x = plus_input(op, input, 1);
  const Dim half = ir::floor_div(x.size(-1), 2);
  op.require(need::that(x.size(-1), ir::Relation::equal, half * 2, "the size of its last axis is ",
                        x.size(-1), ", and must be even"));
  return slice_axis(x, -1, 0, half) * make(Op::gelu, {slice_axis(x, -1, half, half)});
}

ir::Attrs over_last_axis(Operation& op, Expr x) {
  return {{"axis", x.rank() - 1}, {"epsilon", op.real("epsilon", 1e-12)}};
}

/// The scale is input `first`, and the shift the next.
Expr layer_norm(Operation& op, Expr x, std::size_t first) {
  const Expr scale = cast(op.input(first), x.dtype());
  const Expr shift = op.has_input(first + 1) ? cast(op.input(first + 1), x.dtype())
                                             : broadcast(x.scalar(0), scale.shape());
  return make(Op::layer_norm, {x, scale, shift}, over_last_axis(op, x));
}

/// It also sets the optional outputs.
Expr skip_sum(Operation& op, Expr x, std::size_t bias, bool centres) {
  const Expr sum = plus_input(op, x, bias) + widened(op.input(1));
  op.set_output(3, cast(sum, op.input(0).dtype()));
  if (!op.wants(1) && !op.wants(2)) return sum;
  const auto mean = [](Expr y) { return reduce(Op::reduce_mean, y, {y.rank() - 1}); };
  const Expr centre = centres ? mean(sum) : broadcast(sum.scalar(0), mean(sum).shape());
  const Expr variance = mean((sum - centre) * (sum - centre));
  op.set_output(1, cast(centre, DType::f32));
  op.set_output(2, cast(1 / sqrt(variance + op.real("epsilon", 1e-12)), DType::f32));
  return sum;
}

Expr skip_layer_norm(Operation& op, Expr x) { return layer_norm(op, skip_sum(op, x, 4, true), 2); }

Expr skip_rms_norm(Operation& op, Expr x) {
  return make(Op::rms_norm, {skip_sum(op, x, 3, false), cast(op.input(2), x.dtype())},
              over_last_axis(op, x));
}

Expr embed_layer_norm(Operation& op) {
  op.ignore("mask_index_type");
  const Expr ids = op.input(0);
  const auto embedded = [&](std::size_t table, Expr at) {
    return widened(gather(op.input(table), at, 0));
  };
  Expr sum =
      embedded(2, ids) + (op.has_input(8) ? embedded(3, op.input(8))
                                          : widened(slice_axis(op.input(3), 0, 0, ids.size(1))));
  if (op.has_input(1) || op.has_input(4)) sum = sum + embedded(4, op.input(1));
  const Expr mask = op.has_input(7) ? op.input(7) : broadcast(ids.scalar(0), ids.shape());
  const Expr present = cast(equal(mask, mask.scalar(1)), DType::i32);
  op.set_output(1, without_axes(reduce(Op::reduce_sum, present, {1}), {1}));
  op.set_output(2, cast(sum, op.input(2).dtype()));
  return cast(layer_norm(op, sum, 5), op.input(2).dtype());
}

Expr group_norm(Operation& op, Expr input) {
  const bool channels_last = op.flag("channels_last", true);
  const int channels = checked_axis(channels_last ? -1 : 1, input.rank());
  const Expr x = move_axis(input, channels, checked_axis(1, input.rank()));
  const std::int64_t groups = op.integer("groups");
  if (groups < 1) reject("'groups' must be positive");
  const Shape grouped =
      joined({x.size(0), groups, ir::floor_div(x.size(1), groups)}, x.shape_from(2));
  const Expr normal = make(Op::layer_norm, {reshape(x, grouped)},
                           {{"axis", 2}, {"epsilon", op.real("epsilon", 1e-5)}});
  const auto per_channel = [&](std::size_t index) {
    return with_trailing_axes(reshape(cast(op.input(index), x.dtype()), {x.size(1)}), x.rank() - 2);
  };
  const Expr y = reshape(normal, x.shape()) * per_channel(1) + per_channel(2);
  return move_axis(op.flag("activation") ? y * make(Op::sigmoid, {y}) : y, 1, channels);
}

Expr fused_matmul(Operation& op) {
  const auto operand = [&](std::size_t index, std::string_view name) {
    Expr x = op.input(index);
    if (op.flag(base::str("transBatch", name))) x = move_axis(x, 0, checked_axis(-2, x.rank()));
    return op.flag(base::str("trans", name)) && x.rank() > 1 ? swap_last_axes(x) : x;
  };
  const Expr a = operand(0, "A");
  return numpy_matmul(a, operand(1, "B")) * op.real("alpha", 1);
}

/// The operator that the attribute 'activation' names, with its settings in their order.
Expr activated(Operation& op, Expr x, const std::vector<double>& settings) {
  const std::string_view name =
      op.choice("activation", {"", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "Clip"});
  const auto setting = [&](std::size_t index) {
    if (index >= settings.size()) reject("its activation ", name, " lacks a parameter");
    return settings[index];
  };
  if (name == "Relu") return make(Op::relu, {x});
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return make(Op::sigmoid, {x});
  if (name == "LeakyRelu") return max(x, x.scalar(0)) + min(x, x.scalar(0)) * setting(0);
  if (name == "Clip") return min(max(x, x.scalar(setting(0))), x.scalar(setting(1)));
  if (name == "HardSigmoid") return min(max(x * setting(0) + setting(1), x.scalar(0)), x.scalar(1));
  return x;
}

Expr as_standard(Operation& op, std::string_view name) {
  return std::get<Expr (*)(Operation&)>(*find_lowering(name))(op);
}

Expr fused_gemm(Operation& op) {
  op.ignore("activation_gamma");
  std::vector<double> settings;
  for (const auto* name : {"activation_alpha", "activation_beta"}) {
    if (!op.has(name)) break;
    settings.push_back(op.real(name));
  }
  return activated(op, as_standard(op, "Gemm"), settings);
}

Expr fused_conv(Operation& op) {
  return activated(
      op, plus_input(op, as_standard(op, "Conv"), 3),
      op.has("activation_params") ? op.reals("activation_params") : std::vector<double>());
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.BiasGelu", gelu},
    {"com.microsoft.BiasSplitGelu", in_wide_type<bias_split_gelu>},
    {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
    {"com.microsoft.FastGelu", fast_gelu},
    {"com.microsoft.FusedConv", fused_conv},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.Gelu", gelu},
    {"com.microsoft.GroupNorm", in_wide_type<group_norm>},
    {"com.microsoft.QuickGelu", in_wide_type<quick_gelu>},
    {"com.microsoft.SkipLayerNormalization", in_wide_type<skip_layer_norm>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", in_wide_type<skip_rms_norm>},
});

}  // namespace

Family microsoft_fused_operators() { return kOperators; }

}  // namespace plait::onnx
