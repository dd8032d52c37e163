#include "runtime/cli/elements.h"

#include <bit>
#include <cstdint>

#include "plait/error.h"

namespace plait::cli {
namespace {

/// The upper half of an f32.
struct Bf16 {
  explicit Bf16(double value)
      : bits(std::bit_cast<std::uint32_t>(static_cast<float>(value)) >> 16) {}
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

/// Calls `f.operator()<T>()` with the C++ type of the elements.
template <class F>
auto with_type(DataType type, const F& f) {
  switch (type) {
    case DataType::f16: return f.template operator()<_Float16>();
    case DataType::bf16: return f.template operator()<Bf16>();
    case DataType::f32: return f.template operator()<float>();
    case DataType::f64: return f.template operator()<double>();
    case DataType::i8: return f.template operator()<std::int8_t>();
    case DataType::i16: return f.template operator()<std::int16_t>();
    case DataType::i32: return f.template operator()<std::int32_t>();
    case DataType::i64: return f.template operator()<std::int64_t>();
    case DataType::boolean:
    case DataType::u8: return f.template operator()<std::uint8_t>();
    case DataType::u16: return f.template operator()<std::uint16_t>();
    case DataType::u32: return f.template operator()<std::uint32_t>();
    case DataType::u64: return f.template operator()<std::uint64_t>();
  }
  throw Error(ErrorCode::internal, "a tensor has an unknown type");
}

}  // namespace

double element(const Tensor& tensor, std::size_t index) {
  return with_type(tensor.type(), [&]<class T>() {
    return static_cast<double>(static_cast<const T*>(tensor.data())[index]);
  });
}

void set_element(Tensor& tensor, std::size_t index, double value) {
  with_type(tensor.type(),
            [&]<class T>() { static_cast<T*>(tensor.data())[index] = static_cast<T>(value); });
}

bool is_floating(DataType type) {
  return type == DataType::f16 || type == DataType::bf16 || type == DataType::f32 ||
         type == DataType::f64;
}

}  // namespace plait::cli
