// Operators whose indices are elements of a tensor, and so must be checked.
#include <algorithm>

#include "base/fault.h"
#include "kernels/reference/arithmetic.h"
#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

template <class Wide>
Wide combine(std::string_view how, Wide old, Wide update) {
  if (how == "add") return plus(old, update);
  if (how == "mul") return times(old, update);
  if (how == "min") return smaller(old, update);
  return how == "max" ? larger(old, update) : update;
}

}  // namespace

Integers checked_indices(const ir::ConstView& tensor, std::int64_t size) {
  Integers indices = load_all<std::int64_t>(tensor);
  for (std::int64_t& index : indices) {
    if (index < -size || index >= size) {
      const std::string valid = size == 0
                                    ? "the axis is empty"
                                    : base::str("the valid range is ", -size, " to ", size - 1);
      base::fail(base::Code::invalid_argument, "index ", index, " is out of range: ", valid);
    }
    if (index < 0) index += size;
  }
  return indices;
}

void gather(const ir::Call& call) {
  const ir::ConstView& x = call.inputs[0];
  const std::int64_t axis = call.attrs.integer("axis");
  const Integers indices = checked_indices(call.inputs[1], x.extents[axis]);
  if (base::element_count(call.output.extents) == 0) return;
  const std::int64_t outer = base::element_count(x.extents.first(axis));
  const std::size_t row = ir::byte_count(x.dtype, x.extents.subspan(axis + 1));
  const auto* from = static_cast<const std::byte*>(x.data);
  auto* to = static_cast<std::byte*>(call.output.data);
  for (std::int64_t i = 0; i < outer; ++i, from += x.extents[axis] * row) {
    for (const std::int64_t index : indices) to = std::copy_n(from + index * row, row, to);
  }
}

void scatter(const ir::Call& call) {
  const ir::ConstView& x = call.inputs[0];
  const Integers indices = checked_indices(call.inputs[1], x.extents[0]);
  const std::int64_t row = base::element_count(x.extents.subspan(1));
  const std::string& how = call.attrs.text("combine");
  with_wide_type(x.dtype, [&]<class Wide>() {
    std::vector<Wide> values = load_all<Wide>(x);
    const std::vector<Wide> updates = load_all<Wide>(call.inputs[2]);
    for (std::int64_t k = 0; k < std::ssize(indices); ++k) {
      for (std::int64_t i = 0; i < row; ++i) {
        Wide& value = values[indices[k] * row + i];
        value = combine(how, value, updates[k * row + i]);
      }
    }
    store<Wide>(values, call.output);
  });
}

}  // namespace plait::reference
