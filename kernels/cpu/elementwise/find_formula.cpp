// Follows a chain's steps with formulas in place of numbers.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/elementwise/chain.h"

namespace plait::cpu {
namespace {

using Core = Formula::Core;

/// What is known of one of the chain's values.
struct Term {
  enum class Kind : std::uint8_t {
    unknown,
    constant,
    formula,
    sigmoid,        ///< sigmoid(x × number)
    negative_part,  ///< min(x, 0) × number
  };

  bool is(Kind other) const { return kind == other; }
  bool is_line() const { return is(Kind::formula) && formula.core == Core::identity; }
  bool is_clamp_to(Bounds bounds) const {
    return is(Kind::formula) && formula.is_clamp() && formula.bounds == bounds;
  }

  Kind kind = Kind::unknown;
  float number = 0;
  Formula formula;
};
using Kind = Term::Kind;

Term term_of(const Formula& formula) { return {.kind = Kind::formula, .formula = formula}; }

/// Whether merging the factor with another moves no overflow that matters.
bool is_moderate(double factor) {
  return std::abs(factor) >= 0x1p-24 && std::abs(factor) <= 0x1p24;
}

Term scaled(const Term& term, double factor) {
  if (!term.is(Kind::formula) || !is_moderate(factor)) return {};
  if (term.is_clamp_to({.highest = 0})) return {Kind::negative_part, static_cast<float>(factor)};
  Formula formula = term.formula;
  auto& [lowest, highest] = formula.bounds;
  // The scaled shift is rounded, which must be small beside the result's range.
  const double range = double{highest} - lowest;
  const bool is_gate = factor > 0 && is_moderate(range) && std::abs(formula.shift) <= range;
  if (!is_gate && (formula.bounds != Bounds() || formula.shift != 0)) return {};
  for (float* part : {&formula.scale, &formula.shift, &lowest, &highest}) {
    if (is_gate || part == &formula.scale) *part = static_cast<float>(*part * factor);
  }
  return is_moderate(formula.scale) ? term_of(formula) : Term();
}

/// Two sums stay apart, since models add and subtract a large number to round.
Term shifted(Term term, float shift) {
  if (!term.is(Kind::formula) || term.formula.shift != 0 || term.formula.bounds != Bounds())
    return {};
  term.formula.shift = shift;
  return term;
}

Term bounded(Term term, Bounds bounds) {
  auto& [lowest, highest] = term.formula.bounds;
  if (!term.is(Kind::formula) || !(bounds.lowest <= highest && lowest <= bounds.highest)) return {};
  lowest = std::max(lowest, bounds.lowest);
  highest = std::min(highest, bounds.highest);
  return term;
}

Term sum(const Term& a, const Term& b) {
  if (b.is(Kind::constant)) return shifted(a, b.number);
  if (!a.is_clamp_to({.lowest = 0}) || !b.is(Kind::negative_part)) return {};
  return term_of({.core = Core::leaky, .slope = b.number});
}

Term product(const Term& a, const Term& b) {
  if (b.is(Kind::constant)) return scaled(a, b.number);
  if (!a.is_clamp_to({})) return {};
  if (b.is(Kind::sigmoid)) return term_of({.core = Core::silu, .slope = b.number});
  if (!b.is_line()) return {};
  return term_of({Core::hard_gate, b.formula.scale, b.formula.shift, b.formula.bounds});
}

Term apply(ChainOp op, const Term& a, const Term& b) {
  const bool by_constant = b.is(Kind::constant);
  switch (op) {
    case ChainOp::add: return sum(a, b);
    case ChainOp::mul: return product(a, b);
    case ChainOp::max: return by_constant ? bounded(a, {.lowest = b.number}) : Term();
    case ChainOp::min: return by_constant ? bounded(a, {.highest = b.number}) : Term();
    case ChainOp::relu: return bounded(a, {.lowest = 0});
    // A reciprocal is rounded, so a plain quotient of whole numbers stays a division.
    case ChainOp::div:
      return by_constant && a.formula.core == Core::hard_gate ? scaled(a, 1.0 / b.number) : Term();
    case ChainOp::sigmoid:
      return a.is_line() && a.formula.shift == 0 && a.formula.bounds == Bounds()
                 ? Term{Kind::sigmoid, a.formula.scale}
                 : Term();
    default: return {};
  }
}

}  // namespace

std::optional<Formula> find_formula(std::span<const float> constants,
                                    std::span<const ChainStep> steps) {
  std::vector terms{term_of({})};
  for (const float constant : constants) terms.push_back({Kind::constant, constant});
  for (const ChainStep& step : steps) {
    Term term = apply(step.op, terms[step.first], terms[step.second]);
    if (term.is(Kind::unknown) && step.op != ChainOp::div)
      term = apply(step.op, terms[step.second], terms[step.first]);
    terms.push_back(term);
  }
  return terms.back().is(Kind::formula) ? std::optional(terms.back().formula) : std::nullopt;
}

}  // namespace plait::cpu
