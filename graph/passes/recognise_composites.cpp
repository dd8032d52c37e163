#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/passes/match.h"
#include "graph/passes/passes.h"

namespace plait::ir {
namespace {

using Found = std::optional<ValueId>;

/// Exporters round their constants, 0.7978845608 to 0.797885 for one.
bool is_near(std::optional<double> number, double wanted) {
  return number && std::abs(*number - wanted) <= 2e-6 * std::abs(wanted);
}

struct Scaled {
  ValueId base;
  double scale = 1;
};

/// Takes multiplications and divisions by one number off a value.
Scaled unscale(const Graph& graph, ValueId id) {
  constexpr int kMostSteps = 4;
  Scaled result{id};
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* node = graph.producer(result.base);
    if (node == nullptr || (node->op != Op::mul && node->op != Op::div)) break;
    const auto operands = split_constant(graph, *node);
    if (!operands || (node->op == Op::div && operands->second != node->inputs[1])) break;
    const auto number = scalar_value(graph, operands->second);
    if (!number || !std::isnormal(*number) || graph.type(operands->first) != graph.type(id)) break;
    result = {operands->first,
              node->op == Op::mul ? result.scale * *number : result.scale / *number};
  }
  return result;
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

/// (x - mean) / sqrt(variance + epsilon), over the last axes.
Found normalisation(Rewriter& b, const Node& node) {
  const Graph& graph = b.graph();
  const ValueId centred = node.inputs[0];
  const Node* difference = graph.producer(centred, Op::sub);
  const Node* root = graph.producer(node.inputs[1], Op::sqrt);
  if (difference == nullptr || root == nullptr) return std::nullopt;
  const auto [spread, epsilon] =
      unshift(graph, root->inputs[0]).value_or(std::pair(root->inputs[0], 0.0));
  const ValueId x = difference->inputs[0];
  const Node* mean = graph.producer(difference->inputs[1], Op::reduce_mean);
  const Node* variance = graph.producer(spread, Op::reduce_mean);
  if (mean == nullptr || variance == nullptr || mean->inputs[0] != x ||
      mean->attrs != variance->attrs) {
    return std::nullopt;
  }
  const Node* square = graph.producer(variance->inputs[0], Op::mul);
  const std::vector<std::int64_t> axes = mean->attrs.integers("axes");
  if (square == nullptr || square->inputs != std::vector{centred, centred} || !(epsilon >= 0) ||
      axes.empty() || axes[0] + std::ssize(axes) != b.rank(x) ||
      graph.type(x) != graph.type(node.output)) {
    return std::nullopt;
  }
  return b.add(Op::layer_norm, {x}, {{"axis", axes[0]}, {"epsilon", epsilon}});
}

/// A normalisation times a constant, or plus one, that has its normalised axes.
Found affine(Rewriter& b, const Node& node) {
  const auto operands = split_constant(b.graph(), node);
  const Node* found = operands ? b.graph().producer(operands->first, Op::layer_norm) : nullptr;
  if (found == nullptr || !b.has_one_use(operands->first)) return std::nullopt;
  Node norm = *found;
  const Type type = b.type(operands->first);
  const Shape row(type.shape.begin() + norm.attrs.integer("axis"), type.shape.end());
  const Shape given = b.shape(operands->second);
  if (type != b.type(node.output) || given.size() < row.size() || product(given) != product(row) ||
      !std::equal(row.rbegin(), row.rend(), given.rbegin())) {
    return std::nullopt;
  }
  b.set_name(norm.name);
  if (norm.inputs.size() == 1) {
    for (const double neutral : {1, 0}) {
      norm.inputs.push_back(b.broadcast(b.scalar(type.dtype, neutral), row));
    }
  }
  const ValueId constant = b.reshape(operands->second, row);
  if (node.op == Op::mul) norm.inputs[1] = b.add(Op::mul, {norm.inputs[1], constant});
  norm.inputs[2] = b.add(node.op, {norm.inputs[2], constant});
  return b.add(Op::layer_norm, norm.inputs, norm.attrs);
}

bool same_batch(const Shape& a, const Shape& b) {
  return a.size() == b.size() && std::equal(a.begin(), a.end() - 2, b.begin());
}

/// softmax(q kᵀ + bias) v, with the scale on the scores, on q, on k, or spread over them.
Found attention(Rewriter& b, const Node& node) {
  const Graph& graph = b.graph();
  const Node* softmax = graph.producer(node.inputs[0], Op::softmax);
  const int rank = b.rank(node.inputs[0]);
  if (softmax == nullptr || !b.has_one_use(node.inputs[0]) ||
      softmax->attrs.integer("axis") != rank - 1) {
    return std::nullopt;
  }
  const ValueId logits = softmax->inputs[0];
  std::vector<std::pair<ValueId, Found>> readings{{logits, std::nullopt}};
  if (const Node* sum = graph.producer(logits, Op::add)) {
    readings = {{sum->inputs[0], sum->inputs[1]}, {sum->inputs[1], sum->inputs[0]}};
  }
  for (const auto& [unbiased, bias] : readings) {
    const Scaled scores = unscale(graph, unbiased);
    const Node* product = graph.producer(scores.base, Op::matmul);
    if (product == nullptr || graph.shape(scores.base) != graph.shape(logits)) continue;
    const Scaled q = unscale(graph, product->inputs[0]);
    const Scaled keys = unscale(graph, product->inputs[1]);
    const ValueId v = node.inputs[1];
    if (!same_batch(graph.shape(q.base), graph.shape(keys.base)) ||
        !same_batch(graph.shape(q.base), graph.shape(v))) {
      continue;
    }
    std::vector<std::int64_t> swap_last(rank);
    std::iota(swap_last.begin(), swap_last.end(), 0);
    std::swap(swap_last[rank - 1], swap_last[rank - 2]);
    std::vector<ValueId> inputs{q.base, b.transpose(keys.base, swap_last), v};
    if (bias) inputs.push_back(*bias);
    return b.add(Op::attention, inputs, {{"scale", scores.scale * q.scale * keys.scale}});
  }
  return std::nullopt;
}

Found recognise(Rewriter& b, const Node& node) {
  if (!is_float(b.dtype(node.output))) return std::nullopt;
  switch (node.op) {
    case Op::mul:
      if (const Found found = gelu(b, node)) return found;
      [[fallthrough]];
    case Op::add: return affine(b, node);
    case Op::div: return normalisation(b, node);
    case Op::matmul: return attention(b, node);
    default: return std::nullopt;
  }
}

}  // namespace

void recognise_composites(Graph& graph) { rewrite(graph, recognise); }

}  // namespace plait::ir
