#include "kernels/gpu/movement.h"

#include <algorithm>
#include <utility>

#include "base/fault.h"
#include "graph/ir/bytes.h"
#include "kernels/gpu/elements.h"
#include "kernels/gpu/runs.h"

namespace plait::gpu::kernels {
namespace {

using base::str;

constexpr std::int64_t kTile = 32;

void add_ends(Printer& printer, ir::DType dtype, std::string_view inputs = "x") {
  printer.define("S", stored_type(bits_type(dtype)));
  printer.buffers("const S", inputs);
  printer.buffers("S", "y");
}

}  // namespace

Source copy_source(ir::DType dtype, int rank) {
  Printer printer = map_printer("copy");
  add_ends(printer, dtype);
  declare_run(printer, "Run", bits_type(dtype), run_width(dtype));
  printer.print(str("  EACH(i) {\n", print_runs(printer, rank, run_width(dtype), {"x", "y"}),
                    "  write_Run(y + y_at, n, y_step, read_Run(x + x_at, n, x_step));\n  }"));
  return printer.source();
}

Grid copy_grid(ir::DType dtype, int rank, const Layout& layout) {
  return runs_grid(rank, run_width(dtype), layout);
}

// A matrix has its rows in order in y, and its columns in x.
Source transpose_source(ir::DType dtype, int rank) {
  Printer printer("transpose", kMaxGroupSize);
  add_ends(printer, dtype);
  printer.define("TILE", kTile);
  printer.scalars("rows columns y_row x_column row_tiles/ column_tiles/");
  printer.print(R"(  SHARED S tile[TILE][TILE + 1];
  i64 rest = GROUP;
  const i64 left = PEEL(rest, column_tiles) * TILE;
  const i64 top = PEEL(rest, row_tiles) * TILE;
)");
  printer.print(print_layout(printer, printed_rank(rank), {"x", "y"}));
  printer.print(R"(  const int lane = ITEM % TILE;
  for (int j = ITEM / TILE; j < TILE; j += GROUP_SIZE / TILE) {
    if (top + lane < rows && left + j < columns) tile[j][lane] = x[x_at + (left + j) * x_column + top + lane];
  }
  BARRIER;
  for (int j = ITEM / TILE; j < TILE; j += GROUP_SIZE / TILE) {
    if (top + j < rows && left + lane < columns) y[y_at + (top + j) * y_row + left + lane] = tile[lane][j];
  })");
  return printer.source();
}

std::optional<Grid> transpose_grid(int rank, const Layout& layout) {
  Layout rest = layout.merged();
  const auto down = std::ranges::find(rest.strides[0], 1) - rest.strides[0].begin();
  const auto across = std::ssize(rest.sizes) - 1;
  if (down >= across) return std::nullopt;
  const std::int64_t rows = std::exchange(rest.sizes[down], 1);
  const std::int64_t columns = std::exchange(rest.sizes[across], 1);
  if (std::min(rows, columns) < kTile / 4) return std::nullopt;
  Grid grid{base::element_count(rest.sizes) * ceil_div(rows, kTile) * ceil_div(columns, kTile),
            {rows, columns, rest.strides[1][down], rest.strides[0][across]}};
  grid.add_divisor(ceil_div(rows, kTile));
  grid.add_divisor(ceil_div(columns, kTile));
  add_layout(grid, printed_rank(rank), rest);
  return grid;
}

Source pad_source(ir::DType dtype, int rank) {
  Printer printer = map_printer("pad");
  add_ends(printer, dtype, "x value");
  printer.scalars("mode");
  printer.declare(R"(FUNCTION i64 source(i64 at, i64 size, i64 mode) {
  if (at >= 0 && at < size) return at;
  if (mode == 'c') return -1;
  if (mode == 'e' || size == 1) return at < 0 ? 0 : size - 1;
  const i64 period = mode == 'w' ? size : 2 * (size - 1);
  i64 phase = at % period;
  if (phase < 0) phase += period;
  return phase < size ? phase : period - phase;
})");
  printer.print("  EACH(i) {\n    i64 rest = i, at = 0, stride = 1, place;\n    int inside = 1;\n");
  for (int axis = 0; axis < printed_rank(rank); ++axis) {
    printer.scalars(numbered("out#/ in# before#", axis));
    printer.print(numbered(R"(    place = source(PEEL(rest, out#) - before#, in#, mode);
    inside &= place >= 0;
    at += place * stride;
    stride *= in#;
)",
                           axis));
  }
  printer.print("    y[i] = inside ? x[at] : value[0];\n  }");
  return printer.source();
}

Grid pad_grid(Extents x, Extents y, Extents before, std::string_view mode) {
  Grid grid = map_grid(base::element_count(y));
  grid.add({mode[0]});
  const auto rank = static_cast<int>(y.size());
  for (int axis = rank - 1; axis >= rank - printed_rank(rank); --axis) {
    grid.add_divisor(axis < 0 ? 1 : y[axis]);
    axis < 0 ? grid.add({1, 0}) : grid.add({x[axis], before[axis]});
  }
  return grid;
}

Source values_source(ir::DType dtype) {
  Printer printer = map_printer("values");
  printer.define("S", stored_type(bits_type(dtype)));
  printer.buffers("S", "y");
  printer.scalars("first");
  printer.print("  EACH(i) y[first + i] = (S)(");
  for (int i = 0; i < kMaxValues; ++i) {
    printer.scalars(numbered("value#", i));
    printer.print(numbered("i == # ? value# : ", i));
  }
  printer.print("0);");
  return printer.source();
}

Grid values_grid(std::int64_t first, Extents values) {
  Grid grid = map_grid(std::ssize(values));
  grid.add({first});
  for (int i = 0; i < kMaxValues; ++i) grid.add({i < std::ssize(values) ? values[i] : 0});
  return grid;
}

Source iota_source() {
  Printer printer = map_printer("iota");
  printer.buffers("i64", "y");
  printer.print("  EACH(i) y[i] = i;");
  return printer.source();
}

Source uniform_source(ir::DType dtype) {
  Printer printer = map_printer("uniform");
  printer.define_elements(dtype);
  printer.define("DIGITS", dtype == ir::DType::f32 ? 24 : 53);
  printer.buffers("const u64", "key");
  printer.buffers("S", "y");
  printer.declare(R"(FUNCTION u64 split_mix(u64 seed, u64 index) {
  u64 z = seed + (index + 1) * 0x9e3779b97f4a7c15UL;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9UL;
  z = (z ^ z >> 27) * 0x94d049bb133111ebUL;
  return z ^ z >> 31;
})");
  printer.print(R"(  const u64 seed = split_mix(key[0], 0);
  EACH(i) y[i] = (T)(split_mix(seed, i) >> (64 - DIGITS)) / (T)((u64)1 << DIGITS);)");
  return printer.source();
}

}  // namespace plait::gpu::kernels
