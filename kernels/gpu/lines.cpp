#include "kernels/gpu/lines.h"

#include <algorithm>
#include <bit>

#include "base/fault.h"
#include "graph/ir/bytes.h"
#include "kernels/gpu/elements.h"
#include "kernels/gpu/runs.h"

namespace plait::gpu::kernels {
namespace {

using base::str;
using ir::DType;
using ir::Op;

// An item sums no more elements in one run, since a long f32 sum loses its small terms.
constexpr std::int64_t kRun = 128;

/// A kernel in which each team has piece number `line` of the tensor: `n` elements, `AT(j)`.
/// `FOLD(total, COMBINE, start, term)` gives all its items the total of a term in j, of type A.
Printer team_printer(std::string_view name, DType dtype, DType total) {
  Printer printer(name, kMaxGroupSize);
  printer.define_elements(dtype);
  printer.define("A", value_type(total));
  printer.define("RUN", kRun);
  printer.define("AT(j)", "(line_at + (j) * inner)");
  printer.define("PLUS(a, b)", combination(Op::add, total));
  printer.define("FOLD(total, COMBINE, start, term)", R"(A total = start; \
  for (i64 first = lane; first < n; first += RUN * team) { \
    A run = start; \
    for (i64 j = first, end = LESSER(n, first + RUN * team); j < end; j += team) { \
      const A next = term; \
      run = COMBINE(run, next); \
    } \
    total = COMBINE(total, run); \
  } \
  JOIN(total, COMBINE))");
  printer.scalars("lines team_bits length piece inner/ pieces/");
  // Shuffles join the items of a subgroup. If that leaves several parts, they are joined in two
  // stages, which need fewer barriers than a tree, whose loop PoCL 7.1 also compiles wrongly.
  printer.define("JOIN(total, COMBINE)", R"(UNROLL for (int mask = 1; mask < LANES; mask *= 2) { \
    const A next = SHUFFLE(total, mask); \
    if (mask >= spacing && mask < team * spacing) total = COMBINE(total, next); \
  } \
  if (LANES == 1 || parts > 1) { \
    shared[ITEM] = total; \
    BARRIER; \
    for (int i = 16; part < 16 && i < parts; i += 16) { \
      const A next = shared[ITEM + i * gap]; \
      shared[ITEM] = total = COMBINE(total, next); \
    } \
    BARRIER; \
    total = shared[ITEM - part * gap]; \
    for (int i = 1; i < LESSER(parts, 16); ++i) { \
      const A next = shared[ITEM + (i - part) * gap]; \
      total = COMBINE(total, next); \
    } \
    BARRIER; \
  })");
  // Neighbouring items read neighbouring elements, whether of one line or of several.
  printer.print(R"(  SHARED A shared[GROUP_SIZE];
  const int team = 1 << (int)team_bits, teams = GROUP_SIZE >> (int)team_bits;
  const int spacing = inner == 1 ? 1 : teams;
  const int lane = inner == 1 ? ITEM & (team - 1) : ITEM / teams;
  const i64 line = GROUP * teams + (inner == 1 ? ITEM >> (int)team_bits : ITEM & (teams - 1));
  const int gap = spacing < LANES ? LANES : spacing, parts = team * spacing / gap, part = lane * spacing / gap;
)");
  printer.print(R"(  i64 outer = line;
  const i64 column = PEEL(outer, inner);
  const i64 start = PEEL(outer, pieces) * piece;
  const i64 line_at = (outer * length + start) * inner + column;
  const i64 n = line < lines ? LESSER(piece, length - start) : 0;
)");
  return printer;
}

std::int64_t team_of(const Lines& lines) {
  constexpr std::int64_t kEach = 8;
  constexpr std::int64_t kNeighbours = 32;
  const auto power = [](std::int64_t least, std::int64_t most) {
    return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(std::min(least, most)));
  };
  return power(ceil_div(lines.length, kEach), kMaxGroupSize / power(lines.inner, kNeighbours));
}

Grid team_grid(const Lines& lines, std::int64_t pieces) {
  const std::int64_t team = team_of(lines);
  const std::int64_t count = lines.outer * pieces * lines.inner;
  Grid grid{
      ceil_div(count, kMaxGroupSize / team),
      {count, std::countr_zero<std::uint64_t>(team), lines.length, ceil_div(lines.length, pieces)}};
  grid.add_divisor(lines.inner);
  grid.add_divisor(pieces);
  return grid;
}

/// Defines COMBINE and its identity NONE for a reduction or a scan.
void define_combination(Printer& printer, Op op, DType dtype) {
  const auto define = [&](Op binary, const std::string& identity) {
    printer.define("COMBINE(a, b)", combination(binary, sum_type(dtype)));
    printer.define("NONE", str("(A)", identity));
  };
  switch (op) {
    case Op::cumprod:
    case Op::reduce_prod: return define(Op::mul, "1");
    case Op::reduce_min: return define(Op::min, extreme(dtype, 1));
    case Op::reduce_max: return define(Op::max, extreme(dtype, -1));
    case Op::log_cumsum_exp: return define(op, extreme(dtype, -1));
    default: return define(Op::add, "0");
  }
}

}  // namespace

