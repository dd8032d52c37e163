#include "kernels/gpu/matmul.h"

#include <algorithm>

#include "base/fault.h"
#include "graph/ir/bytes.h"
#include "kernels/gpu/elements.h"
#include "kernels/gpu/matmul_bodies.h"

namespace plait::gpu::kernels {
namespace {

using base::str;
using ir::DType;

/// Defines how a body finds the elements of a, as `matmul_bodies.h` has it.
void define_rows(Printer& printer, int window_axes) {
  if (window_axes == 0) {
    printer.declare("typedef struct { i64 at; } Row;");
    printer.define("FIND_ROW(row, number)", "row.at = a_at + (number) * a_row");
    printer.define("FIND_TAP(number)", "const i64 tap_at = 0");
    printer.define("IS_INSIDE(row)", "1");
    return;
  }
  const int axes = print_window(printer, window_axes);
  std::string fields;
  std::string origins;
  std::string shifts;
  std::string pixel = "image";
  std::string distance = "0";
  std::string inside = "1";
  for (int axis = 0; axis < axes; ++axis) {
    fields += numbered(", origin#", axis);
    origins.insert(0, numbered("row.origin# = PEEL(image, out#) * stride# - before#; ", axis));
    shifts.insert(0, numbered("const i64 shift# = PEEL(place, window#) * dilation#; ", axis));
    pixel = str("(", pixel, numbered(" * in# + row.origin#)", axis));
    distance = str("(", distance, numbered(" * in# + shift#)", axis));
    inside += numbered(" && (u64)(row.origin# + shift#) < (u64)in#", axis);
  }
  printer.declare(str("typedef struct { i64 at", fields, "; } Row;"));
  printer.define("FIND_ROW(row, number)",
                 str("{ i64 image = number; ", origins, "row.at = a_at + ", pixel, " * a_row; }"));
  printer.define("FIND_TAP(number)",
                 str("i64 place = number; ", shifts, "const i64 tap_at = ", distance, " * a_row"));
  printer.define("IS_INSIDE(row)", str("(", inside, ")"));
}

std::int64_t groups_of(Tile tile, const Matmul& matmul) {
  return base::element_count(matmul.batch.sizes) * ceil_div(matmul.rows, tile.rows) *
         ceil_div(matmul.columns, tile.columns);
}

}  // namespace

std::vector<Tile> tiles_for(const Traits& traits, DType dtype, std::int64_t columns) {
  if (traits.is_cpu) return {vector_tile(traits, dtype)};
  if (sum_type(dtype) != DType::f32) return {{64, 64}};
  std::vector<Tile> tiles{{128, 128}, {64, 64}};
  std::erase_if(tiles, [&](Tile tile) {
    return tile.rows > traits.largest_tile || columns <= tile.columns / 2;
  });
  tiles.push_back({16, 16});
  return tiles;
}

std::size_t choose_tile(const Traits& traits, std::span<const Tile> tiles, const Matmul& matmul) {
  const auto suits = [&](Tile tile) {
    return matmul.rows > tile.rows / 2 && matmul.columns > tile.columns / 2 &&
           groups_of(tile, matmul) >= traits.compute_units;
  };
  return std::find_if(tiles.begin(), tiles.end() - 1, suits) - tiles.begin();
}

Source matmul_source(const Traits& traits, const MatmulForm& form, Tile tile) {
  Printer printer(form.window_axes > 0 ? "conv" : "matmul", group_size(traits));
  printer.define_elements(form.dtype);
  printer.define("W", stored_type(form.weights));
  const bool is_real = ir::is_float(form.dtype);
  printer.define("A", is_real                        ? value_type(form.dtype)
                      : ir::size_of(form.dtype) == 8 ? "u64"
                                                     : "u32");
  printer.define("MAD(a, b, c)", is_real ? "fma(a, b, c)" : "(a * b + c)");
  printer.define("ROWS", tile.rows);
  printer.define("COLUMNS", tile.columns);
  printer.buffers("const S", "a");
  printer.buffers("const W", "b");
  printer.scalars("rows columns taps a_row a_step b_row b_step y_row zeros");
  printer.scalars("depth/ row_tiles/ column_tiles/");
  printer.print(R"(  i64 rest = GROUP;
  const i64 left = PEEL(rest, column_tiles) * COLUMNS;
  const i64 top = PEEL(rest, row_tiles) * ROWS;
)");
  printer.print(
      print_layout(printer, printed_rank(form.batch_rank), {"a", "b", "y", "batch_bias"}));
  define_rows(printer, form.window_axes);
  const std::string finish = str(
      "  const i64 at = y_at + row_number * y_row + column, bias_at = batch_bias_at + column;\n",
      print_epilogue(printer, form.epilogue));
  (traits.is_cpu ? print_vector_matmul : print_shared_matmul)(printer, form, tile, finish);
  return printer.source();
}

Grid matmul_grid(const MatmulForm& form, Tile tile, const Matmul& p) {
  Grid grid{groups_of(tile, p),
            {p.rows, p.columns, p.taps, p.a_row, p.a_step, p.b_row, p.b_step, p.y_row, p.zeros}};
  grid.add_divisor(p.size_k);
  grid.add_divisor(ceil_div(p.rows, tile.rows));
  grid.add_divisor(ceil_div(p.columns, tile.columns));
  add_layout(grid, printed_rank(form.batch_rank), p.batch);
  if (form.window_axes > 0) add_window(grid, p.window);
  add_epilogue(grid, form.epilogue);
  return grid;
}

}  // namespace plait::gpu::kernels
