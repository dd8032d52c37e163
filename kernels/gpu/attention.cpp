#include "kernels/gpu/attention.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "graph/ir/bytes.h"
#include "kernels/gpu/elements.h"
#include "kernels/gpu/indexing.h"

namespace plait::gpu::kernels {
namespace {

using Method = AttentionForm::Method;

constexpr std::int64_t kTileQueries = 32;
constexpr std::int64_t kSpanKeys = kMaxGroupSize;
constexpr std::int64_t kFewQueries = 4;

// In each body, the group has `part` of the columns or of the keys, for the queries from `top` on.
// The weights are relative to the highest score so far, and earlier sums shrink when that rises.

constexpr std::string_view kRows = R"(  const i64 left = part * COLUMNS;
  const int n = (int)LESSER(width - left, COLUMNS);
  GLOBAL const S* query = q + q_at + top * q_row;
  f32 sums[COLUMNS], scores[64], high = -INFINITY, total = 0;
  for (int c = 0; c < n; ++c) sums[c] = 0;
  for (i64 first = 0; first < keys; first += 64) {
    const int count = (int)LESSER(keys - first, 64);
    const f32 before = high;
    for (int j = 0; j < count; ++j) {
      GLOBAL const KV* key = ROW(k, first + j);
      float8 lanes = 0;
      i64 d = 0;
      for (; d + 8 <= depth; d += 8) lanes = fma(LOAD8(query + d), LOAD8_KV(key + d), lanes);
      const float4 four = lanes.lo + lanes.hi;
      f32 dot = (four.x + four.y) + (four.z + four.w);
      for (; d < depth; ++d) dot = fma(LOAD(query[d]), LOAD_KV(key[d]), dot);
      scores[j] = SCORE(dot, top, first + j);
      high = scores[j] > high ? scores[j] : high;
    }
    const f32 shrink = WEIGHT(before, high);
    total *= shrink;
    for (int c = 0; c < n; ++c) sums[c] *= shrink;
    for (int j = 0; j < count; ++j) {
      const f32 weight = WEIGHT(scores[j], high);
      GLOBAL const KV* value = ROW(v, first + j) + left;
      total += weight;
      for (int c = 0; c < n; ++c) sums[c] = fma(weight, LOAD_KV(value[c]), sums[c]);
    }
  }
  for (int c = 0; c < n; ++c) FINISH(top, left + c, sums[c], total);)";

// An item has two queries, and of a tile of 64 keys, four. Slabs of 16 go through local memory.
constexpr std::string_view kTiles = R"(  SHARED f32 q_slab[16][32 + 1];
  SHARED f32 slab[16][(COLUMNS > 64 ? COLUMNS : 64) + 1];
  SHARED f32 weights[32][64 + 1];
  SHARED f32 highs[32][16 + 1];
  const int down = ITEM / 16, across = ITEM % 16;
  const i64 left = part * COLUMNS;
  f32 sums[2][COLUMNS / 16], high[2], total[2];
  BOTH {
    high[r] = -INFINITY;
    total[r] = 0;
    OWN(c, COLUMNS) sums[r][c] = 0;
  }
  for (i64 first = 0; first < keys; first += 64) {
    f32 scores[2][4];
    BOTH OWN(j, 64) scores[r][j] = 0;
    for (i64 d = across; d < depth + across; d += 16) {
      BOTH q_slab[across][down + 16 * r] = d < depth && QUERY < queries ? LOAD(q[q_at + QUERY * q_row + d]) : 0;
      OWN(j, 64) {
        const i64 key = first + down + 16 * j;
        slab[across][down + 16 * j] = d < depth && key < keys ? LOAD_KV(ROW(k, key)[d]) : 0;
      }
      BARRIER;
      for (int i = 0; i < 16; ++i) {
        BOTH OWN(j, 64) scores[r][j] = fma(q_slab[i][down + 16 * r], slab[i][across + 16 * j], scores[r][j]);
      }
      BARRIER;
    }
    BOTH {
      f32 own = -INFINITY;
      OWN(j, 64) {
        const i64 key = first + across + 16 * j;
        scores[r][j] = key < keys && QUERY < queries ? SCORE(scores[r][j], QUERY, key) : -INFINITY;
        own = fmax(own, scores[r][j]);
      }
      highs[down + 16 * r][across] = own;
    }
    BARRIER;
    BOTH {
      const f32 before = high[r];
      for (int i = 0; i < 16; ++i) high[r] = fmax(high[r], highs[down + 16 * r][i]);
      const f32 shrink = WEIGHT(before, high[r]);
      total[r] *= shrink;
      OWN(c, COLUMNS) sums[r][c] *= shrink;
      OWN(j, 64) weights[down + 16 * r][across + 16 * j] = WEIGHT(scores[r][j], high[r]);
    }
    for (int start = 0; start < 64 && first + start < keys; start += 16) {
      OWN(c, COLUMNS) {
        const i64 key = first + start + down, column = left + across + 16 * c;
        slab[down][across + 16 * c] = key < keys && column < width ? LOAD_KV(ROW(v, key)[column]) : 0;
      }
      BARRIER;
      for (int i = 0; i < 16; ++i) BOTH {
        const f32 weight = weights[down + 16 * r][start + i];
        total[r] += weight;
        OWN(c, COLUMNS) sums[r][c] = fma(weight, slab[i][across + 16 * c], sums[r][c]);
      }
      BARRIER;
    }
  }
  BOTH OWN(c, COLUMNS) {
    const i64 column = left + across + 16 * c;
    if (QUERY < queries && column < width) FINISH(QUERY, column, sums[r][c], total[r]);
  })";

