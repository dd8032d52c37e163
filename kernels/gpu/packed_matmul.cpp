#include "kernels/gpu/packed_matmul.h"

#include <algorithm>
#include <numeric>

#include "base/fault.h"
#include "kernels/gpu/elements.h"

namespace plait::gpu::kernels {
namespace {

using base::str;
using ir::DType;

constexpr int kLoadBytes = 16;
// Neighbouring items take that many columns, and so load the same elements of x.
constexpr int kNeighbours = 8;
// A column has from 8 items, which read a cache line of it together, to 32.
constexpr int kLeastPartBits = 3;
constexpr int kMostPartBits = 5;
// With fewer loads in flight, a large GPU would wait for its memory.
constexpr std::int64_t kWantedItems = 1 << 16;

// Multiplies the fields from # on.
constexpr std::string_view kPiece = R"(    {
      f32 weights[EACH * PIECE];
      UNROLL for (int i = 0; i < EACH * PIECE; ++i) weights[i] = SCALED(WEIGHT(now[i / PIECE], # + i % PIECE, zero[i / PIECE]), scale[i / PIECE]);
      const i64 k = chunk * FIELDS + #;
      UNROLL for (int r = 0; r < ROWS; ++r) {
        GLOBAL const S* row = x + LESSER(top + r, rows - 1) * depth;
        READ(row, k);
        UNROLL for (int j = 0; j < PIECE; ++j) {
          const f32 element = ELEMENT(j);
          UNROLL for (int c = 0; c < EACH; ++c) dots[r * EACH + c] = fma(element, weights[c * PIECE + j], dots[r * EACH + c]);
        }
      }
    }
)";

/// How a column is divided.
struct Chunks {
  explicit Chunks(const PackedForm& form)
      : bytes(static_cast<int>(std::gcd(kLoadBytes, form.weights.block_bytes))),
        fields(bytes * 8 / form.weights.bits),
        count(ceil_div(form.size_k, fields)) {
    while (part_bits < kMostPartBits && form.weights.columns << part_bits < kWantedItems &&
           count > 1 << part_bits) {
      ++part_bits;
    }
  }

