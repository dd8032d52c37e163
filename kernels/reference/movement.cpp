// Operators that make or move elements without looking at them.
#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"
#include "kernels/reference/strides.h"

namespace plait::reference {
namespace {

template <std::int64_t kSize>
void copy_rows(Rows& rows, const std::byte* from, std::byte* to) {
  const std::int64_t length = rows.length();
  const std::int64_t step = rows.step(0) * kSize;
  do {
    const std::byte* row = from + rows.start(0) * kSize;
    if (step == kSize) {
      std::memcpy(to, row, length * kSize);
    } else {
      for (std::int64_t i = 0; i < length; ++i) std::memcpy(to + i * kSize, row + i * step, kSize);
    }
    to += length * kSize;
  } while (rows.next());
}

/// output[index] = input[first + index · strides]
void copy_strided(const ir::Call& call, std::int64_t first, const Integers& strides) {
  const std::size_t size = ir::size_of(call.output.dtype);
  const auto* from = static_cast<const std::byte*>(call.inputs[0].data) + first * size;
  auto* to = static_cast<std::byte*>(call.output.data);
  Rows rows(call.output.extents, {strides});
  switch (size) {
    case 1: return copy_rows<1>(rows, from, to);
    case 2: return copy_rows<2>(rows, from, to);
    case 4: return copy_rows<4>(rows, from, to);
    default: return copy_rows<8>(rows, from, to);
  }
}

constexpr std::int64_t kFill = -1;

/// The position in an axis of `size` elements that padding copies to position `at`, or `kFill`.
std::int64_t pad_source(std::int64_t at, std::int64_t size, std::string_view mode) {
  if (at >= 0 && at < size) return at;
  if (mode == "constant") return kFill;
  if (mode == "edge" || size == 1) return at < 0 ? 0 : size - 1;
  const std::int64_t period = mode == "wrap" ? size : 2 * (size - 1);
  const std::int64_t phase = (at % period + period) % period;
  return phase < size ? phase : period - phase;
}

}  // namespace

void dims(const ir::Call& call) { store<std::int64_t>(call.attrs.integers("values"), call.output); }

void iota(const ir::Call& call) {
  auto* values = static_cast<std::int64_t*>(call.output.data);
  std::iota(values, values + call.output.extents[0], std::int64_t{0});
}

void reshape(const ir::Call& call) {
  const ir::View& out = call.output;
  std::memcpy(out.data, call.inputs[0].data, ir::byte_count(out.dtype, out.extents));
}

void transpose(const ir::Call& call) {
  const Integers dense = dense_strides(call.inputs[0].extents);
  Integers strides;
  for (const std::int64_t axis : call.attrs.integers("perm")) strides.push_back(dense[axis]);
  copy_strided(call, 0, strides);
}

void broadcast(const ir::Call& call) {
  copy_strided(call, 0, broadcast_strides(call.inputs[0].extents, call.output.extents.size()));
}

void slice(const ir::Call& call) {
  Integers strides = dense_strides(call.inputs[0].extents);
  const std::int64_t first = offset_of(call.attrs.integers("starts"), strides);
  const Integers steps = call.attrs.integers("steps");
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    // A step that is never taken may be large enough to overflow.
    if (call.output.extents[axis] > 1) strides[axis] *= steps[axis];
  }
  copy_strided(call, first, strides);
}

void concat(const ir::Call& call) {
  const std::int64_t axis = call.attrs.integer("axis");
  const std::int64_t outer = base::element_count(call.output.extents.first(axis));
  const std::size_t row = ir::byte_count(call.output.dtype, call.output.extents.subspan(axis));
  auto* to = static_cast<std::byte*>(call.output.data);
  for (const ir::ConstView& input : call.inputs) {
    const std::size_t part = ir::byte_count(input.dtype, input.extents.subspan(axis));
    const auto* from = static_cast<const std::byte*>(input.data);
    for (std::int64_t i = 0; i < outer; ++i) std::copy_n(from + i * part, part, to + i * row);
    to += part;
  }
}

void pad(const ir::Call& call) {
  const ir::ConstView& x = call.inputs[0];
  const std::string& mode = call.attrs.text("mode");
  const Integers before = call.attrs.integers("before");
  const Integers strides = dense_strides(x.extents);
  const std::size_t size = ir::size_of(x.dtype);
  auto* to = static_cast<std::byte*>(call.output.data);
  Integers index(x.extents.size());
  do {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < index.size() && offset != kFill; ++axis) {
      const std::int64_t source = pad_source(index[axis] - before[axis], x.extents[axis], mode);
      offset = source == kFill ? kFill : offset + source * strides[axis];
    }
    const void* from = offset == kFill ? call.inputs[1].data
                                       : static_cast<const std::byte*>(x.data) + offset * size;
    std::memcpy(to, from, size);
    to += size;
  } while (next_index(index, call.output.extents));
}

}  // namespace plait::reference