// Sixteen items share a key, then each has one key, then eight share a column of the values.
constexpr std::string_view kSpans = R"(  SHARED f32 dots[GROUP_SIZE][16 + 1];
  SHARED f32 weights[GROUP_SIZE];
  SHARED f32 shared[GROUP_SIZE];
  const i64 first = part * GROUP_SIZE;
  const int count = (int)LESSER(keys - first, GROUP_SIZE);
  for (int j = ITEM / 16; j < count; j += GROUP_SIZE / 16) {
    GLOBAL const KV* key = ROW(k, first + j);
    f32 dot = 0;
    for (i64 d = ITEM % 16; d < depth; d += 16) {
      dot = fma(LOAD(q[q_at + top * q_row + d]), LOAD_KV(key[d]), dot);
    }
    dots[j][ITEM % 16] = dot;
  }
  BARRIER;
  f32 score = -INFINITY;
  if (ITEM < count) {
    f32 dot = 0;
    for (int i = 0; i < 16; ++i) dot += dots[ITEM][i];
    score = SCORE(dot, top, first + ITEM);
  }
  shared[ITEM] = score;
  BARRIER;
  for (int gap = GROUP_SIZE / 2; gap > 0; gap /= 2) {
    if (ITEM < gap) shared[ITEM] = fmax(shared[ITEM], shared[ITEM + gap]);
    BARRIER;
  }
  const f32 high = shared[0];
  weights[ITEM] = WEIGHT(score, high);
  BARRIER;
  GLOBAL f32* own = partial + GROUP * (width + 2);
  for (i64 column = ITEM % 32; column < width + ITEM % 32; column += 32) {
    f32 sum = 0, total = 0;
    for (int j = ITEM / 32; j < count && column < width; j += GROUP_SIZE / 32) {
      sum = fma(weights[j], LOAD_KV(ROW(v, first + j)[column]), sum);
      total += weights[j];
    }
    shared[ITEM] = sum;
    dots[ITEM][0] = total;
    BARRIER;
    if (ITEM < 32 && column < width) {
      for (int i = ITEM + 32; i < GROUP_SIZE; i += 32) {
        sum += shared[i];
        total += dots[i][0];
      }
      if (spans == 1) FINISH(top, column, sum, total);
      else own[2 + column] = sum;
      if (spans > 1 && column == 0) {
        own[0] = high;
        own[1] = total;
      }
    }
    BARRIER;
  })";

constexpr std::string_view kJoin =
    R"(  GLOBAL const f32* all = partial + GROUP * spans * (width + 2);
  for (i64 column = ITEM; column < width; column += GROUP_SIZE) {
    f32 high = -INFINITY, sum = 0, total = 0;
    for (i64 i = 0; i < spans; ++i) high = fmax(high, all[i * (width + 2)]);
    for (i64 i = 0; i < spans; ++i) {
      GLOBAL const f32* own = all + i * (width + 2);
      const f32 shrink = WEIGHT(own[0], high);
      total = fma(shrink, own[1], total);
      sum = fma(shrink, own[2 + column], sum);
    }
    FINISH(top, column, sum, total);
  })";

/// How many columns of y a group computes.
std::int64_t columns_of(const AttentionForm& form) {
  if (form.method == Method::rows || form.width > 64) return 128;
  return form.width > 0 && form.width <= 32 ? 32 : 64;
}

std::string_view load_of_eight(ir::DType dtype) {
  return dtype == ir::DType::f32   ? "vload8(0, p)"
         : dtype == ir::DType::f16 ? "vload_half8(0, (GLOBAL const half*)(p))"
                                   : "as_float8(convert_uint8(vload8(0, p)) << 16)";
}

