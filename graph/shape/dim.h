#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fault.h"

namespace plait::ir {

using base::Code, base::fail, base::Fault, base::str;

/// The forms of a dimension expression. Numbered as `PlaitDimKind`.
enum class DimKind : std::uint8_t {
  constant = 0,
  symbol = 1,
  add = 2,
  mul = 3,
  floor_div = 4,  ///< Rounds towards minus infinity; a division by 0 gives 0.
  min = 5,
  max = 6,
  broadcast = 7,  ///< The second operand if the first is 1, else the first.
};

/// Applies a binary `kind` to numbers. Throws on overflow.
std::int64_t apply(DimKind kind, std::int64_t lhs, std::int64_t rhs);

struct Term;

/// An integer expression over symbols, which stand for sizes and so are never negative. It is kept
/// as a polynomial in a normal form, so `a == b` proves that two sizes are always equal; `a != b`
/// proves nothing. Immutable and cheap to copy.
class Dim {
 public:
  Dim(std::int64_t constant = 0) : constant_(constant) {}  // NOLINT(*-explicit-*)
  static Dim symbol(int index);

  bool is_constant() const { return sum_ == nullptr; }
  /// The value of a constant; for any other expression, the part of its sum that is constant.
  std::int64_t constant() const { return constant_; }
  /// The rest of the sum.
  std::span<const Term> terms() const;
  /// The index of the symbol, if the expression is only that.
  std::optional<int> as_symbol() const;

  /// Bounds that hold for all values of the symbols.
  std::int64_t lower() const;
  std::int64_t upper() const;

  /// `names` has the name of each symbol. A very long or deep expression is cut short with "...".
  std::string to_string(std::span<const std::string> names) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  /// An arbitrary total order, for sorting and maps. See `always_at_most` for comparing sizes.
  friend std::strong_ordering compare(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b) { return compare(a, b) == 0; }

  /// Brings a sum to the normal form.
  static Dim from_terms(std::int64_t constant, std::vector<Term> terms);

 private:
  struct Sum;
  class Comparison;

  std::int64_t constant_;
  std::shared_ptr<const Sum> sum_;
};

/// What a polynomial does not break down: a symbol; floor_div, min, max or broadcast of two parts;
/// or the product of two long sums.
struct Factor {
  DimKind kind = DimKind::symbol;
  Dim lhs;  ///< For a symbol, its index.
  Dim rhs;
};

struct Term {
  std::int64_t coefficient = 1;
  std::vector<Factor> factors;
};

struct DimOrder {
  bool operator()(const Dim& a, const Dim& b) const { return compare(a, b) < 0; }
};

using Shape = std::vector<Dim>;

Dim floor_div(const Dim& a, const Dim& b);
inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// The size that broadcasting gives, provided that the two are equal or one of them is 1.
Dim broadcast(const Dim& a, const Dim& b);
/// Applies a binary `kind`.
Dim apply(DimKind kind, const Dim& a, const Dim& b);
Dim product(std::span<const Dim> dims);

/// True only if `a <= b` for all values of the symbols.
bool always_at_most(const Dim& a, const Dim& b);
/// True only if `a != b` for all values of the symbols.
bool never_equal(const Dim& a, const Dim& b);

/// The values of `dims`, if all are constant.
std::optional<std::vector<std::int64_t>> constants_of(std::span<const Dim> dims);

}  // namespace plait::ir
