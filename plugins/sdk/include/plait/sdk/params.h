#pragma once

#include <array>
#include <cstddef>
#include <cstdlib>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait::sdk {

template <class T>
struct IsPlainValue;

// Boost.PFR does this too, but a plugin's author should need no library.
namespace detail {

struct AnyField {
  template <class T>
  operator T() const {
    std::abort();
  }
};

template <class T, class... Fields>
constexpr std::size_t count_fields() {
  if constexpr (requires { T{Fields()..., AnyField()}; }) {
    return count_fields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <class... Fields>
auto all_plain(const Fields&... /*fields*/) {
  return std::conjunction<IsPlainValue<Fields>...>();
}

/// Never called: its type is the answer.
template <class T>
auto fields_are_plain(const T& value) {
  constexpr std::size_t kCount = count_fields<T>();
  static_assert(kCount <= 24, "a struct in a kernel's Params has over 24 fields; nest some");
  static_assert(kCount > 0 || std::is_empty_v<T>, "a kernel's Params must be a plain value");
  if constexpr (kCount == 0) return std::true_type();
#define PLAIT_FIELDS(count, ...)       \
  if constexpr (kCount == (count)) {   \
    const auto& [__VA_ARGS__] = value; \
    return all_plain(__VA_ARGS__);     \
  }
  PLAIT_FIELDS(1, a)
  PLAIT_FIELDS(2, a, b)
  PLAIT_FIELDS(3, a, b, c)
  PLAIT_FIELDS(4, a, b, c, d)
  PLAIT_FIELDS(5, a, b, c, d, e)
  PLAIT_FIELDS(6, a, b, c, d, e, f)
  PLAIT_FIELDS(7, a, b, c, d, e, f, g)
  PLAIT_FIELDS(8, a, b, c, d, e, f, g, h)
  PLAIT_FIELDS(9, a, b, c, d, e, f, g, h, i)
  PLAIT_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  PLAIT_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  PLAIT_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  PLAIT_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  PLAIT_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  PLAIT_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  PLAIT_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  PLAIT_FIELDS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  PLAIT_FIELDS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  PLAIT_FIELDS(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  PLAIT_FIELDS(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  PLAIT_FIELDS(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  PLAIT_FIELDS(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  PLAIT_FIELDS(23, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  PLAIT_FIELDS(24, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
#undef PLAIT_FIELDS
}

}  // namespace detail

/// Whether a copy of a `T` shares nothing with the original. That holds for numbers and enums, and
/// for `std::array`, `std::vector`, `std::optional` and structs of such types, without base classes
/// or C arrays. The test admits only these, so it turns down pointers, references, spans,
/// `shared_ptr`, and any class that could hide one.
template <class T>
struct IsPlainValue {
 private:
  static constexpr bool check() {
    // A reference member makes its struct unassignable.
    if constexpr (std::is_class_v<T> && std::is_aggregate_v<T> && std::is_copy_assignable_v<T>) {
      return decltype(detail::fields_are_plain(std::declval<T>()))::value;
    } else {
      return std::is_arithmetic_v<T> || std::is_enum_v<T>;
    }
  }

 public:
  static constexpr bool value = check();
};

template <class T, std::size_t kSize>
struct IsPlainValue<std::array<T, kSize>> : IsPlainValue<T> {};
template <class T>
struct IsPlainValue<std::vector<T>> : IsPlainValue<T> {};
template <class T>
struct IsPlainValue<std::optional<T>> : IsPlainValue<T> {};

}  // namespace plait::sdk
