#include "kernels/gpu/attention.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "base/fault.h"
#include "graph/ir/bytes.h"
#include "kernels/gpu/attention_bodies.h"
#include "kernels/gpu/elements.h"
#include "kernels/gpu/indexing.h"
#include "kernels/gpu/runs.h"

namespace plait::gpu::kernels {
namespace {

using Method = AttentionForm::Method;

constexpr std::int64_t kSpanKeys = kMaxGroupSize;
constexpr std::int64_t kFewQueries = 4;
// Larger heads would not stay in the registers.
constexpr std::int64_t kLargestTensorHead = 128;

/// How many queries a group takes.
std::int64_t queries_of(Method method) {
  return method == Method::tiles ? 32 : method == Method::tensor_cores ? 64 : 1;
}

/// How many columns of y a group computes.
std::int64_t columns_of(const AttentionForm& form) {
  if (form.method == Method::tensor_cores) return ceil_div(form.width, 16) * 16;
  if (form.width > 64) return 128;
  return form.width > 0 && form.width <= 32 ? 32 : 64;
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

bool suits_tensor_cores(const AttentionForm& form) {
  return ir::size_of(form.dtype) == 2 && form.paged.value_or(form.dtype) == form.dtype &&
         std::min(form.head_size, form.width) > 0 &&
         std::max(form.head_size, form.width) <= kLargestTensorHead;
}

// The shortest requests to an encoder go with the others, in one launch.
bool has_few_queries(const Attention& attention) {
  return attention.queries <= kFewQueries && attention.keys > kFewQueries;
}

std::int64_t partial_bytes(const Attention& a) {
  const std::int64_t spans = spans_of(a);
  return spans == 1 ? 0
                    : base::element_count(a.heads.sizes) * a.queries * spans * (a.width + 2) * 4;
}

Source attention_source(const AttentionForm& form) {
  constexpr std::array kNames{"attention_tiles", "attention_tensor_cores", "attention_spans",
                              "attention_join"};
  const auto method = static_cast<std::size_t>(form.method);
  Printer printer(kNames[method], form.method == Method::tensor_cores ? 128 : kMaxGroupSize);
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
  printer.define("QUERIES", queries_of(form.method));
  const int run = form.method == Method::tiles ? 4 : 8;
  declare_run(printer, "Run", form.dtype, run);
  declare_run(printer, "KvRun", kv, run);
  printer.define("EACH_OF_RUN(i)", numbered("UNROLL for (int i = 0; i < #; ++i)", run));
  if (form.method <= Method::tensor_cores) printer.define("COLUMNS", columns_of(form));
  if (form.method == Method::tiles) {
    printer.define("RESIDENT", 2);
    printer.define("BOTH", "UNROLL for (int r = 0; r < 2; ++r)");
    printer.define("QUERY", "(top + down + 16 * r)");
    printer.define("OWN(i, all)", "UNROLL for (int i = 0; i < all / 16; ++i)");
  } else if (form.method == Method::tensor_cores) {
    printer.define("RESIDENT", std::max(form.head_size, form.width) <= 80 ? 3 : 2);
    printer.define("RESIDENT_WITH_TABLE", "RESIDENT");
    printer.define("DEPTH", ceil_div(form.head_size, 16) * 16);
    printer.define("TYPE", base::str("\"", form.dtype, "\""));
  }
  printer.print(R"(  i64 rest = GROUP;
  const i64 part = PEEL(rest, parts);
  const i64 top = PEEL(rest, query_tiles) * QUERIES;
)");
  printer.print(print_layout(printer, printed_rank(form.batch_rank), {"q", "k", "v", "bias", "y"}));
  define_rows(printer, form.paged.has_value());
  printer.print(attention_body(form.method));
  return printer.source();
}

Grid attention_grid(const AttentionForm& form, const Attention& a) {
  const std::int64_t parts = form.method == Method::spans  ? spans_of(a)
                             : form.method == Method::join ? 1
                                                           : ceil_div(a.width, columns_of(form));
  const std::int64_t tiles = ceil_div(a.queries, queries_of(form.method));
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
