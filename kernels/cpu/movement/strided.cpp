#include "kernels/cpu/movement/strided.h"

#include <algorithm>
#include <type_traits>

#include "kernels/cpu/gemm/matrix.h"

namespace plait::cpu {
namespace {

using Axis = StridedLayout::Axis;

template <typename Element>
void copy_rows(const Element* from, Axis rows, Axis columns, Element* to) {
  if constexpr (std::is_same_v<Element, float>) {
    copy_matrix({from, rows.size, columns.size, rows.stride, columns.stride}, to, columns.size);
  } else {
    for (std::int64_t row = 0; row < rows.size; ++row) {
      const Element* line = from + row * rows.stride;
      if (columns.stride == 0) {
        to = std::fill_n(to, columns.size, *line);
      } else if (columns.stride == 1) {
        to = std::copy_n(line, columns.size, to);
      } else {
        for (std::int64_t i = 0; i < columns.size; ++i) *to++ = line[i * columns.stride];
      }
    }
  }
}

template <typename Element>
void copy_elements(const StridedLayout& layout, const void* from, void* to, Range steps) {
  const Axis columns = layout.rank >= 1 ? layout.axes[layout.rank - 1] : Axis{};
  const Axis rows = layout.rank >= 2 ? layout.axes[layout.rank - 2] : Axis{};
  for (std::int64_t step = steps.begin; step < steps.end;) {
    // As many whole rows as there are, or else part of one.
    const std::int64_t left = steps.end - step;
    const std::int64_t width = std::min(columns.size - step % columns.size, left);
    const std::int64_t height =
        width < columns.size ? 1 : std::min(rows.size - step / width % rows.size, left / width);
    copy_rows(static_cast<const Element*>(from) + layout.offset(step), {height, rows.stride},
              {width, columns.stride}, static_cast<Element*>(to) + (step - steps.begin));
    step += height * width;
  }
}

}  // namespace

std::int64_t StridedLayout::offset(std::int64_t index) const {
  std::int64_t result = 0;
  for (int axis = rank - 1; axis >= 0; --axis) {
    result += index % axes[axis].size * axes[axis].stride;
    index /= axes[axis].size;
  }
  return result;
}

void copy_strided(const StridedLayout& layout, std::size_t element_size, const void* from, void* to,
                  Range steps) {
  switch (element_size) {
    case 1: copy_elements<std::uint8_t>(layout, from, to, steps); break;
    case 2: copy_elements<std::uint16_t>(layout, from, to, steps); break;
    case 4: copy_elements<float>(layout, from, to, steps); break;
    default: copy_elements<std::uint64_t>(layout, from, to, steps); break;
  }
}

}  // namespace plait::cpu
