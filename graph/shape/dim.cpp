// The polynomial normal form of a dimension: sums, products, bounds and order.
#include "graph/shape/dim.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <set>

#include "base/fault.h"

namespace plait::ir {
namespace {

constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kHighest = std::numeric_limits<std::int64_t>::max();

// These bound the time and the stack that any walk over an expression takes.
constexpr std::size_t kMaxTerms = 2000;
constexpr int kMaxDepth = 500;
// A product with more terms than this is not multiplied out.
constexpr std::size_t kMaxExpandedTerms = 64;
// Parts are shared, so an expression that is small in memory can be endless on paper.
constexpr int kMaxPrintedDepth = 4;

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
    case DimKind::mul: return a * b;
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

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

std::string text_of(const Dim& dim, std::span<const std::string> names, int depth);

std::string text_of(const Factor& factor, std::span<const std::string> names, int depth) {
  if (factor.kind == DimKind::symbol) return names[factor.lhs.constant()];
  const char* function = factor.kind == DimKind::min         ? "min"
                         : factor.kind == DimKind::max       ? "max"
                         : factor.kind == DimKind::mul       ? "mul"
                         : factor.kind == DimKind::floor_div ? "div"
                                                             : "broadcast";
  if (depth == kMaxPrintedDepth) return str(function, "(...)");
  return str(function, "(", text_of(factor.lhs, names, depth + 1), ", ",
             text_of(factor.rhs, names, depth + 1), ")");
}

std::string text_of(const Dim& dim, std::span<const std::string> names, int depth) {
  constexpr std::size_t kMostCharacters = 300;
  std::string text;
  // Returns the magnitude, having written the sign.
  const auto signed_part = [&text](std::int64_t number) {
    const std::string digits = std::to_string(number);
    text += number < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
    return digits.substr(number < 0 ? 1 : 0);
  };
  for (const Term& term : dim.terms()) {
    if (text.size() > kMostCharacters) return text + " + ...";
    const std::string magnitude = signed_part(term.coefficient);
    if (magnitude != "1") text += magnitude + "*";
    for (const Factor& factor : term.factors) text += text_of(factor, names, depth) + "*";
    text.pop_back();
  }
  if (dim.constant() != 0 || text.empty()) {
    const std::string magnitude = signed_part(dim.constant());
    text += magnitude;
  }
  return text;
}

}  // namespace

struct Dim::Sum {
  std::vector<Term> terms;
  Interval bounds{0, 0};
  /// How deeply functions nest in it; 0 for a polynomial of symbols.
  int depth = 0;
  std::uint64_t hash = 0;
};

/// One comparison. It takes time in proportion to the parts in memory, however often each is used.
class Dim::Comparison {
 public:
  std::strong_ordering operator()(const Dim& a, const Dim& b) {
    if (a.constant_ != b.constant_ || a.sum_ == b.sum_) return a.constant_ <=> b.constant_;
    if (!a.sum_ || !b.sum_) return a.terms().size() <=> b.terms().size();
    const Sum& x = *a.sum_;
    const Sum& y = *b.sum_;
    if (x.depth != y.depth) return x.depth <=> y.depth;
    if (x.depth > 0 && x.hash != y.hash) return x.hash <=> y.hash;
    if (equal_.contains({&x, &y})) return std::strong_ordering::equal;
    const auto order = std::lexicographical_compare_three_way(
        x.terms.begin(), x.terms.end(), y.terms.begin(), y.terms.end(),
        [this](const Term& s, const Term& t) {
          return s.coefficient != t.coefficient ? s.coefficient <=> t.coefficient
                                                : (*this)(s.factors, t.factors);
        });
    if (order == 0 && x.depth > 1) equal_.emplace(&x, &y);
    return order;
  }

  std::strong_ordering operator()(const Factor& a, const Factor& b) {
    if (a.kind != b.kind) return a.kind <=> b.kind;
    const auto order = (*this)(a.lhs, b.lhs);
    return order != 0 ? order : (*this)(a.rhs, b.rhs);
  }

  std::strong_ordering operator()(const std::vector<Factor>& a, const std::vector<Factor>& b) {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                  std::ref(*this));
  }

 private:
  std::set<std::pair<const Sum*, const Sum*>> equal_;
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
  const auto less = [](const auto& a, const auto& b) { return Comparison()(a, b) < 0; };
  for (Term& term : terms) std::ranges::sort(term.factors, less);
  std::ranges::sort(terms, less, &Term::factors);

  Sum sum;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = apply(DimKind::add, constant, term.coefficient);
    } else if (!sum.terms.empty() && !less(sum.terms.back().factors, term.factors)) {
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
  std::size_t parts = 0;
  for (const Term& term : sum.terms) {
    Interval bounds{term.coefficient, term.coefficient};
    sum.hash = mix(sum.hash, term.coefficient);
    for (const Factor& factor : term.factors) {
      bounds = bounds * bounds_of(factor);
      sum.hash = mix(sum.hash, static_cast<std::uint64_t>(factor.kind));
      for (const Dim* part : {&factor.lhs, &factor.rhs}) {
        sum.hash = mix(mix(sum.hash, part->constant_), part->sum_ ? part->sum_->hash : 0);
        if (part->sum_) sum.depth = std::max(sum.depth, part->sum_->depth + 1);
      }
    }
    sum.bounds = sum.bounds + bounds;
    parts += term.factors.size();
  }
  if (parts > kMaxTerms || sum.depth > kMaxDepth) {
    fail(Code::unsupported, "a size's expression has over ", kMaxTerms, " parts or nests over ",
         kMaxDepth, " deep");
  }
  dim.sum_ = std::make_shared<const Sum>(std::move(sum));
  return dim;
}

std::span<const Term> Dim::terms() const { return sum_ ? sum_->terms : std::span<const Term>(); }
std::int64_t Dim::lower() const { return sum_ ? sum_->bounds.low : constant_; }
std::int64_t Dim::upper() const { return sum_ ? sum_->bounds.high : constant_; }

std::optional<int> Dim::as_symbol() const {
  if (constant_ != 0 || terms().size() != 1 || sum_->depth > 0) return std::nullopt;
  const Term& term = sum_->terms[0];
  if (term.coefficient != 1 || term.factors.size() != 1) return std::nullopt;
  return static_cast<int>(term.factors[0].lhs.constant());
}

std::string Dim::to_string(std::span<const std::string> names) const {
  return text_of(*this, names, 0);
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
  if (a.terms().size() * b.terms().size() > kMaxExpandedTerms) {
    const auto& [first, second] = std::minmax(a, b, DimOrder());
    return Dim::from_terms(0, {{1, {{DimKind::mul, first, second}}}});
  }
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

std::strong_ordering compare(const Dim& a, const Dim& b) { return Dim::Comparison()(a, b); }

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
