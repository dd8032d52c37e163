#include "kernels/gpu/indexing.h"

#include <algorithm>

#include "base/fault.h"
#include "kernels/gpu/elements.h"
#include "kernels/gpu/runs.h"

namespace plait::gpu::kernels {

void add_index_checks(Printer& printer) {
  printer.buffers("i64", "fault");
  printer.scalars("size tag");
  printer.define("CHECKED(index)", "checked(index, size, fault, (int)tag)");
  printer.declare(R"(FUNCTION i64 checked(i64 index, i64 size, GLOBAL i64* fault, int tag) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  if (compare_exchange((GLOBAL int*)fault, 0, tag) == 0) {
    fault[1] = index;
    fault[2] = size;
  }
  return -1;
})");
}

Source gather_source(ir::DType dtype, ir::DType index) {
  Printer printer = map_printer("gather");
  printer.define_elements(bits_type(dtype));
  printer.buffers("const S", "x");
  printer.buffers(base::str("const ", stored_type(index)), "indices");
  printer.buffers("S", "y");
  printer.scalars("inner runs/ picks/");
  add_index_checks(printer);
  printer.define("WIDTH", run_width(dtype));
  declare_run(printer, "Run", bits_type(dtype), run_width(dtype));
  printer.print(R"(  EACH(i) {
    i64 rest = i;
    const i64 column = PEEL(rest, runs) * WIDTH, at = rest * inner + column, n = inner - column;
    const i64 row = CHECKED(indices[PEEL(rest, picks)]);
    write_Run(y + at, n, 1, read_Run(x + (rest * size + row) * inner + column, row < 0 ? 0 : n, 1));
  })");
  return printer.source();
}

Grid gather_grid(ir::DType dtype, const Lines& x, std::int64_t picks) {
  const std::int64_t runs = ceil_div(x.inner, run_width(dtype));
  Grid grid = map_grid(x.outer * picks * runs, /*heavy=*/true);
  grid.add({x.inner});
  grid.add_divisor(runs);
  grid.add_divisor(picks);
  grid.add({x.length});
  return grid;
}

// An item owns one column of some rows, and reads all the indices. So updates of one element keep
// their order, and need no atomics.
Source scatter_source(ir::DType dtype, std::optional<ir::Op> combine) {
  Printer printer = map_printer("scatter");
  printer.define_elements(combine ? dtype : bits_type(dtype));
  printer.define("COMBINE(a, b)", combine ? combination(*combine, dtype) : "(b)");
  printer.buffers("const i64", "indices");
  printer.buffers("const S", "updates");
  printer.buffers("S", "y");
  printer.scalars("inner/ picks share");
  add_index_checks(printer);
  printer.print(R"(  EACH(i) {
    i64 part = i;
    const i64 column = PEEL(part, inner);
    for (i64 k = 0; k < picks; ++k) {
      const i64 row = CHECKED(indices[k]);
      if (row < 0) break;
      if (row < part * share || row >= part * share + share) continue;
      const T old = LOAD(y[row * inner + column]), update = LOAD(updates[k * inner + column]);
      y[row * inner + column] = STORE(COMBINE(old, update));
    }
  })");
  return printer.source();
}

Grid scatter_grid(const Traits& traits, std::int64_t size, std::int64_t inner, std::int64_t picks) {
  const std::int64_t items = std::int64_t{traits.compute_units} * kMaxGroupSize;
  const std::int64_t parts = std::clamp<std::int64_t>(items / inner, 1, size);
  Grid grid = map_grid(parts * inner, true);
  grid.add_divisor(inner);
  grid.add({picks, ceil_div(size, parts), size});
  return grid;
}

}  // namespace plait::gpu::kernels
