#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/passes/attention.h"
#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace plait::ir {
namespace {

using Found = std::optional<ValueId>;

/// Exporters round their constants, 0.7978845608 to 0.797885 for one.
bool is_near(std::optional<double> number, double wanted) {
  return number && std::abs(*number - wanted) <= 2e-6 * std::abs(wanted);
}

/// `x`, and the number, where `id` is `x` plus one number.
std::optional<std::pair<ValueId, double>> unshift(const Graph& graph, ValueId id) {
  const Node* sum = graph.producer(id, Op::add);
  const auto operands = sum != nullptr ? split_constant(graph, *sum) : std::nullopt;
  const auto number = operands ? scalar_value(graph, operands->second) : std::nullopt;
  if (!number) return std::nullopt;
  return std::pair(operands->first, *number);
}

/// The number `c` for which `id` is `c` times `x` to the given power.
std::optional<double> coefficient(const Graph& graph, ValueId id, ValueId x, int power) {
  if (id == x) return power == 1 ? std::optional(1.0) : std::nullopt;
  const Scaled own = unscale(graph, x);
  const auto [base, scale] = unscale(graph, id);
  if (power == 1) return base == own.base ? std::optional(scale / own.scale) : std::nullopt;
  const Node* product = graph.producer(base, Op::mul);
  for (int i = 0; product != nullptr && i < 2; ++i) {
    const auto one = coefficient(graph, product->inputs[i], x, 1);
    const auto rest = one ? coefficient(graph, product->inputs[1 - i], x, power - 1) : std::nullopt;
    if (rest) return scale * *one * *rest;
  }
  return std::nullopt;
}

/// `x`, where `curve` is erf(x / √2), or the tanh that approximates it.
Found gelu_argument(const Graph& graph, const Node& curve, ValueId factor) {
  const DType dtype = graph.type(factor).dtype;
  // In f64 a rounded constant shows in the result.
  if (dtype == DType::f64) return std::nullopt;
  // A 16-bit type rounds the constants far more than an exporter does.
  const auto is_about = [&](std::optional<double> number, double wanted) {
    const double step = dtype == DType::f16 ? 0x1p-10 : 0x1p-7;
    return size_of(dtype) == 2 ? number && std::abs(*number - wanted) <= step * wanted
                               : is_near(number, wanted);
  };
  if (curve.op == Op::erf) {
    for (const ValueId x : {factor, unscale(graph, factor).base}) {
      if (is_about(coefficient(graph, curve.inputs[0], x, 1), 1 / std::numbers::sqrt2)) return x;
    }
  } else if (curve.op == Op::tanh) {
    const auto [inner, scale] = unscale(graph, curve.inputs[0]);
    const Node* sum = graph.producer(inner, Op::add);
    if (sum == nullptr || !is_about(scale, std::sqrt(2 / std::numbers::pi))) return std::nullopt;
    for (int i = 0; i < 2; ++i) {
      const ValueId x = sum->inputs[i];
      if (is_about(coefficient(graph, sum->inputs[1 - i], x, 3), 0.044715)) return x;
    }
  }
  return std::nullopt;
}

/// 0.5 * x * (1 + curve), however the product is bracketed.
Found gelu(Rewriter& b, const Node& node) {
  const Graph& graph = b.graph();
  const Node* product = &node;
  double scale = 1;
  if (const auto operands = split_constant(graph, node)) {
    product = graph.producer(operands->first, Op::mul);
    scale = scalar_value(graph, operands->second).value_or(0);
  }
  for (int i = 0; product != nullptr && i < 2; ++i) {
    const Scaled gate = unscale(graph, product->inputs[i]);
    const auto shifted = unshift(graph, gate.base);
    const Node* curve = shifted && shifted->second == 1 ? graph.producer(shifted->first) : nullptr;
    const ValueId factor = product->inputs[1 - i];
    const Found x = curve != nullptr ? gelu_argument(graph, *curve, factor) : std::nullopt;
    if (!x || graph.type(*x) != graph.type(node.output)) continue;
    if (is_near(coefficient(graph, factor, *x, 1).value_or(0) * gate.scale * scale, 0.5)) {
      return b.add(Op::gelu, {*x}, {{"tanh", curve->op == Op::tanh}});
    }
  }
  return std::nullopt;
}

/// x / sqrt(mean(x²) + epsilon) over the last axes, or that of x less its mean.
Found normalisation(Rewriter& b, ValueId dividend, ValueId divisor, const Type& type) {
  const Graph& graph = b.graph();
  const Node* root = graph.producer(divisor, Op::sqrt);
  if (root == nullptr) return std::nullopt;
  const auto [spread, epsilon] =
      unshift(graph, root->inputs[0]).value_or(std::pair(root->inputs[0], 0.0));
  const Node* power = graph.producer(spread, Op::reduce_mean);
  if (power == nullptr) return std::nullopt;
  const Node* square = graph.producer(power->inputs[0], Op::mul);
  const std::vector<std::int64_t> axes = power->attrs.integers("axes");
  if (square == nullptr || square->inputs != std::vector{dividend, dividend} || !(epsilon >= 0) ||
      axes.empty() || axes[0] + std::ssize(axes) != b.rank(dividend) ||
      graph.type(dividend) != type) {
    return std::nullopt;
  }
  const Attrs attrs{{"axis", axes[0]}, {"epsilon", epsilon}};
  if (const Node* difference = graph.producer(dividend, Op::sub)) {
    const ValueId x = difference->inputs[0];
    const Node* mean = graph.producer(difference->inputs[1], Op::reduce_mean);
    if (mean != nullptr && mean->inputs[0] == x && mean->attrs == power->attrs) {
      return b.add(Op::layer_norm, {x}, attrs);
    }
  }
  return b.add(Op::rms_norm, {dividend}, attrs);
}

/// The same, as a product with the reciprocal of the root.
Found normalisation_by_reciprocal(Rewriter& b, const Node& node) {
  for (int i = 0; i < 2; ++i) {
    const Node* reciprocal = b.graph().producer(node.inputs[i], Op::div);
    if (reciprocal == nullptr || scalar_value(b.graph(), reciprocal->inputs[0]) != 1) continue;
    const Found found =
        normalisation(b, node.inputs[1 - i], reciprocal->inputs[1], b.type(node.output));
    if (found) return found;
  }
  return std::nullopt;
}

/// A normalisation times a constant, or plus one, that has its normalised axes.
Found affine(Rewriter& b, const Node& node) {
  const auto operands = split_constant(b.graph(), node);
  const Node* found = operands ? b.graph().producer(operands->first) : nullptr;
  if (found == nullptr || !b.has_one_use(operands->first)) return std::nullopt;
  const bool shifts = found->op == Op::layer_norm;
  if (!shifts && (found->op != Op::rms_norm || node.op != Op::mul)) return std::nullopt;
  Node norm = *found;
  const Type type = b.type(operands->first);
  const Shape row(type.shape.begin() + norm.attrs.integer("axis"), type.shape.end());
  const Shape given = b.shape(operands->second);
  if (type != b.type(node.output) || given.size() < row.size() || product(given) != product(row) ||
      !std::equal(row.rbegin(), row.rend(), given.rbegin())) {
    return std::nullopt;
  }
  if (node.op == Op::mul && norm.inputs.size() > 1 && !merges_safely(b.graph(), operands->second))
    return std::nullopt;
  b.set_name(norm.name);
  const bool was_affine = norm.inputs.size() > 1;
  if (!was_affine) {
    norm.inputs.push_back(b.broadcast(b.scalar(type.dtype, 1), row));
    if (shifts) norm.inputs.push_back(b.broadcast(b.scalar(type.dtype, 0), row));
  }
  const ValueId constant = b.reshape(operands->second, row);
  if (node.op == Op::mul) norm.inputs[1] = b.add(Op::mul, {norm.inputs[1], constant});
  if (shifts && (was_affine || node.op == Op::add))
    norm.inputs[2] = b.add(node.op, {norm.inputs[2], constant});
  return b.add(norm.op, norm.inputs, norm.attrs);
}

Found recognise(Rewriter& b, const Node& node) {
  if (!is_float(b.dtype(node.output))) return std::nullopt;
  switch (node.op) {
    case Op::mul:
      if (const Found found = gelu(b, node)) return found;
      if (const Found found = normalisation_by_reciprocal(b, node)) return found;
      [[fallthrough]];
    case Op::add: return affine(b, node);
    case Op::div: return normalisation(b, node.inputs[0], node.inputs[1], b.type(node.output));
    case Op::matmul: return recognise_attention(b, node);
    default: return std::nullopt;
  }
}

}  // namespace

void recognise_composites(Graph& graph) { rewrite(graph, recognise); }

}  // namespace plait::ir