  int bytes;
  int fields;
  std::int64_t count;
  /// The logarithm of how many items share it.
  int part_bits = kLeastPartBits;
};

/// Defines the type `CHUNK`, and `WORD(chunk, i)`.
void define_chunks(Printer& printer, int bytes) {
  printer.define("CHUNK", bytes >= 8 ? str("uint", bytes / 4) : str("u", 8 * bytes));
  printer.define("WORD(chunk, i)", bytes == 16  ? "WORD_OF_4(chunk, i)"
                                   : bytes == 8 ? "((i) == 0 ? chunk.x : chunk.y)"
                                                : "(u32)chunk");
  printer.define("WORD_OF_4(v, i)", "((i) == 0 ? v.x : (i) == 1 ? v.y : (i) == 2 ? v.z : v.w)");
}

/// Defines `WEIGHT(chunk, f, zero)`: field f less the zero point. Conversions from integers are
/// slow, so the field is left where it lies in its half of a word, and given the exponent that
/// makes its lowest bit count as 1.
void define_weights(Printer& printer, const PackedForm& form) {
  printer.define("BITS", form.weights.bits);
  printer.define("SHIFT(f)", "((f) * BITS % 16)");
  printer.define("BASE(f)", "(f32)(1 << (23 - SHIFT(f)))");
  printer.define("HALF(chunk, f)", "(WORD(chunk, (f) * BITS / 32) >> ((f) * BITS & 16))");
  printer.define(
      "ON_BASE(chunk, f)",
      "f32_of_bits((HALF(chunk, f) & ((1 << BITS) - 1) << SHIFT(f)) | (150 - SHIFT(f)) << 23)");
  // Only a whole number can be added to the base without rounding.
  printer.define("WEIGHT(chunk, f, zero)", ir::is_float(form.zero)
                                               ? "(ON_BASE(chunk, f) - BASE(f) - zero)"
                                               : "(ON_BASE(chunk, f) - (BASE(f) + zero))");
}

/// Defines `READ(row, k)`, which loads `PIECE` elements of x, and `ELEMENT(j)`, which is one of
/// them. Returns `PIECE`.
int define_pieces(Printer& printer, const PackedForm& form, const Chunks& chunks) {
  const int piece = kLoadBytes / static_cast<int>(size_of(form.dtype));
  if (chunks.fields % piece != 0 || form.size_k % chunks.fields != 0) {
    printer.define("PIECE", 1);
    printer.define("READ(row, k)", "const f32 piece = k < depth ? LOAD(row[k]) : 0");
    printer.define("ELEMENT(j)", "piece");
    return 1;
  }
  printer.define("PIECE", piece);
  printer.define("READ(row, k)", "const uint4 piece = *(GLOBAL const uint4*)(row + k)");
  printer.define(
      "ELEMENT(j)",
      from_bits(form.dtype, "(WORD_OF_4(piece, j * 4 / PIECE) >> j * 128 / PIECE % 32)"));
  return piece;
}

}  // namespace

std::size_t choose_packed_tile(std::int64_t rows) {
  const auto holds_all = [&](PackedTile tile) { return rows <= tile.rows; };
  return std::find_if(kPackedTiles.begin(), kPackedTiles.end() - 1, holds_all) -
         kPackedTiles.begin();
}

// Rows and columns past the end repeat the last, and are not stored. The next chunk is fetched
// while this one is multiplied.
Source packed_source(const PackedForm& form, PackedTile tile) {
  const Chunks chunks(form);
  Printer printer("packed_matmul", kMaxGroupSize);
  printer.define_elements(form.dtype);
  define_chunks(printer, chunks.bytes);
  define_weights(printer, form);
  // Written out, since Intel's compiler would not unroll that much, and then leaves the registers.
  std::string pieces;
  const int piece = define_pieces(printer, form, chunks);
  for (int field = 0; field < chunks.fields; field += piece) pieces += numbered(kPiece, field);
  printer.define("FIELDS", chunks.fields);
  printer.define("ROWS", tile.rows);
  printer.define("EACH", tile.columns);
  printer.define("NEIGHBOURS", kNeighbours);
  printer.define("SCALE", stored_type(form.scale));
  printer.define("ZERO", stored_type(form.zero));
  printer.define("LOAD_SCALE(x)", loaded(form.scale, "(x)"));
  printer.define("LOAD_ZERO(x)", "(f32)" + loaded(form.zero, "(x)"));
  // Only f16 is sure not to overflow where it is multiplied by a field before its scale.
  const bool scales_early = !form.sums_integers && form.dtype != DType::f16;
  // The products of a chunk of bytes sum to less than 2^24, which f32 holds exactly.
  printer.define("A", form.sums_integers ? "u32" : "f32");
  printer.define("ADD(sum, dot, scale)", form.sums_integers ? "sum + (u32)(i32)dot"
                                         : scales_early     ? "sum + dot"
                                                            : "fma(dot, scale, sum)");
  printer.define("SCALED(weight, scale)", scales_early ? "weight * scale" : "weight");
  printer.define("RESULT(total)",
                 form.sums_integers
                     ? "(f32)(i32)total * (qparams[row * qparams_row] * scales[column])"
                     : "total");
  printer.define("FETCH(chunk)", R"(UNROLL for (int c = 0; c < EACH; ++c) { \
    i64 block = chunk; \
    next[c] = w[own[c] * column_chunks + block]; \
    PEEL(block, block_chunks); \
    next_scale[c] = scales[own[c] * blocks + block]; \
    next_zero[c] = zeros[has_zeros ? own[c] * blocks + block : 0]; \
  })");
  printer.buffers("const S", "x");
  printer.buffers("const CHUNK", "w");
  printer.buffers("const SCALE", "scales");
  printer.buffers("const ZERO", "zeros");
  printer.buffers("const f32", "qparams");
  printer.scalars("rows columns depth chunks column_chunks blocks has_zeros qparams_row part_bits");
  printer.scalars("block_chunks/ row_tiles/");
  printer.print(str(
      R"(  SHARED A partial[ROWS * EACH][GROUP_SIZE + NEIGHBOURS];
  const int parts = 1 << (int)part_bits, lanes = GROUP_SIZE >> (int)part_bits;
  const int part = ITEM / NEIGHBOURS & (parts - 1);
  const int lane = (ITEM / NEIGHBOURS >> (int)part_bits) * NEIGHBOURS + ITEM % NEIGHBOURS;
  i64 rest = GROUP;
  const i64 top = PEEL(rest, row_tiles) * ROWS, left = rest * lanes * EACH;
  i64 own[EACH];
  UNROLL for (int c = 0; c < EACH; ++c) own[c] = LESSER(left + c * lanes + lane, columns - 1);
  A sums[ROWS * EACH];
  UNROLL for (int i = 0; i < ROWS * EACH; ++i) sums[i] = 0;
  CHUNK next[EACH];
  SCALE next_scale[EACH];
  ZERO next_zero[EACH];
  FETCH(LESSER(part, chunks - 1));
  for (i64 chunk = part; chunk < chunks; chunk += parts) {
    CHUNK now[EACH];
    f32 scale[EACH], zero[EACH], dots[ROWS * EACH];
    UNROLL for (int c = 0; c < EACH; ++c) {
      now[c] = next[c];
      scale[c] = LOAD_SCALE(next_scale[c]);
      zero[c] = LOAD_ZERO(next_zero[c]);
    }
    FETCH(LESSER(chunk + parts, chunks - 1));
    UNROLL for (int i = 0; i < ROWS * EACH; ++i) dots[i] = 0;
)",
      pieces,
      R"(    UNROLL for (int i = 0; i < ROWS * EACH; ++i) sums[i] = ADD(sums[i], dots[i], scale[i % EACH]);
  }
  UNROLL for (int i = 0; i < ROWS * EACH; ++i) partial[i][part * lanes + lane] = sums[i];
  BARRIER;
  for (int output = ITEM; output < ROWS * EACH * lanes; output += GROUP_SIZE) {
  const int i = output / lanes, place = output % lanes;
  const i64 row = top + i / EACH, column = left + i % EACH * lanes + place;
  if (row >= rows || column >= columns) continue;
  A total = 0;
  for (int p = 0; p < parts; ++p) total += partial[i][p * lanes + place];
  f32 sum = RESULT(total);
  const i64 at = row * columns + column, bias_at = column;
)",
      print_epilogue(printer, form.epilogue), "  }"));
  return printer.source();
}

