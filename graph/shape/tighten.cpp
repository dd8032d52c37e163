#include "graph/shape/tighten.h"

#include "base/fault.h"

namespace plait::ir {
namespace {

/// Parts are shared, so a walk that had no limit could take for ever.
constexpr int kMostFactors = 100;

Dim dim_of(const Factor& factor) { return Dim::from_terms(0, {{1, {factor}}}); }

/// Whether the bounds of its factors, or that of the whole, show that `dim` is not negative.
bool is_size(const Builder& builder, const Dim& dim) {
  if (builder.lower_bound(dim) >= 0) return true;
  std::int64_t sum = dim.constant();
  for (const Term& term : dim.terms()) {
    std::int64_t least = term.coefficient;
    for (const Factor& factor : term.factors) {
      const Dim part = dim_of(factor);
      const std::int64_t lower = builder.lower_bound(part);
      if (lower < 0) return false;
      least = apply(DimKind::mul, least, term.coefficient > 0 ? lower : part.upper());
    }
    sum = apply(DimKind::add, sum, least);
  }
  return sum >= 0;
}

class Tightener {
 public:
  explicit Tightener(const Builder& builder) : builder_(builder) {}

  Dim operator()(const Dim& dim) {
    if (factors_left_ <= 0) return dim;
    Dim sum = dim.constant();
    for (const Term& term : dim.terms()) {
      Dim product = term.coefficient;
      for (const Factor& factor : term.factors) product = product * (*this)(factor);
      sum = sum + product;
    }
    return cancel(sum);
  }

 private:
  Dim operator()(const Factor& factor) {
    if (factor.kind == DimKind::symbol || --factors_left_ < 0) return dim_of(factor);
    const Dim a = (*this)(factor.lhs);
    const Dim b = (*this)(factor.rhs);
    if (factor.kind == DimKind::min || factor.kind == DimKind::max) {
      if (surely_at_most(builder_, a, b)) return factor.kind == DimKind::min ? a : b;
      if (surely_at_most(builder_, b, a)) return factor.kind == DimKind::min ? b : a;
    }
    return apply(factor.kind, a, b);
  }

  /// An end less a clamped start: n - max(n - 1, 0) is min(1, n).
  static Dim cancel(const Dim& dim) {
    for (const Term& term : dim.terms()) {
      const Factor& clamp = term.factors[0];
      const bool is_clamp = clamp.kind == DimKind::min || clamp.kind == DimKind::max;
      if (term.coefficient != -1 || term.factors.size() != 1 || !is_clamp) continue;
      const Dim rest = dim + dim_of(clamp);
      const Dim a = rest - clamp.lhs;
      const Dim b = rest - clamp.rhs;
      if (rest.is_constant() || (!a.is_constant() && !b.is_constant())) continue;
      return clamp.kind == DimKind::max ? min(a, b) : max(a, b);
    }
    return dim;
  }

  const Builder& builder_;
  int factors_left_ = kMostFactors;
};

}  // namespace

bool surely_at_most(const Builder& builder, const Dim& a, const Dim& b) {
  try {
    return always_at_most(a, b) || is_size(builder, b - a);
  } catch (const Fault&) {
    // A bound overflows, and so proves nothing.
    return false;
  }
}

Dim tighten(const Builder& builder, const Dim& dim) {
  if (dim.is_constant() || dim.as_symbol()) return dim;
  try {
    return Tightener(builder)(dim);
  } catch (const Fault&) {
    // The other form overflows, or is too long.
    return dim;
  }
}

}  // namespace plait::ir
