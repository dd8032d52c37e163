#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fault.h"

namespace plait::ir {

using base::Code, base::fail, base::Fault, base::str;

/// Element types, numbered as in ONNX, the plugin ABI and the public API.
enum class DType : std::uint8_t {
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  string = 8,   ///< Eight bytes that stand for a text: see strings.h.
  boolean = 9,  ///< One byte; anything but 0 is true.
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
  // Each element of these takes one byte, and lies in its low bits.
  f8e4m3fn = 17,
  f8e4m3fnuz = 18,
  f8e5m2 = 19,
  f8e5m2fnuz = 20,
  u4 = 21,
  i4 = 22,
  f4e2m1 = 23,
  f8e8m0 = 24,
  u2 = 25,
  i2 = 26,
  f6e2m3 = 27,
  f6e3m2 = 28,
};

std::optional<DType> dtype_numbered(std::int64_t number);
std::optional<DType> dtype_named(std::string_view name);
std::string_view name_of(DType dtype);
std::size_t size_of(DType dtype);
bool is_float(DType dtype);
inline bool is_integer(DType dtype) {
  return !is_float(dtype) && dtype != DType::boolean && dtype != DType::string;
}
/// Whether it is a floating-point type of at most 8 bits.
inline bool is_minifloat(DType dtype) { return is_float(dtype) && size_of(dtype) == 1; }
/// How many bits of an element count.
int bits_of(DType dtype);

/// The lowest and the highest finite value.
struct ValueRange {
  double lowest;
  double highest;
};
ValueRange range_of(DType dtype);

inline void append(std::string& text, DType dtype) { text += name_of(dtype); }

/// One element of an array of any type, for code that is not hot. The integer forms are exact for
/// integer types (u64 wraps into int64 and back). Stores round to nearest for floating-point types;
/// a real number stored as an integer is truncated and saturates, and NaN becomes 0.
double load_real(DType dtype, const void* array, std::int64_t index);
std::int64_t load_integer(DType dtype, const void* array, std::int64_t index);
void store_real(DType dtype, void* array, std::int64_t index, double value);
void store_integer(DType dtype, void* array, std::int64_t index, std::int64_t value);

}  // namespace plait::ir
