#include "graph/ir/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/fault.h"
#include "graph/ir/minifloat.h"

namespace plait::ir {
namespace {

struct Bfloat16 {
  explicit Bfloat16(double value) {
    const auto wide = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const std::uint32_t nearest_even = wide + 0x7fff + ((wide >> 16) & 1);
    bits = static_cast<std::uint16_t>(std::isnan(value) ? 0x7fc0 : nearest_even >> 16);
  }
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

template <class T>
T from_real(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  }
  return static_cast<T>(value);
}

struct Traits {
  DType dtype;
  std::string_view name;
  std::size_t size;
  bool is_float;
  double (*load_real)(const void*);
  std::int64_t (*load_integer)(const void*);
  void (*store_real)(void*, double);
  void (*store_integer)(void*, std::int64_t);
  int bits = static_cast<int>(8 * size);
};

template <class T>
constexpr Traits number(DType dtype, std::string_view name) {
  return {dtype,
          name,
          sizeof(T),
          !std::is_integral_v<T>,
          [](const void* at) { return static_cast<double>(*static_cast<const T*>(at)); },
          [](const void* at) {
            const T value = *static_cast<const T*>(at);
            if constexpr (std::is_integral_v<T>) {
              return static_cast<std::int64_t>(value);
            } else {
              return from_real<std::int64_t>(static_cast<double>(value));
            }
          },
          [](void* at, double value) { *static_cast<T*>(at) = from_real<T>(value); },
          [](void* at, std::int64_t value) {
            using Source = std::conditional_t<std::is_class_v<T>, double, std::int64_t>;
            *static_cast<T*>(at) = static_cast<T>(static_cast<Source>(value));
          }};
}

template <class T>
T load_bool(const void* at) {
  return *static_cast<const std::uint8_t*>(at) != 0 ? 1 : 0;
}

template <class T>
void store_bool(void* at, T value) {
  *static_cast<std::uint8_t*>(at) = value != 0 ? 1 : 0;
}

std::uint8_t byte_at(const void* at) { return *static_cast<const std::uint8_t*>(at); }
void set_byte(void* at, std::int64_t value) {
  *static_cast<std::uint8_t*>(at) = static_cast<std::uint8_t>(value);
}

template <auto kFormat>
constexpr Traits minifloat(DType dtype, std::string_view name, int bits) {
  return {dtype,
          name,
          1,
          true,
          [](const void* at) { return kFormat.decode(byte_at(at)); },
          [](const void* at) { return from_real<std::int64_t>(kFormat.decode(byte_at(at))); },
          [](void* at, double value) { set_byte(at, kFormat.encode(value)); },
          [](void* at, std::int64_t value) {
            set_byte(at, kFormat.encode(static_cast<double>(value)));
          },
          bits};
}

/// `kSign` is the value of the sign bit, or 0 if there is none.
template <int kBits, std::int64_t kSign, std::int64_t kMask = (1 << kBits) - 1>
constexpr Traits small_integer(DType dtype, std::string_view name) {
  return {
      dtype,
      name,
      1,
      false,
      [](const void* at) { return static_cast<double>(((byte_at(at) & kMask) ^ kSign) - kSign); },
      [](const void* at) { return ((byte_at(at) & kMask) ^ kSign) - kSign; },
      [](void* at, double value) {
        set_byte(at, std::clamp(from_real<std::int64_t>(value), -kSign, kMask - kSign) & kMask);
      },
      [](void* at, std::int64_t value) { set_byte(at, value & kMask); },
      kBits};
}

using enum Minifloat::Specials;

constexpr std::array kTraits{
    number<float>(DType::f32, "f32"),
    number<std::int64_t>(DType::i64, "i64"),
    number<std::int32_t>(DType::i32, "i32"),
    Traits{DType::boolean, "bool", 1, false, load_bool<double>, load_bool<std::int64_t>,
           store_bool<double>, store_bool<std::int64_t>},
    number<std::uint8_t>(DType::u8, "u8"),
    number<std::int8_t>(DType::i8, "i8"),
    number<std::uint16_t>(DType::u16, "u16"),
    number<std::int16_t>(DType::i16, "i16"),
    number<_Float16>(DType::f16, "f16"),
    number<double>(DType::f64, "f64"),
    number<std::uint32_t>(DType::u32, "u32"),
    number<std::uint64_t>(DType::u64, "u64"),
    number<Bfloat16>(DType::bf16, "bf16"),
    number<std::int64_t>(DType::string, "string"),
    minifloat<Minifloat{4, 3, 7, highest}>(DType::f8e4m3fn, "f8e4m3fn", 8),
    minifloat<Minifloat{4, 3, 8, negative_zero}>(DType::f8e4m3fnuz, "f8e4m3fnuz", 8),
    minifloat<Minifloat{5, 2, 15, ieee}>(DType::f8e5m2, "f8e5m2", 8),
    minifloat<Minifloat{5, 2, 16, negative_zero}>(DType::f8e5m2fnuz, "f8e5m2fnuz", 8),
    minifloat<PowerOfTwo{}>(DType::f8e8m0, "f8e8m0", 8),
    minifloat<Minifloat{2, 3, 1, none}>(DType::f6e2m3, "f6e2m3", 6),
    minifloat<Minifloat{3, 2, 3, none}>(DType::f6e3m2, "f6e3m2", 6),
    minifloat<Minifloat{2, 1, 1, none}>(DType::f4e2m1, "f4e2m1", 4),
    small_integer<4, 0>(DType::u4, "u4"),
    small_integer<4, 8>(DType::i4, "i4"),
    small_integer<2, 0>(DType::u2, "u2"),
    small_integer<2, 2>(DType::i2, "i2"),
};

const Traits& traits_of(DType dtype) {
  for (const Traits& traits : kTraits) {
    if (traits.dtype == dtype) return traits;
  }
  fail(Code::invalid_argument, "there is no element type numbered ", static_cast<int>(dtype));
}

}  // namespace

std::optional<DType> dtype_numbered(std::int64_t number) {
  for (const Traits& traits : kTraits) {
    if (static_cast<std::int64_t>(traits.dtype) == number) return traits.dtype;
  }
  return std::nullopt;
}

std::optional<DType> dtype_named(std::string_view name) {
  for (const Traits& traits : kTraits) {
    if (traits.name == name) return traits.dtype;
  }
  return std::nullopt;
}

std::string_view name_of(DType dtype) { return traits_of(dtype).name; }
std::size_t size_of(DType dtype) { return traits_of(dtype).size; }
bool is_float(DType dtype) { return traits_of(dtype).is_float; }

int bits_of(DType dtype) { return traits_of(dtype).bits; }

ValueRange range_of(DType dtype) {
  const auto around_zero = [](double highest) { return ValueRange{-highest, highest}; };
  switch (dtype) {
    case DType::f64: return around_zero(std::numeric_limits<double>::max());
    case DType::f32: return around_zero(std::numeric_limits<float>::max());
    case DType::bf16: return around_zero(0x1.FEp127);
    case DType::f16: return around_zero(65504);
    case DType::f8e4m3fn: return around_zero(448);
    case DType::f8e4m3fnuz: return around_zero(240);
    case DType::f8e5m2:
    case DType::f8e5m2fnuz: return around_zero(57344);
    case DType::f8e8m0: return {0x1p-127, 0x1p127};
    case DType::boolean: return {0, 1};
    default: break;
  }
  // The other types saturate.
  std::array<std::uint64_t, 2> ends{};
  store_real(dtype, ends.data(), 0, -HUGE_VAL);
  store_real(dtype, ends.data(), 1, HUGE_VAL);
  return {load_real(dtype, ends.data(), 0), load_real(dtype, ends.data(), 1)};
}

double load_real(DType dtype, const void* array, std::int64_t index) {
  const Traits& traits = traits_of(dtype);
  return traits.load_real(static_cast<const std::byte*>(array) + index * traits.size);
}

std::int64_t load_integer(DType dtype, const void* array, std::int64_t index) {
  const Traits& traits = traits_of(dtype);
  return traits.load_integer(static_cast<const std::byte*>(array) + index * traits.size);
}

void store_real(DType dtype, void* array, std::int64_t index, double value) {
  const Traits& traits = traits_of(dtype);
  traits.store_real(static_cast<std::byte*>(array) + index * traits.size, value);
}

void store_integer(DType dtype, void* array, std::int64_t index, std::int64_t value) {
  const Traits& traits = traits_of(dtype);
  traits.store_integer(static_cast<std::byte*>(array) + index * traits.size, value);
}

}  // namespace plait::ir
