#include "kernels/gpu/epilogue.h"

#include "base/fault.h"
#include "kernels/gpu/runs.h"

namespace plait::gpu::kernels {

std::string print_epilogue(Printer& printer, const Epilogue& epilogue, std::string_view target) {
  printer.buffers("const S", "bias residual");
  printer.buffers("S", "y");
  printer.scalars("has_bias has_residual has_relu");
  const std::string_view start = R"(  if (has_bias) sum += LOAD(bias[bias_at]);
  if (has_residual) sum += LOAD(residual[at]);
  if (has_relu && sum < 0) sum = 0;
)";
  if (epilogue.fused_activation.operations.empty())
    return base::str(start, "  ", target, " = STORE(sum);\n");
  return base::str(start, "  const T v0 = sum;\n",
                   print_formula(printer, epilogue.fused_activation), "  ", target,
                   " = STORE(result);\n");
}

void add_epilogue(Grid& grid, const Epilogue& epilogue) {
  grid.add({epilogue.bias, epilogue.residual, epilogue.relu});
  for (const std::int64_t literal : epilogue.fused_activation.literals) grid.add({literal});
}

Source finish_source(ir::DType dtype, const Epilogue& epilogue) {
  Printer printer = map_printer("finish");
  printer.define_elements(dtype);
  printer.buffers("const S", "x");
  printer.scalars("columns runs/");
  printer.define("WIDTH", run_width(dtype));
  declare_run(printer, "Run", dtype, run_width(dtype));
  printer.print(base::str(R"(  EACH(i) {
  i64 row = i;
  const i64 column = PEEL(row, runs) * WIDTH, first = row * columns + column, n = columns - column;
  Run run = read_Run(x + first, n, 1);
  UNROLL for (int j = 0; j < WIDTH; ++j) {
  const i64 at = first + LESSER(j, n - 1), bias_at = column + LESSER(j, n - 1);
  T sum = LOAD(run.each[j]);
)",
                          print_epilogue(printer, epilogue, "run.each[j]"),
                          "  }\n  write_Run(y + first, n, 1, run);\n  }"));
  return printer.source();
}

Grid finish_grid(ir::DType dtype, const Epilogue& epilogue, std::int64_t rows,
                 std::int64_t columns) {
  const std::int64_t runs = ceil_div(columns, run_width(dtype));
  Grid grid = map_grid(rows * runs, /*heavy=*/true);
  grid.add({columns});
  grid.add_divisor(runs);
  add_epilogue(grid, epilogue);
  return grid;
}

}  // namespace plait::gpu::kernels