Lines Lines::along(Extents extents, std::size_t first, std::size_t end) {
  return {base::element_count(extents.first(first)),
          base::element_count(extents.subspan(first, end - first)),
          base::element_count(extents.subspan(end))};
}

Grid lines_grid(const Lines& lines) { return team_grid(lines, 1); }

Source softmax_source(DType dtype) {
  Printer printer = team_printer("softmax", dtype, dtype);
  printer.buffers("const S", "x");
  printer.buffers("S", "y");
  printer.print(R"(  FOLD(top, fmax, -INFINITY, LOAD(x[AT(j)]));
  FOLD(sum, PLUS, 0, exp(LOAD(x[AT(j)]) - top));
  for (i64 j = lane; j < n; j += team) y[AT(j)] = STORE(exp(LOAD(x[AT(j)]) - top) / sum);)");
  return printer.source();
}

Source scan_source(DType dtype, Op op) {
  Printer printer = team_printer("scan", dtype, sum_type(dtype));
  define_combination(printer, op, dtype);
  printer.buffers("const S", "x");
  printer.buffers("S", "y");
  printer.define("EACH_OWN(then)",
                 "for (i64 j = lane * share; j < LESSER(n, lane * share + share); ++j) { "
                 "const A next = LOAD(x[AT(j)]); total = COMBINE(total, next); then; }");
  printer.print("  const i64 share = (n + team - 1) >> (int)team_bits;\n  A total = NONE;\n");
  printer.print(R"(  EACH_OWN((void)0)
  shared[ITEM] = total;
  BARRIER;
  total = NONE;
  for (int before = lane; before > 0; --before) {
    const A next = shared[ITEM - before * spacing];
    total = COMBINE(total, next);
  }
  EACH_OWN(y[AT(j)] = STORE(total)))");
  return printer.source();
}

Source norm_source(DType dtype, Op op) {
  Printer printer = team_printer(ir::info(op).name, dtype, dtype);
  printer.buffers("const S", "x scale shift");
  printer.buffers("S", "y");
  printer.scalars("epsilon operands");
  printer.define("EPSILON", from_bits(sum_type(dtype), "epsilon"));
  printer.define("WIDTH", run_width(dtype));
  declare_run(printer, "Run", dtype, run_width(dtype));
  printer.define("X", "LOAD(run.each[i])");
  // As `FOLD`, but an item takes neighbouring elements.
  printer.define("SUM(total, term)", R"(A total = 0; \
  for (i64 first = lane * WIDTH; first < n; first += RUN * team) { \
    A some = 0; \
    for (i64 j = first, end = LESSER(n, first + RUN * team); j < end; j += team * WIDTH) { \
      const Run run = read_Run(x + line_at + j, n - j, 1); \
      UNROLL for (int i = 0; i < WIDTH; ++i) some += j + i < n ? term : 0; \
    } \
    total += some; \
  } \
  JOIN(total, PLUS))");
  if (op == Op::layer_norm) {
    // A large mean is rounded; centring a second time takes that error out.
    printer.define("CENTRED", "(X - mean - rest)");
    printer.print(R"(  SUM(mean, X);
  mean /= (A)length;
  SUM(rest, X - mean);
  rest /= (A)length;
)");
  } else {
    printer.define("CENTRED", "X");
  }
  printer.print(R"(  SUM(squares, CENTRED * CENTRED);
  const A factor = 1 / sqrt(squares / (A)length + EPSILON);
  for (i64 j = lane * WIDTH; j < n; j += team * WIDTH) {
    Run run = read_Run(x + line_at + j, n - j, 1);
    const Run scales = read_Run(scale + j, operands > 1 ? n - j : 0, 1);
    const Run shifts = read_Run(shift + j, operands > 2 ? n - j : 0, 1);
    UNROLL for (int i = 0; i < WIDTH; ++i) {
      A value = CENTRED * factor;
      if (operands > 1) value *= LOAD(scales.each[i]);
      if (operands > 2) value += LOAD(shifts.each[i]);
      run.each[i] = STORE(value);
    }
    write_Run(y + line_at + j, n - j, 1, run);
  })");
  return printer.source();
}

