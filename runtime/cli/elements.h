#pragma once

#include <cstddef>

#include "plait/tensor.h"

namespace plait::cli {

// A tensor's elements as numbers, whatever their type. `index` must be in range.

double element(const Tensor& tensor, std::size_t index);

/// `value` must be in the type's range.
void set_element(Tensor& tensor, std::size_t index, double value);

bool is_floating(DataType type);

}  // namespace plait::cli
