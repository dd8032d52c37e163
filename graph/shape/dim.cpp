// The polynomial normal form of a dimension: sums, products, bounds and order.
#include "graph/shape/dim.h"

#include <algorithm>
#include <limits>

#include "graph/ir/fault.h"

namespace plait::ir {
namespace {

constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kHighest = std::numeric_limits<std::int64_t>::max();

// Bounds the time and the stack that any walk over an expression takes.
constexpr std::size_t kMaxFactors = 2000;

/// The ends of int64 stand for the infinities.
struct Interval {
  std::int64_t low;
  std::int64_t high;
};

std::int64_t saturate(__int128 value) {
  return static_cast<std::int64_t>(std::clamp<__int128>(value, kLowest, kHighest));
}

Interval operator+(Interval a, Interval b) {
  return {
      a.low == kLowest || b.low == kLowest ? kLowest : saturate(__int128{a.low} + b.low),
      a.high == kHighest || b.high == kHighest ? kHighest : saturate(__int128{a.high} + b.high)};
}

Interval operator*(Interval a, Interval b) {
  const auto times = [](std::int64_t x, std::int64_t y) {
    const std::int64_t exact = saturate(__int128{x} * y);
    return exact == -kHighest ? kLowest : exact;
  };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Interval bounds_of(const Factor& factor) {
  const Interval a{factor.lhs.lower(), factor.lhs.upper()};
  const Interval b{factor.rhs.lower(), factor.rhs.upper()};
  switch (factor.kind) {
    case DimKind::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case DimKind::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case DimKind::broadcast: return {std::min(a.low, b.low), std::max(a.high, b.high)};
    case DimKind::floor_div:
      if (b.low < 0) return {kLowest, kHighest};
      if (b.low != b.high)
        return {std::min<std::int64_t>(a.low, 0), std::max<std::int64_t>(a.high, 0)};
      return {a.low == kLowest ? kLowest : apply(DimKind::floor_div, a.low, b.low),
              a.high == kHighest ? kHighest : apply(DimKind::floor_div, a.high, b.low)};
    default: return {0, kHighest};
  }
}

std::strong_ordering compare_factors(const Factor& a, const Factor& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  const auto order = compare(a.lhs, b.lhs);
  return order != 0 ? order : compare(a.rhs, b.rhs);
}

std::strong_ordering compare_monomials(const Term& a, const Term& b) {
  return std::lexicographical_compare_three_way(
      a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(), compare_factors);
}

[[noreturn]] void fail_too_complex() {
  fail(Code::unsupported, "a dimension's expression has over ", kMaxFactors, " parts");
}

std::string factor_text(const Factor& factor, std::span<const std::string> names) {
  if (factor.kind == DimKind::symbol) return names[factor.lhs.constant()];
  const char* function = factor.kind == DimKind::min         ? "min"
                         : factor.kind == DimKind::max       ? "max"
                         : factor.kind == DimKind::floor_div ? "div"
                                                             : "broadcast";
  return str(function, "(", factor.lhs.to_string(names), ", ", factor.rhs.to_string(names), ")");
}

}  // namespace

struct Dim::Sum {
  std::vector<Term> terms;
  Interval bounds{0, 0};
  std::size_t factor_count = 0;
};

std::int64_t apply(DimKind kind, std::int64_t lhs, std::int64_t rhs) {
  std::int64_t result = 0;
  switch (kind) {
    case DimKind::add:
      if (!__builtin_add_overflow(lhs, rhs, &result)) return result;
      break;
    case DimKind::mul:
      if (!__builtin_mul_overflow(lhs, rhs, &result)) return result;
      break;
    case DimKind::floor_div:
      if (rhs == 0) return 0;
      if (lhs == kLowest && rhs == -1) break;
      return lhs / rhs - (lhs % rhs != 0 && (lhs < 0) != (rhs < 0) ? 1 : 0);
    case DimKind::min: return std::min(lhs, rhs);
    case DimKind::max: return std::max(lhs, rhs);
    case DimKind::broadcast: return lhs == 1 ? rhs : lhs;
    default: fail(Code::internal, "dimension kind ", static_cast<int>(kind), " is not binary");
  }
  fail(Code::invalid_argument, "a size computed from ", lhs, " and ", rhs, " overflows 64 bits");
}

Dim Dim::symbol(int index) { return from_terms(0, {{1, {{DimKind::symbol, index, 0}}}}); }

Dim Dim::from_terms(std::int64_t constant, std::vector<Term> terms) {
  for (Term& term : terms) {
    std::ranges::sort(term.factors, [](auto& a, auto& b) { return compare_factors(a, b) < 0; });
  }
  std::ranges::sort(terms, [](auto& a, auto& b) { return compare_monomials(a, b) < 0; });

  Sum sum;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = apply(DimKind::add, constant, term.coefficient);
    } else if (!sum.terms.empty() && compare_monomials(sum.terms.back(), term) == 0) {
      std::int64_t& coefficient = sum.terms.back().coefficient;
      coefficient = apply(DimKind::add, coefficient, term.coefficient);
    } else {
      sum.terms.push_back(std::move(term));
    }
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });

  Dim dim(constant);
  if (sum.terms.empty()) return dim;
  sum.bounds = {constant, constant};
  for (const Term& term : sum.terms) {
    Interval bounds{term.coefficient, term.coefficient};
    for (const Factor& factor : term.factors) {
      bounds = bounds * bounds_of(factor);
      ++sum.factor_count;
      for (const Dim* part : {&factor.lhs, &factor.rhs}) {
        if (part->sum_) sum.factor_count += part->sum_->factor_count;
      }
    }
    sum.bounds = sum.bounds + bounds;
  }
  if (sum.factor_count > kMaxFactors) fail_too_complex();
  dim.sum_ = std::make_shared<const Sum>(std::move(sum));
  return dim;
}

