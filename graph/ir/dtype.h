#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace plait::ir {

/// Element types, numbered as in ONNX, the plugin ABI and the public API.
enum class DType : std::uint8_t {
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  boolean = 9,  ///< One byte; anything but 0 is true.
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16,
};

std::optional<DType> dtype_numbered(std::int64_t number);
std::optional<DType> dtype_named(std::string_view name);
std::string_view name_of(DType dtype);
std::size_t size_of(DType dtype);
bool is_float(DType dtype);
inline bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }
inline void append(std::string& text, DType dtype) { text += name_of(dtype); }

/// One element of an array of any type, for code that is not hot. The integer forms are exact for
/// integer types (u64 wraps into int64 and back). Stores round to nearest for floating-point types;
/// a real number stored as an integer is truncated and saturates, and NaN becomes 0.
double load_real(DType dtype, const void* array, std::int64_t index);
std::int64_t load_integer(DType dtype, const void* array, std::int64_t index);
void store_real(DType dtype, void* array, std::int64_t index, double value);
void store_integer(DType dtype, void* array, std::int64_t index, std::int64_t value);

}  // namespace plait::ir
