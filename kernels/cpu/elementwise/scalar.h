// Arithmetic on single elements, as the IR defines it: integers wrap, and NaN is passed on.
#pragma once

#include <cmath>
#include <type_traits>

namespace plait::cpu {

/// The value in a type whose sums and products cannot overflow.
template <class T>
auto wrapping(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <class T>
T plus(T a, T b) {
  return static_cast<T>(wrapping(a) + wrapping(b));
}

template <class T>
T times(T a, T b) {
  return static_cast<T>(wrapping(a) * wrapping(b));
}

template <class T>
T smaller(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

template <class T>
T larger(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}

}  // namespace plait::cpu
