#pragma once

#include <cstdint>
#include <vector>

#include "graph/ir/graph.h"

namespace plait::cpu {

/// A scale or a zero point for each of `count` blocks.
template <class T>
std::vector<T> per_block(const ir::Value& value, ir::DType as, std::int64_t count) {
  const auto& [type, data, producer] = value;
  if (type.rank() == 0)
    return std::vector<T>(count, static_cast<T>(ir::load_real(type.dtype, data.get(), 0)));
  const T* same = reinterpret_cast<const T*>(data.get());
  if (type.dtype == as) return {same, same + count};
  std::vector<T> values(count);
  for (std::int64_t i = 0; i < count; ++i)
    values[i] = static_cast<T>(ir::load_real(type.dtype, data.get(), i));
  return values;
}

}  // namespace plait::cpu
