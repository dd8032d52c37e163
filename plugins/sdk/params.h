#pragma once

#include <array>
#include <boost/pfr/core.hpp>
#include <cstddef>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace plait::sdk {

/// Whether a copy of a `T` shares nothing with the original. That holds for numbers and enums, and
/// for `std::array`, `std::vector`, `std::optional` and aggregates of such types. The test admits
/// only these, so it turns down pointers, references, spans, `shared_ptr`, and any class that could
/// hide one.
template <class T>
struct IsPlainValue {
 private:
  template <std::size_t... kFields>
  static constexpr bool fields_are_plain(std::index_sequence<kFields...> /*fields*/) {
    return (IsPlainValue<boost::pfr::tuple_element_t<kFields, T>>::value && ...);
  }

  static constexpr bool check() {
    // A reference member makes its struct unassignable.
    if constexpr (std::is_class_v<T> && std::is_aggregate_v<T> && std::is_copy_assignable_v<T>) {
      return fields_are_plain(std::make_index_sequence<boost::pfr::tuple_size_v<T>>());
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