/// `ROW(x, key)` is the head's start in that row of k or v.
void define_rows(Printer& printer, bool is_paged) {
  if (!is_paged) return printer.define("ROW(x, key)", "(x + x##_at + (key) * x##_row)");
  printer.buffers("const KV", "k_pool v_pool");
  printer.buffers("const int", "slots");
  printer.scalars("past");
  add_index_checks(printer);
  // A wrong slot has failed the request, and reads row 0.
  printer.declare("FUNCTION i64 at_least_0(i64 row) { return row < 0 ? 0 : row; }");
  printer.define("ROW(x, key)",
                 "(((key) < past ? x##_pool + at_least_0(CHECKED(slots[key])) * x##_row "
                 ": x + ((key) - past) * x##_row) + x##_at)");
}

std::int64_t spans_of(const Attention& attention) {
  return std::max<std::int64_t>(ceil_div(attention.keys, kSpanKeys), 1);
}

}  // namespace

bool has_few_queries(const Attention& attention) { return attention.queries <= kFewQueries; }

std::int64_t partial_bytes(const Attention& a) {
  const std::int64_t spans = spans_of(a);
  return spans == 1 ? 0
                    : base::element_count(a.heads.sizes) * a.queries * spans * (a.width + 2) * 4;
}

Source attention_source(const AttentionForm& form) {
  constexpr std::array kNames{"attention_rows", "attention_tiles", "attention_spans",
                              "attention_join"};
  const auto method = static_cast<std::size_t>(form.method);
  Printer printer(kNames[method], form.method == Method::rows ? 1 : kMaxGroupSize);
  printer.define_elements(form.dtype);
  const ir::DType kv = form.paged.value_or(form.dtype);
  printer.define("KV", stored_type(kv));
  printer.define("LOAD_KV(x)", loaded(kv, "(x)"));
  printer.buffers("const S", "q");
  printer.buffers("const KV", "k v");
  printer.buffers("const S", "bias");
  printer.buffers("S", "y");
  printer.buffers("f32", "partial");
  printer.scalars("queries keys depth width spans bias_step has_bias zero_nan selects scale");
  printer.scalars("q_row k_row v_row bias_row y_row parts/ query_tiles/");
  printer.define("BIAS(query, key)",
                 "(has_bias ? LOAD(bias[bias_at + (query) * bias_row + (key) * bias_step]) : 0)");
  printer.define("SCORE(dot, query, key)",
                 "((selects && BIAS(query, key) <= -1e30f ? 0 : dot) * f32_of_bits((u32)scale) + "
                 "BIAS(query, key))");
  printer.define("WEIGHT(score, high)", "exp((score) - (high == -INFINITY ? 0 : high))");
  // Where every weight is 0 so is the sum, unless a value is not finite.
  printer.define(
      "FINISH(query, column, sum, total)",
      "y[y_at + (query) * y_row + column] = "
      "STORE(!(total > 0) && (zero_nan || keys == 0) ? (total == 0 ? sum : 0) : sum / total)");
  printer.define("QUERIES", form.method == Method::tiles ? kTileQueries : 1);
  if (form.method <= Method::tiles) printer.define("COLUMNS", columns_of(form));
  if (form.method == Method::tiles) {
    printer.define("BOTH", "UNROLL for (int r = 0; r < 2; ++r)");
    printer.define("QUERY", "(top + down + 16 * r)");
    printer.define("OWN(i, all)", "UNROLL for (int i = 0; i < all / 16; ++i)");
  } else if (form.method == Method::rows) {
    printer.define("LOAD8(p)", load_of_eight(form.dtype));
    printer.define("LOAD8_KV(p)", load_of_eight(kv));
  }
  printer.print(R"(  i64 rest = GROUP;
  const i64 part = PEEL(rest, parts);
  const i64 top = PEEL(rest, query_tiles) * QUERIES;
)");
  printer.print(print_layout(printer, printed_rank(form.batch_rank), {"q", "k", "v", "bias", "y"}));
  define_rows(printer, form.paged.has_value());
  printer.print(std::array{kRows, kTiles, kSpans, kJoin}[method]);
  return printer.source();
}

Grid attention_grid(const AttentionForm& form, const Attention& a) {
  const std::int64_t parts = form.method == Method::spans  ? spans_of(a)
                             : form.method == Method::join ? 1
                                                           : ceil_div(a.width, columns_of(form));
  const std::int64_t tiles = ceil_div(a.queries, form.method == Method::tiles ? kTileQueries : 1);
  Grid grid{base::element_count(a.heads.sizes) * tiles * parts,
            {a.queries, a.keys, a.head_size, a.width, spans_of(a), a.bias_step, a.has_bias,
             a.zero_nan, a.selects, std::bit_cast<std::uint32_t>(a.scale)}};
  for (const std::int64_t stride : a.rows) grid.add({stride});
  grid.add_divisor(parts);
  grid.add_divisor(tiles);
  add_layout(grid, printed_rank(form.batch_rank), a.heads);
  if (form.paged) grid.add({a.past, a.pool_rows});
  return grid;
}

}  // namespace plait::gpu::kernels
