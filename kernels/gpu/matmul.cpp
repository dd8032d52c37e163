#include "kernels/gpu/matmul.h"

#include <algorithm>

#include "base/fault.h"
#include "graph/ir/bytes.h"
#include "kernels/gpu/elements.h"
#include "kernels/gpu/runs.h"

namespace plait::gpu::kernels {
namespace {

using base::str;
using ir::DType;

// The items of a group stand in a square.
constexpr int kSide = 16;

// Slabs of both operands go through local memory. Each item fetches one run of the next slab of
// each into registers while the group multiplies this one. A tap's terms are padded with zeros to
// `pitch`, so that no run has two taps. Intel's compiler would unroll a loop over a whole slab, and
// spill.
constexpr std::string_view kLoops = R"(  SHARED A a_slab[SLAB][ROWS + RUN];
  SHARED A b_slab[SLAB][COLUMNS + RUN];
  const int down = ITEM / SIDE, across = ITEM % SIDE;
  Row row;
  FIND_ROW(row, LESSER(top + A_LINE, rows - 1));
  A sums[EACH * EACH];
  UNROLL for (int i = 0; i < EACH * EACH; ++i) sums[i] = 0;
  for (i64 first = 0; first < taps * pitch + SLAB; first += SLAB) {
    i64 a_tap = first + A_K, b_tap = first + B_K;
    const i64 a_k = PLACE(a_tap), b_k = PLACE(b_tap);
    FIND_TAP(a_tap);
    const i64 a_n = a_tap < taps && IS_INSIDE(row) ? LEFT(A_ALONG_K, depth - a_k, rows - top - A_LINE) : 0;
    const i64 b_n = b_tap < taps ? LEFT(B_ALONG_K, depth - b_k, columns - left - B_LINE) : 0;
    const ARun a_next = read_ARun(a + row.at + tap_at + a_k * a_step, a_n, 1);
    const BRun b_next = read_BRun(b + b_at + (b_tap * depth + b_k) * b_row + (left + B_LINE) * b_step, b_n, 1);
    if (first > 0) {
      const int filled = (int)LESSER(taps * pitch + SLAB - first, SLAB);
      _Pragma("unroll 4") for (int k = 0; k < filled; ++k) {
        A a_part[EACH], b_part[EACH];
        UNROLL for (int i = 0; i < EACH; ++i) {
          a_part[i] = a_slab[k][OWN(down, i)];
          b_part[i] = b_slab[k][OWN(across, i)];
        }
        UNROLL for (int i = 0; i < EACH * EACH; ++i) sums[i] = MAD(a_part[i / EACH], b_part[i % EACH], sums[i]);
      }
    }
    BARRIER;
    UNROLL for (int i = 0; i < LOADS; ++i) {
      a_slab[A_K + i * A_ALONG_K][A_LINE + i * !A_ALONG_K] = (A)LOAD(a_next.each[i]);
      b_slab[B_K + i * B_ALONG_K][B_LINE + i * !B_ALONG_K] = (A)LOAD_WEIGHT(b_next.each[i]);
    }
    BARRIER;
  }
)";

// A copy, so that the sums stay in registers if the last loop is not unrolled. Adding 0 clears the
// sign of a zero, which depends on the padding.
constexpr std::string_view kEachSum = R"(  A done[EACH * EACH];
  UNROLL for (int i = 0; i < EACH * EACH; ++i) done[i] = sums[i] + 0;
  for (int i = 0; i < EACH * EACH; ++i) {
  const i64 row_number = top + OWN(down, i / EACH), column = left + OWN(across, i % EACH);
  if (row_number >= rows || column >= columns) continue;
  A sum = done[i];
  const i64 at = y_at + row_number * y_row + column, bias_at = batch_bias_at + column;
)";

/// How many terms a slab has, and how many of its elements each item loads.
int slab_of(Tile tile) { return tile.rows == kSide ? 128 : 16; }
int loads_of(Tile tile) { return tile.rows * slab_of(tile) / kMaxGroupSize; }

void define_slabs(Printer& printer, const MatmulForm& form, Tile tile) {
  const int each = tile.rows / kSide;
  printer.define("SIDE", kSide);
  printer.define("EACH", each);
  printer.define("SLAB", slab_of(tile));
  printer.define("LOADS", loads_of(tile));
  printer.define("LOAD_WEIGHT(x)", loaded(form.weights, "(x)"));
  // An item's rows and columns come in runs that one instruction loads, and no two runs collide.
  printer.define("RUN", std::min(each, 4));
  printer.define("OWN(item, i)", "((i) / RUN * RUN * SIDE + (item) * RUN + (i) % RUN)");
  // An item's loads start at a line of the tile and a place k in the slab, and go as memory does.
  const auto define_loads = [&](std::string_view operand, DType dtype, bool along_k) {
    declare_run(printer, str(operand, "Run"), dtype, loads_of(tile));
    printer.define(str(operand, "_ALONG_K"), along_k ? 1 : 0);
    printer.define(str(operand, "_LINE"),
                   along_k ? "(ITEM * LOADS / SLAB)" : "(ITEM * LOADS % ROWS)");
    printer.define(str(operand, "_K"), along_k ? "(ITEM * LOADS % SLAB)" : "(ITEM * LOADS / ROWS)");
  };
  define_loads("A", form.dtype, !form.a_transposed);
  define_loads("B", form.weights, form.b_transposed);
  printer.define("LEFT(along_k, terms, lines)",
                 "(along_k ? (lines > 0 ? terms : 0) : (terms > 0 ? lines : 0))");
}

/// `PLACE(term)` turns a term's number into its tap's, and gives its place in that.
/// `FIND_ROW(row, number)` fills in a `Row`. After `FIND_TAP(number)`, its elements start at
/// a[row.at + tap_at] if `IS_INSIDE(row)`, and else are zeros.
void define_rows(Printer& printer, int window_axes) {
  if (window_axes == 0) {
    printer.declare("typedef struct { i64 at; } Row;");
    printer.declare("FUNCTION i64 take(i64* x) { const i64 all = *x; *x = 0; return all; }");
    printer.define("PLACE(term)", "take(&term)");
    printer.define("FIND_ROW(row, number)", "row.at = a_at + (number) * a_row");
    printer.define("FIND_TAP(number)", "const i64 tap_at = 0");
    printer.define("IS_INSIDE(row)", "1");
    return;
  }
  const int axes = print_window(printer, window_axes);
  printer.define("PLACE(term)", "PEEL(term, pitch)");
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

Source matmul_source(const MatmulForm& form, Tile tile) {
  Printer printer(form.window_axes > 0 ? "conv" : "matmul", kMaxGroupSize);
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
  printer.scalars("rows columns taps a_row a_step b_row b_step y_row depth");
  printer.scalars("pitch/ row_tiles/ column_tiles/");
  printer.print(R"(  i64 rest = GROUP;
  const i64 left = PEEL(rest, column_tiles) * COLUMNS;
  const i64 top = PEEL(rest, row_tiles) * ROWS;
)");
  printer.print(
      print_layout(printer, printed_rank(form.batch_rank), {"a", "b", "y", "batch_bias"}));
  define_rows(printer, form.window_axes);
  define_slabs(printer, form, tile);
  if (form.window_axes > 0 && tile.rows <= 64) printer.define("RESIDENT", 2);
  printer.print(str(kLoops, kEachSum, print_epilogue(printer, form.epilogue), "  }"));
  return printer.source();
}

Grid matmul_grid(const MatmulForm& form, Tile tile, const Matmul& p) {
  Grid grid{groups_of(tile, p),
            {p.rows, p.columns, p.taps, p.a_row, p.a_step, p.b_row, p.b_step, p.y_row, p.size_k}};
  grid.add_divisor(std::max<std::int64_t>(ceil_div(p.size_k, loads_of(tile)), 1) * loads_of(tile));
  grid.add_divisor(ceil_div(p.rows, tile.rows));
  grid.add_divisor(ceil_div(p.columns, tile.columns));
  add_layout(grid, printed_rank(form.batch_rank), p.batch);
  if (form.window_axes > 0) add_window(grid, p.window);
  add_epilogue(grid, form.epilogue);
  return grid;
}

}  // namespace plait::gpu::kernels
