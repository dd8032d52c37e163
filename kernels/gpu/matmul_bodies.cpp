#include "kernels/gpu/matmul_bodies.h"

#include <algorithm>

#include "base/fault.h"
#include "kernels/gpu/elements.h"

namespace plait::gpu::kernels {
namespace {

using base::str;
using ir::DType;

// The items of a GPU's group stand in a square.
constexpr int kSide = 16;
// Twelve sums, two vectors of b and an element of a fit in AVX2's sixteen registers.
constexpr int kRegisterRows = 6;
// A CPU's group uses each panel of b for that many register tiles, while it is in the cache.
constexpr int kRegisterTiles = 8;

}  // namespace

// Rows and columns past the end repeat the last, and are not stored. The next slab is fetched into
// registers while the items multiply this one.
void print_shared_matmul(Printer& printer, const MatmulForm& form, Tile tile,
                         std::string_view finish) {
  const int each = tile.rows / kSide;
  printer.define("SIDE", kSide);
  printer.define("EACH", each);
  printer.define("SLAB", each == 1 ? 128 : 16);
  printer.define("LOADS", "(ROWS * SLAB / GROUP_SIZE)");
  printer.define("LOAD_WEIGHT(x)", loaded(form.weights, "(x)"));
  // An item's rows and columns come in runs that one instruction loads, and no two runs collide.
  printer.define("RUN", std::min(each, 4));
  printer.define("OWN(item, i)", "((i) / RUN * RUN * SIDE + (item) * RUN + (i) % RUN)");
  // For its load l, an item has a line of the tile, and a place k in the slab. Patches are read
  // along k, so all its loads of them have one tap.
  const auto define_loads = [&](std::string_view operand, bool along_k) {
    printer.define(str(operand, "_LINE(l)"),
                   along_k ? "(ITEM / SLAB + l * (GROUP_SIZE / SLAB))" : "(ITEM % ROWS)");
    printer.define(str(operand, "_K(l)"),
                   along_k ? "(ITEM % SLAB)" : "(ITEM / ROWS + l * (GROUP_SIZE / ROWS))");
  };
  define_loads("A", !form.a_transposed);
  define_loads("B", form.b_transposed);
  printer.define("PLACE(tap)", form.window_axes > 0 ? "PEEL(tap, depth)" : "tap");
  printer.print(str(R"(  SHARED A a_slab[SLAB][ROWS + RUN];
  SHARED A b_slab[SLAB][COLUMNS + RUN];
  const int down = ITEM / SIDE, across = ITEM % SIDE;
  const i64 terms = taps * depth;
  Row own_rows[LOADS];
  UNROLL for (int l = 0; l < LOADS; ++l) FIND_ROW(own_rows[l], LESSER(top + A_LINE(l), rows - 1));
  A sums[EACH * EACH], a_next[LOADS], b_next[LOADS];
  UNROLL for (int i = 0; i < EACH * EACH; ++i) sums[i] = 0;
  for (i64 first = 0; first < terms + SLAB; first += SLAB) {
    i64 tap = first + A_K(0);
    const i64 a_k = tap < terms ? PLACE(tap) : 0;
    FIND_TAP(tap);
    UNROLL for (int l = 0; l < LOADS; ++l) {
      const i64 a_place = own_rows[l].at + tap_at + (a_k + (A_K(l) - A_K(0))) * a_step;
      a_next[l] = first + A_K(l) < terms && IS_INSIDE(own_rows[l]) ? (A)LOAD(a[a_place]) : 0;
      const i64 b_k = first + B_K(l), column = LESSER(left + B_LINE(l), columns - 1);
      b_next[l] = b_k < terms ? (A)LOAD_WEIGHT(b[b_at + b_k * b_row + column * b_step]) : 0;
    }
    if (first > 0) {
      _Pragma("unroll 4") for (int k = 0; k < SLAB; ++k) {
        A a_part[EACH], b_part[EACH];
        UNROLL for (int i = 0; i < EACH; ++i) {
          a_part[i] = a_slab[k][OWN(down, i)];
          b_part[i] = b_slab[k][OWN(across, i)];
        }
        UNROLL for (int i = 0; i < EACH * EACH; ++i) sums[i] = MAD(a_part[i / EACH], b_part[i % EACH], sums[i]);
      }
    }
    BARRIER;
    UNROLL for (int l = 0; l < LOADS; ++l) {
      a_slab[A_K(l)][A_LINE(l)] = a_next[l];
      b_slab[B_K(l)][B_LINE(l)] = b_next[l];
    }
    BARRIER;
  }
)",
                    // A copy, so that the sums stay in registers if the last loop is not unrolled.
                    // Adding 0 clears the sign of a zero, which depends on the slab's padding.
                    R"(  A done[EACH * EACH];
  UNROLL for (int i = 0; i < EACH * EACH; ++i) done[i] = sums[i] + 0;
  for (int i = 0; i < EACH * EACH; ++i) {
  const i64 row_number = top + OWN(down, i / EACH), column = left + OWN(across, i % EACH);
  if (row_number >= rows || column >= columns) continue;
  A sum = done[i];
)",
                    finish, "  }"));
}

