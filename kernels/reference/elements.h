#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/ir/bytes.h"
#include "graph/ir/call.h"

// Arithmetic is written once for each of three wide types, which between them hold every element
// exactly: double, int64 and uint64. Results are rounded or wrapped once, when they are stored.
namespace plait::reference {

/// Calls `function.operator()<Wide>()` with the wide type of `dtype`.
template <class Function>
void with_wide_type(ir::DType dtype, const Function& function) {
  if (ir::is_float(dtype)) {
    function.template operator()<double>();
  } else if (dtype == ir::DType::u64) {
    function.template operator()<std::uint64_t>();
  } else {
    function.template operator()<std::int64_t>();
  }
}

/// Fills `values` with the elements at `first`, `first + step`, ... A bool loads as 0 or 1.
template <class Wide>
void load(const ir::ConstView& from, std::int64_t first, std::int64_t step, std::span<Wide> values);

/// Writes `values` from element `first` on, converting as `ir::store_real` and `store_integer` do.
template <class Wide>
void store(std::span<const Wide> values, const ir::View& to, std::int64_t first = 0);

template <class Wide>
std::vector<Wide> load_all(const ir::ConstView& from) {
  std::vector<Wide> values(base::element_count(from.extents));
  load<Wide>(from, 0, 1, values);
  return values;
}

}  // namespace plait::reference
