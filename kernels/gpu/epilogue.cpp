#include "kernels/gpu/epilogue.h"

#include "base/fault.h"

namespace plait::gpu::kernels {

std::string print_epilogue(Printer& printer, const Epilogue& epilogue) {
  printer.buffers("const S", "bias residual");
  printer.buffers("S", "y");
  printer.scalars("has_bias has_residual has_relu");
  const std::string_view start = R"(  if (has_bias) sum += LOAD(bias[bias_at]);
  if (has_residual) sum += LOAD(residual[at]);
  if (has_relu && sum < 0) sum = 0;
)";
  if (epilogue.fused_activation.operations.empty())
    return base::str(start, "  y[at] = STORE(sum);\n");
  return base::str(start, "  const T v0 = sum;\n",
                   print_formula(printer, epilogue.fused_activation), "  y[at] = STORE(result);\n");
}

void add_epilogue(Grid& grid, const Epilogue& epilogue) {
  grid.add({epilogue.bias, epilogue.residual, epilogue.relu});
  for (const std::int64_t literal : epilogue.fused_activation.literals) grid.add({literal});
}

Source finish_source(const Traits& traits, ir::DType dtype, const Epilogue& epilogue) {
  Printer printer = map_printer("finish", traits);
  printer.define_elements(dtype);
  printer.buffers("const S", "x");
  printer.scalars("columns/");
  printer.print(base::str(R"(  EACH(at) {
  i64 row = at;
  const i64 bias_at = PEEL(row, columns);
  T sum = LOAD(x[at]);
)",
                          print_epilogue(printer, epilogue), "  }"));
  return printer.source();
}

Grid finish_grid(const Epilogue& epilogue, std::int64_t count, std::int64_t columns) {
  Grid grid = map_grid(count);
  grid.add_divisor(columns);
  add_epilogue(grid, epilogue);
  return grid;
}

}  // namespace plait::gpu::kernels