Grid norm_grid(const Lines& lines, DType dtype, double epsilon, int operands) {
  Grid grid = lines_grid(lines);
  grid.add({dtype == DType::f64 ? std::bit_cast<std::int64_t>(epsilon)
                                : std::bit_cast<std::uint32_t>(static_cast<float>(epsilon)),
            operands});
  return grid;
}

Source top_source(DType dtype) {
  Printer printer = team_printer("top_k", dtype, DType::i64);
  printer.buffers("const S", "x");
  printer.buffers("i64", "y");
  printer.scalars("width count largest");
  printer.declare(
      R"(FUNCTION int precedes(GLOBAL const S* words, i64 i, i64 j, i64 width, int largest) {
  for (i64 w = 0; w < width; ++w) {
    const T a = LOAD(words[i * width + w]), b = LOAD(words[j * width + w]);
    if (a < b || (a == a && b != b)) return !largest;
    if (b < a || (b == b && a != a)) return largest;
  }
  return i < j;
})");
  printer.define("PRECEDES(i, j)", "precedes(x + line_at * width, i, j, width, (int)largest)");
  printer.define("EARLIER(a, b)", "(a < 0 || (b >= 0 && PRECEDES(b, a)) ? b : a)");
  printer.print(R"(  i64 last = -1;
  for (i64 k = 0; k < count; ++k) {
    FOLD(best, EARLIER, -1, last < 0 || PRECEDES(last, j) ? j : -1);
    if (lane == 0 && line < lines) y[line * count + k] = best;
    last = best;
  })");
  return printer.source();
}

Grid top_grid(const Lines& words, std::int64_t count, bool largest) {
  Grid grid = lines_grid({words.outer, words.length});
  grid.add({words.inner, count, largest});
  return grid;
}

Source reduce_source(DType dtype, Op op) {
  const DType total = sum_type(dtype);
  Printer printer = team_printer(ir::info(op).name, dtype, total);
  define_combination(printer, op, dtype);
  printer.define("FINISH(a, b)", op == Op::reduce_mean ? combination(Op::div, total) : "(a)");
  printer.buffers("const S", "x");
  printer.buffers("const A", "earlier");
  printer.buffers("A", "later");
  printer.buffers("S", "y");
  printer.scalars("is_first is_last terms");
  printer.print(R"(  FOLD(total, COMBINE, NONE, is_first ? (A)LOAD(x[AT(j)]) : earlier[AT(j)]);
  if (lane == 0 && line < lines) {
    if (is_last) y[line] = STORE(FINISH(total, (A)terms));
    else later[line] = total;
  })");
  return printer.source();
}

std::int64_t pieces_of(const Lines& lines) {
  const std::int64_t most = kRun * team_of(lines);
  return std::max<std::int64_t>(ceil_div(lines.length, most), 1);
}

Grid reduce_grid(const Pass& pass) {
  Grid grid = team_grid(pass.lines, pieces_of(pass.lines));
  grid.add({pass.is_first, pass.is_last, pass.terms});
  return grid;
}

}  // namespace plait::gpu::kernels
