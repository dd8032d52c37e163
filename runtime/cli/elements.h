#pragma once

#include <cstdint>

#include "graph/ir/dtype.h"
#include "plait/tensor.h"

namespace plait::cli {

// A tensor's elements as numbers, whatever their type. `index` must be in range.

inline double element(const Tensor& tensor, std::int64_t index) {
  return ir::load_real(static_cast<ir::DType>(tensor.type()), tensor.data(), index);
}

/// `value` must be in the type's range.
inline void set_element(Tensor& tensor, std::int64_t index, double value) {
  ir::store_real(static_cast<ir::DType>(tensor.type()), tensor.data(), index, value);
}

inline bool is_floating(DataType type) { return ir::is_float(static_cast<ir::DType>(type)); }

}  // namespace plait::cli