Tile vector_tile(const Traits& traits, DType dtype) {
  const int lanes = std::clamp(traits.vector_width, 4, 16) / (ir::size_of(dtype) == 8 ? 2 : 1);
  return {kRegisterRows * kRegisterTiles, 2 * lanes};
}

void print_vector_matmul(Printer& printer, const MatmulForm& form, Tile tile,
                         std::string_view finish) {
  const int lanes = tile.columns / 2;
  const bool is_wide = ir::size_of(form.dtype) == 8;
  const char* element =
      ir::is_float(form.dtype) ? (is_wide ? "double" : "float") : (is_wide ? "ulong" : "uint");
  const std::string load = form.weights == DType::f16 ? "vload_half#(i, (GLOBAL const half*)panel)"
                           : form.weights == DType::bf16
                               ? "as_float#(convert_uint#(vload#(i, panel)) << 16)"
                               : str("convert_", element, "#(vload#(i, panel))");
  printer.define("V", str(element, lanes));
  printer.define("LOAD_VECTOR(i)", numbered(load, lanes));
  printer.define("STORE_VECTOR", str("vstore", lanes));
  printer.define("HEIGHT", kRegisterRows);
  printer.define("ZEROS", form.window_axes > 0 ? "(GLOBAL const S*)(b + zeros)" : "a");
  printer.print(str(R"(  const int width = (int)LESSER(columns - left, COLUMNS);
  for (i64 first = top; first < LESSER(rows, top + ROWS); first += HEIGHT) {
  Row own_rows[HEIGHT];
  V low[HEIGHT], high[HEIGHT];
  UNROLL for (int r = 0; r < HEIGHT; ++r) {
    FIND_ROW(own_rows[r], LESSER(first + r, rows - 1));
    low[r] = high[r] = 0;
  }
  GLOBAL const W* panel = b + b_at + left * taps * depth;
  for (i64 tap = 0; tap < taps; ++tap) {
    FIND_TAP(tap);
    GLOBAL const S* from[HEIGHT];
    UNROLL for (int r = 0; r < HEIGHT; ++r) from[r] = IS_INSIDE(own_rows[r]) ? a + own_rows[r].at + tap_at : ZEROS;
    for (i64 k = 0, k_at = 0; k < depth; ++k, k_at += a_step, panel += COLUMNS) {
      const V b_low = LOAD_VECTOR(0), b_high = LOAD_VECTOR(1);
      UNROLL for (int r = 0; r < HEIGHT; ++r) {
        const V factor = (V)(A)LOAD(from[r][k_at]);
        low[r] = MAD(factor, b_low, low[r]);
        high[r] = MAD(factor, b_high, high[r]);
      }
    }
  }
  A done[HEIGHT][COLUMNS];
  UNROLL for (int r = 0; r < HEIGHT; ++r) {
    STORE_VECTOR(low[r], 0, done[r]);
    STORE_VECTOR(high[r], 1, done[r]);
  }
  for (i64 row_number = first; row_number < LESSER(rows, first + HEIGHT); ++row_number)
  for (int j = 0; j < width; ++j) {
  const i64 column = left + j;
  A sum = done[row_number - first][j];
)",
                    finish, "  }\n  }"));
}

}  // namespace plait::gpu::kernels