Grid packed_grid(const PackedForm& form, PackedTile tile, std::int64_t rows,
                 std::int64_t qparams_row) {
  const Chunks chunks(form);
  const PackedWeights& w = form.weights;
  const std::int64_t block_chunks = w.block_bytes / chunks.bytes;
  const std::int64_t row_tiles = ceil_div(rows, tile.rows);
  const std::int64_t lanes = kMaxGroupSize >> chunks.part_bits;
  Grid grid{row_tiles * ceil_div(w.columns, lanes * tile.columns),
            {rows, w.columns, form.size_k, chunks.count, w.blocks * block_chunks, w.blocks,
             w.has_zeros, qparams_row, chunks.part_bits}};
  grid.add_divisor(block_chunks);
  grid.add_divisor(row_tiles);
  add_epilogue(grid, form.epilogue);
  return grid;
}

Source steps_source() {
  Printer printer = map_printer("steps");
  printer.buffers("const f32", "x qparams");
  printer.buffers("f32", "y");
  printer.scalars("depth qparams_row width/");
  // NaN gives the lowest quantised value.
  printer.print(str(R"(  EACH(i) {
    i64 row = i;
    const i64 k = PEEL(row, width);
    const f32 scale = qparams[row * qparams_row], zero = qparams[row * qparams_row + 1];
    const f32 quant = k < depth ? rint(x[row * depth + k] / scale) + zero : 0;
    const f32 steps = k < depth ? (quant > 0 ? LESSER(quant, 255) : 0) - zero : 0;
    y[i] = (f32)()",
                    converted(DType::f32, DType::i32, "steps"), R"();
  })"));
  return printer.source();
}

Grid steps_grid(std::int64_t rows, std::int64_t size_k, std::int64_t width,
                std::int64_t qparams_row) {
  Grid grid = map_grid(rows * width);
  grid.add({size_k, qparams_row});
  grid.add_divisor(width);
  return grid;
}

}  // namespace plait::gpu::kernels
