#include "kernels/gpu/layout.h"

#include <algorithm>

#include "base/fault.h"
#include "graph/ir/bytes.h"

namespace plait::gpu::kernels {

Layout Layout::merged() const {
  Layout result{{}, std::vector<Sizes>(strides.size())};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    bool joins = !result.sizes.empty();
    for (std::size_t i = 0; i < strides.size() && joins; ++i)
      joins = result.strides[i].back() == strides[i][axis] * sizes[axis];
    if (!joins) {
      result.sizes.push_back(1);
      for (Sizes& own : result.strides) own.emplace_back();
    }
    result.sizes.back() *= sizes[axis];
    for (std::size_t i = 0; i < strides.size(); ++i) result.strides[i].back() = strides[i][axis];
  }
  return result;
}

Sizes broadcast_strides(Extents extents, std::size_t rank) {
  Sizes strides(rank);
  std::int64_t stride = 1;
  for (std::size_t i = 1; i <= extents.size(); ++i) {
    const std::int64_t size = extents[extents.size() - i];
    strides[rank - i] = size == 1 ? 0 : stride;
    stride *= size;
  }
  return strides;
}

int printed_rank(int rank) { return std::max(rank, 4); }

// The axes are numbered from the innermost, and the outermost is always last: it needs no division.
std::string print_layout(Printer& printer, int rank, const std::vector<std::string>& operands) {
  std::string text;
  for (const std::string& name : operands) text += base::str("  i64 ", name, "_at = 0;\n");
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_last = axis == rank - 1;
    if (!is_last) printer.scalars(numbered("size#/", axis));
    text += is_last ? "  { const i64 place = rest;"
                    : numbered("  if (size# != 1) { const i64 place = PEEL(rest, size#);", axis);
    for (const std::string& name : operands) {
      printer.scalars(base::str(name, "_stride", axis));
      text += base::str(" ", name, "_at += place * ", name, "_stride", axis, ";");
    }
    text += " }\n";
  }
  return text;
}

void add_layout(Grid& grid, int rank, const Layout& layout) {
  const Layout walk = layout.merged();
  const auto used = static_cast<int>(walk.sizes.size());
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_last = axis == rank - 1;
    const bool is_used = is_last ? used > 0 : axis < used - 1;
    const int own = is_last ? 0 : used - 1 - axis;
    if (!is_last) grid.add_divisor(is_used ? walk.sizes[own] : 1);
    for (const Sizes& strides : walk.strides) grid.add({is_used ? strides[own] : 0});
  }
}

std::string print_runs(Printer& printer, int rank, int width,
                       const std::vector<std::string>& operands) {
  printer.define("WIDTH", width);
  printer.scalars("length");
  if (operands.empty()) return "  const i64 first = i * WIDTH, n = length - first;\n";
  printer.scalars("runs/");
  std::string along;
  for (const std::string& name : operands) {
    printer.scalars(name + "_step");
    along += base::str("  ", name, "_at += along * ", name, "_step;\n");
  }
  return base::str(R"(  i64 rest = i;
  const i64 along = PEEL(rest, runs) * WIDTH, first = rest * length + along, n = length - along;
)",
                   print_layout(printer, printed_rank(rank) - 1, operands), along);
}

Grid runs_grid(int rank, int width, const Layout& layout) {
  Layout outer = layout.merged();
  const auto take_last = [](Sizes& list) {
    const std::int64_t last = list.empty() ? 1 : list.back();
    if (!list.empty()) list.pop_back();
    return last;
  };
  const std::int64_t length = take_last(outer.sizes);
  const std::int64_t runs = ceil_div(length, width);
  Grid grid = map_grid(base::element_count(outer.sizes) * runs, /*heavy=*/true);
  grid.add({length});
  if (outer.strides.empty()) return grid;
  grid.add_divisor(runs);
  for (Sizes& strides : outer.strides) grid.add({take_last(strides)});
  add_layout(grid, printed_rank(rank) - 1, outer);
  return grid;
}

}  // namespace plait::gpu::kernels
