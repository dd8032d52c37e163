#include "graph/onnx/builder/sizes.h"

#include <cmath>

#include "graph/shape/fold.h"

namespace plait::onnx {
namespace {

using Fractions = std::vector<Fraction>;

/// Constants with finer steps than this are taken to be rounded, and are not followed.
constexpr std::int64_t kFinestStep = 1024;
constexpr int kLongestChain = 8;

std::optional<Fraction> exactly(double value) {
  if (!(std::abs(value) < 0x1p31)) return std::nullopt;
  for (std::int64_t denominator = 1; denominator <= kFinestStep; denominator *= 2) {
    const double scaled = value * static_cast<double>(denominator);
    if (scaled == std::floor(scaled))
      return Fraction{static_cast<std::int64_t>(scaled), denominator};
  }
  return std::nullopt;
}

std::optional<Fraction> compute(Op op, const Fraction& a, const Fraction& b) {
  const std::int64_t common = a.denominator * b.denominator;
  // After a division that f32 rounds, further arithmetic could land on either side of an integer.
  const bool rounded = kFinestStep % a.denominator != 0 || kFinestStep % b.denominator != 0;
  switch (op) {
    case Op::cast:
    case Op::reshape: return a;
    case Op::floor: return Fraction{ir::floor_div(a.numerator, a.denominator)};
    case Op::ceil: return Fraction{ir::ceil_div(a.numerator, a.denominator)};
    default: break;
  }
  if (rounded) return std::nullopt;
  const Dim left = a.numerator * b.denominator;
  const Dim right = b.numerator * a.denominator;
  switch (op) {
    case Op::add: return Fraction{left + right, common};
    case Op::sub: return Fraction{left - right, common};
    case Op::mul: return Fraction{a.numerator * b.numerator, common};
    case Op::div:
      if (!right.is_constant() || right.constant() <= 0 || right.constant() > (1 << 24)) break;
      return Fraction{left, right.constant()};
    default: break;
  }
  return std::nullopt;
}

std::optional<Fractions> leaf(Expr x) {
  Fractions fractions;
  if (const auto sizes = x.builder().contents(x.id())) {
    for (const Dim& size : *sizes) fractions.push_back({size});
    return fractions;
  }
  const auto reals = constant_reals(x);
  if (!reals) return std::nullopt;
  for (const double real : *reals) {
    const auto fraction = exactly(real);
    if (!fraction) return std::nullopt;
    fractions.push_back(*fraction);
  }
  return fractions;
}

std::optional<Fractions> trace(Expr x, int steps_left) {
  if (auto fractions = leaf(x)) return fractions;
  const ir::Node* node = x.builder().graph().producer(x.id());
  const bool exact_for_sizes = x.dtype() == DType::f32 || x.dtype() == DType::f64;
  if (node == nullptr || node->inputs.empty() || node->inputs.size() > 2 || !exact_for_sizes ||
      x.rank() > 1 || steps_left == 0) {
    return std::nullopt;
  }
  const auto a = trace({x.builder(), node->inputs.front()}, steps_left - 1);
  if (!a) return std::nullopt;
  const auto b =
      node->inputs.size() == 1 ? a : trace({x.builder(), node->inputs[1]}, steps_left - 1);
  if (!b || a->empty() || b->empty()) return std::nullopt;
  Fractions result;
  for (std::size_t i = 0; i < std::max(a->size(), b->size()); ++i) {
    const auto element = compute(node->op, (*a)[i % a->size()], (*b)[i % b->size()]);
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

}  // namespace

std::optional<std::vector<double>> constant_reals(Expr x) {
  const ir::Graph& graph = x.builder().graph();
  if (!graph.is_constant(x.id())) return std::nullopt;
  const std::int64_t count = base::element_count(graph.extents(x.id()));
  if (count > ir::kSmallTensor) return std::nullopt;
  std::vector<double> reals;
  for (std::int64_t i = 0; i < count; ++i) {
    reals.push_back(ir::load_real(x.dtype(), graph.values[x.id()].data.get(), i));
  }
  return reals;
}

Dim Fraction::truncated() const {
  if (denominator == 1) return numerator;
  return ir::floor_div(ir::max(numerator, 0), denominator) -
         ir::floor_div(ir::max(numerator * -1, 0), denominator);
}

std::optional<std::vector<Fraction>> fractions_of(Expr x) { return trace(x, kLongestChain); }

}  // namespace plait::onnx
