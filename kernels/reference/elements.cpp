#include "kernels/reference/elements.h"

#include <cmath>
#include <limits>
#include <type_traits>

namespace plait::reference {
namespace {

using ir::DType;

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    using Limits = std::numeric_limits<To>;
    const auto real = static_cast<double>(value);
    if (std::isnan(real)) return 0;
    if (real <= static_cast<double>(Limits::min())) return Limits::min();
    if (real >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

bool is_native(DType dtype) { return dtype < DType::bf16; }

/// Calls `function` with a zero of the C++ type of `dtype`, which is native and not bool.
template <class Function>
void with_native_type(DType dtype, const Function& function) {
  switch (dtype) {
    case DType::f16: return function(_Float16{});
    case DType::f32: return function(float{});
    case DType::f64: return function(double{});
    case DType::i8: return function(std::int8_t{});
    case DType::i16: return function(std::int16_t{});
    case DType::i32: return function(std::int32_t{});
    case DType::i64: return function(std::int64_t{});
    case DType::u8: return function(std::uint8_t{});
    case DType::u16: return function(std::uint16_t{});
    case DType::u32: return function(std::uint32_t{});
    default: return function(std::uint64_t{});
  }
}

}  // namespace

template <class Wide>
void load(const ir::ConstView& from, std::int64_t first, std::int64_t step,
          std::span<Wide> values) {
  const auto fill = [&](const auto& element) {
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = convert<Wide>(element(first + i * step));
    }
  };
  if (from.dtype == DType::boolean) {
    fill([&](std::int64_t at) { return static_cast<const std::uint8_t*>(from.data)[at] != 0; });
  } else if (!is_native(from.dtype)) {
    fill([&](std::int64_t at) { return ir::load_real(from.dtype, from.data, at); });
  } else {
    with_native_type(from.dtype, [&]<class T>(T) {
      fill([&](std::int64_t at) { return static_cast<const T*>(from.data)[at]; });
    });
  }
}

template <class Wide>
void store(std::span<const Wide> values, const ir::View& to, std::int64_t first) {
  if (to.dtype == DType::boolean) {
    auto* next = static_cast<std::uint8_t*>(to.data) + first;
    for (const Wide value : values) *next++ = value != 0 ? 1 : 0;
  } else if (!is_native(to.dtype)) {
    for (const Wide value : values) {
      if (std::is_integral_v<Wide> && ir::is_integer(to.dtype)) {
        ir::store_integer(to.dtype, to.data, first++, static_cast<std::int64_t>(value));
      } else {
        ir::store_real(to.dtype, to.data, first++, static_cast<double>(value));
      }
    }
  } else {
    with_native_type(to.dtype, [&]<class T>(T) {
      T* next = static_cast<T*>(to.data) + first;
      for (const Wide value : values) *next++ = convert<T>(value);
    });
  }
}

template void load(const ir::ConstView&, std::int64_t, std::int64_t, std::span<double>);
template void load(const ir::ConstView&, std::int64_t, std::int64_t, std::span<std::int64_t>);
template void load(const ir::ConstView&, std::int64_t, std::int64_t, std::span<std::uint64_t>);
template void store(std::span<const double>, const ir::View&, std::int64_t);
template void store(std::span<const std::int64_t>, const ir::View&, std::int64_t);
template void store(std::span<const std::uint64_t>, const ir::View&, std::int64_t);

}  // namespace plait::reference
