// Division, minimum, maximum and broadcast of dimensions, each simplified where that is provable.
#include <algorithm>
#include <numeric>

#include "base/fault.h"
#include "graph/shape/dim.h"

namespace plait::ir {
namespace {

Dim opaque(DimKind kind, const Dim& lhs, const Dim& rhs) {
  return Dim::from_terms(0, {{1, {{kind, lhs, rhs}}}});
}

Dim commutative(DimKind kind, const Dim& a, const Dim& b) {
  return compare(a, b) < 0 ? opaque(kind, a, b) : opaque(kind, b, a);
}

/// The factor of a dimension that is `factor + constant`, if it is of this kind.
const Factor* shifted_factor(const Dim& dim, DimKind kind) {
  if (dim.terms().size() != 1) return nullptr;
  const Term& term = dim.terms()[0];
  const bool alone = term.coefficient == 1 && term.factors.size() == 1;
  return alone && term.factors[0].kind == kind ? term.factors.data() : nullptr;
}

const Factor* sole_factor(const Dim& dim, DimKind kind) {
  return dim.constant() == 0 ? shifted_factor(dim, kind) : nullptr;
}

std::optional<Term> divide_term(Term term, const Term& divisor) {
  const std::int64_t quotient = apply(DimKind::floor_div, term.coefficient, divisor.coefficient);
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient = quotient;
  for (const Factor& factor : divisor.factors) {
    const auto same = std::ranges::find_if(term.factors, [&](const Factor& other) {
      return other.kind == factor.kind && other.lhs == factor.lhs && other.rhs == factor.rhs;
    });
    if (same == term.factors.end()) return std::nullopt;
    term.factors.erase(same);
  }
  return term;
}

/// `a / b` where `b` is symbolic, if a polynomial is found that gives `a` when multiplied by `b`.
std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  const Term& leading = *std::ranges::max_element(
      b.terms(), {}, [](const Term& term) { return term.factors.size(); });
  std::vector<Term> terms;
  for (const Term& term : a.terms()) {
    if (auto part = divide_term(term, leading)) terms.push_back(std::move(*part));
  }
  Dim quotient = Dim::from_terms(0, std::move(terms));
  if (quotient * b == a) return quotient;
  return std::nullopt;
}

Dim divide_by_positive(const Dim& a, std::int64_t divisor) {
  // Whole multiples of the divisor leave the division.
  std::vector<Term> whole;
  std::vector<Term> rest;
  std::int64_t common = divisor;
  for (const Term& term : a.terms()) {
    const std::int64_t remainder = term.coefficient % divisor;
    if (remainder == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
      common = std::gcd(common, remainder);
    }
  }
  Dim outside = Dim::from_terms(apply(DimKind::floor_div, a.constant(), divisor), std::move(whole));
  if (rest.empty()) return outside;

  const std::int64_t remainder = a.constant() % divisor;
  for (Term& term : rest) term.coefficient /= common;
  const Dim inside =
      Dim::from_terms((remainder < 0 ? remainder + divisor : remainder) / common, std::move(rest));
  divisor /= common;

  // Strided layers nest divisions: (x/m + k)/n is (x + k*m)/(m*n).
  const Factor* inner = shifted_factor(inside, DimKind::floor_div);
  if (inner != nullptr && inner->rhs.is_constant() && inner->rhs.constant() > 0 &&
      std::max(inner->rhs.constant(), divisor) < (std::int64_t{1} << 30)) {
    return outside + floor_div(inner->lhs + inner->rhs * inside.constant(), inner->rhs * divisor);
  }
  return outside + opaque(DimKind::floor_div, inside, divisor);
}

/// Whether subtracting is safe: models write "to the end" as the limits of int64.
bool is_small(const Dim& dim) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 61;
  return dim.constant() > -kLimit && dim.constant() < kLimit;
}

bool at_most(const Dim& a, const Dim& b, int depth) {
  if (a.upper() <= b.lower()) return true;
  if (is_small(a) && is_small(b) && (b - a).lower() >= 0) return true;
  if (depth-- == 0) return false;
  if (const Factor* f = sole_factor(a, DimKind::min)) {
    if (at_most(f->lhs, b, depth) || at_most(f->rhs, b, depth)) return true;
  }
  if (const Factor* f = sole_factor(b, DimKind::max)) {
    if (at_most(a, f->lhs, depth) || at_most(a, f->rhs, depth)) return true;
  }
  if (const Factor* f = sole_factor(a, DimKind::max)) {
    return at_most(f->lhs, b, depth) && at_most(f->rhs, b, depth);
  }
  const Factor* f = sole_factor(b, DimKind::min);
  return f != nullptr && at_most(a, f->lhs, depth) && at_most(a, f->rhs, depth);
}

/// Whether broadcasting `whole` with `part` is sure to give `whole`.
bool absorbs(const Dim& whole, const Dim& part, int depth = 8) {
  if (part == 1 || part == whole || never_equal(whole, 1)) return true;
  // min(n, limit) is 1 where n is: a table of positions cut to the sequence's length.
  if (const Factor* f = sole_factor(part, DimKind::min)) {
    if ((f->lhs == whole && f->rhs.lower() > 0) || (f->rhs == whole && f->lhs.lower() > 0)) {
      return true;
    }
  }
  const Factor* f = sole_factor(whole, DimKind::broadcast);
  return f != nullptr && depth > 0 &&
         (absorbs(f->lhs, part, depth - 1) || absorbs(f->rhs, part, depth - 1));
}

}  // namespace

bool always_at_most(const Dim& a, const Dim& b) { return at_most(a, b, 4); }

bool never_equal(const Dim& a, const Dim& b) {
  if (a.upper() < b.lower() || b.upper() < a.lower()) return true;
  if (!is_small(a) || !is_small(b)) return false;
  const Dim difference = a - b;
  return difference.lower() > 0 || difference.upper() < 0;
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.is_constant()) {
    if (a.is_constant()) return apply(DimKind::floor_div, a.constant(), b.constant());
    if (b.constant() == 0) return 0;
    return b.constant() > 0 ? divide_by_positive(a, b.constant()) : floor_div(a * -1, b * -1);
  }
  return exact_quotient(a, b).value_or(opaque(DimKind::floor_div, a, b));
}

Dim min(const Dim& a, const Dim& b) {
  if (always_at_most(a, b)) return a;
  return always_at_most(b, a) ? b : commutative(DimKind::min, a, b);
}

Dim max(const Dim& a, const Dim& b) {
  if (always_at_most(b, a)) return a;
  return always_at_most(a, b) ? b : commutative(DimKind::max, a, b);
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (absorbs(a, b)) return a;
  return absorbs(b, a) ? b : commutative(DimKind::broadcast, a, b);
}

Dim apply(DimKind kind, const Dim& a, const Dim& b) {
  switch (kind) {
    case DimKind::add: return a + b;
    case DimKind::mul: return a * b;
    case DimKind::floor_div: return floor_div(a, b);
    case DimKind::min: return min(a, b);
    case DimKind::max: return max(a, b);
    case DimKind::broadcast: return broadcast(a, b);
    default: fail(Code::internal, "dimension kind ", static_cast<int>(kind), " is not binary");
  }
}

}  // namespace plait::ir
