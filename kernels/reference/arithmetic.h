#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "graph/ir/dtype.h"

// Operations on the wide types that several families share. Integers wrap.
namespace plait::reference {

/// The type in which sums and products of `Wide` have no undefined overflow.
template <class Wide>
using Wrapping = std::conditional_t<std::is_integral_v<Wide>, std::uint64_t, double>;

template <class Wide>
Wide plus(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) + static_cast<Wrapping<Wide>>(b));
}

template <class Wide>
Wide times(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<Wrapping<Wide>>(a) * static_cast<Wrapping<Wide>>(b));
}

template <class Wide>
Wide negated(Wide a) {
  return static_cast<Wide>(-static_cast<Wrapping<Wide>>(a));
}

template <class Wide>
Wide quotient(Wide a, Wide b) {
  if (std::is_integral_v<Wide> && b == 0) return 0;
  // Dividing the lowest int64 by -1 traps.
  if (std::is_same_v<Wide, std::int64_t> && b == static_cast<Wide>(-1)) return negated(a);
  return a / b;
}

template <class Wide>
bool is_nan(Wide a) {
  if constexpr (std::is_integral_v<Wide>) {
    return false;
  } else {
    return __builtin_isnan(a);
  }
}

/// This and `larger` pass NaN on. Of two zeros they give the second, as NumPy does.
template <class Wide>
Wide smaller(Wide a, Wide b) {
  return a < b || is_nan(a) ? a : b;
}

template <class Wide>
Wide larger(Wide a, Wide b) {
  return a > b || is_nan(a) ? a : b;
}

/// The end of an element type's range on the side of `sign`: an infinity, if the type has one.
template <class Wide>
Wide extreme(ir::DType dtype, int sign) {
  if constexpr (std::is_integral_v<Wide>) {
    using ir::DType;
    if (dtype == DType::boolean) return sign > 0 ? 1 : 0;
    const std::uint64_t ones = ~std::uint64_t{0} >> (64 - 8 * ir::size_of(dtype));
    if (dtype == DType::i8 || dtype == DType::i16 || dtype == DType::i32 || dtype == DType::i64) {
      return static_cast<Wide>(sign > 0 ? ones >> 1 : ~(ones >> 1));
    }
    return static_cast<Wide>(sign > 0 ? ones : 0);
  } else {
    return sign * std::numeric_limits<double>::infinity();
  }
}

}  // namespace plait::reference