std::span<const Term> Dim::terms() const { return sum_ ? sum_->terms : std::span<const Term>(); }
std::int64_t Dim::lower() const { return sum_ ? sum_->bounds.low : constant_; }
std::int64_t Dim::upper() const { return sum_ ? sum_->bounds.high : constant_; }

std::optional<int> Dim::as_symbol() const {
  if (constant_ != 0 || !sum_ || sum_->factor_count != 1) return std::nullopt;
  const Term& term = sum_->terms[0];
  if (term.coefficient != 1 || term.factors[0].kind != DimKind::symbol) return std::nullopt;
  return static_cast<int>(term.factors[0].lhs.constant());
}

std::string Dim::to_string(std::span<const std::string> names) const {
  std::string text;
  // Returns the magnitude, having written the sign.
  const auto signed_part = [&text](std::int64_t number) {
    const std::string digits = std::to_string(number);
    text += number < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    return digits.substr(number < 0 ? 1 : 0);
  };
  for (const Term& term : terms()) {
    const std::string magnitude = signed_part(term.coefficient);
    if (magnitude != "1") text += magnitude + "*";
    for (const Factor& factor : term.factors) text += factor_text(factor, names) + "*";
    text.pop_back();
  }
  if (constant_ != 0 || text.empty()) {
    const std::string magnitude = signed_part(constant_);
    text += magnitude;
  }
  return text;
}

Dim operator+(const Dim& a, const Dim& b) {
  const std::int64_t constant = apply(DimKind::add, a.constant_, b.constant_);
  if (a.is_constant() && b.is_constant()) return constant;
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return Dim::from_terms(constant, std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  const std::int64_t constant = apply(DimKind::mul, a.constant_, b.constant_);
  if (a.is_constant() && b.is_constant()) return constant;
  if (a.terms().size() * b.terms().size() > kMaxFactors) fail_too_complex();
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    terms.push_back({apply(DimKind::mul, x.coefficient, b.constant_), x.factors});
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(x);
      term.coefficient = apply(DimKind::mul, x.coefficient, y.coefficient);
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
    }
  }
  for (const Term& y : b.terms()) {
    terms.push_back({apply(DimKind::mul, y.coefficient, a.constant_), y.factors});
  }
  return Dim::from_terms(constant, std::move(terms));
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_ || a.sum_ == b.sum_) return a.constant_ <=> b.constant_;
  const auto x = a.terms();
  const auto y = b.terms();
  return std::lexicographical_compare_three_way(
      x.begin(), x.end(), y.begin(), y.end(), [](const Term& s, const Term& t) {
        return s.coefficient != t.coefficient ? s.coefficient <=> t.coefficient
                                              : compare_monomials(s, t);
      });
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

std::optional<std::vector<std::int64_t>> constants_of(std::span<const Dim> dims) {
  std::vector<std::int64_t> values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.constant());
  }
  return values;
}

}  // namespace plait::ir
