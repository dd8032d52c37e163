#include "kernels/gpu/chain.h"

#include <algorithm>

#include "base/fault.h"
#include "graph/ir/bytes.h"
#include "kernels/gpu/elements.h"
#include "kernels/gpu/layout.h"
#include "kernels/gpu/runs.h"

namespace plait::gpu::kernels {
namespace {

using Access = Formula::Access;
using base::str;

std::string definition(ir::DType dtype, std::string_view name, std::string_view value) {
  return str("  const ", value_type(dtype), " ", name, " = ", value, ";\n");
}

/// How many elements an item takes: as many of the widest as one load gives, up to 8.
int width_of(const Formula& formula) {
  int width = std::min(run_width(formula.operations.back().dtype), 8);
  for (const auto& [dtype, access] : formula.inputs) {
    if (access <= Access::broadcast) width = std::min(width, run_width(dtype));
  }
  return width;
}

}  // namespace

std::string print_formula(Printer& printer, const Formula& formula) {
  std::string text;
  std::vector<ir::DType> types;
  for (const auto& [dtype, access] : formula.inputs) {
    if (access == Access::literal) {
      const std::string bits = str("literal", types.size());
      printer.scalars(bits);
      text += definition(dtype, str("v", types.size()), from_bits(dtype, bits));
    }
    types.push_back(dtype);
  }
  for (const auto& [op, dtype, operands, variant] : formula.operations) {
    std::vector<std::string> names;
    for (const int operand : operands) names.push_back(str("v", operand));
    const ir::DType from = types[operands.back()];
    const std::string value =
        op == ir::Op::cast ? converted(from, dtype, names[0]) : applied(op, from, names, variant);
    text += definition(dtype, str("v", types.size()), rounded(dtype, value));
    types.push_back(dtype);
  }
  return text + definition(types.back(), "result", str("v", types.size() - 1));
}

Source chain_source(const Formula& formula, int rank) {
  Printer printer = map_printer("chain");
  const int width = width_of(formula);
  std::string reads;
  std::string loads;
  std::vector<std::string> broadcast;
  for (std::int64_t i = 0; i < std::ssize(formula.inputs); ++i) {
    const auto& [dtype, access] = formula.inputs[i];
    if (access == Access::literal) continue;
    const std::string name = str("x", i);
    printer.buffers(str("const ", stored_type(dtype)), name);
    if (access == Access::broadcast) broadcast.push_back(name);
    if (access != Access::single) {
      declare_run(printer, str("Run", i), dtype, width);
      reads += numbered(access == Access::dense
                            ? "  const Run# run# = read_Run#(x# + first, n, 1);\n"
                            : "  const Run# run# = read_Run#(x# + x#_at, n, x#_step);\n",
                        i);
    }
    const char* element = access == Access::single ? "x#[0]" : "run#.each[j]";
    loads += definition(dtype, str("v", i), loaded(dtype, numbered(element, i)));
  }
  const ir::DType dtype = formula.operations.back().dtype;
  printer.buffers(stored_type(dtype), "y");
  declare_run(printer, "Run", dtype, width);
  printer.print(str("  EACH(i) {\n", print_runs(printer, rank, width, broadcast), reads));
  printer.print(str("  Run run;\n  UNROLL for (int j = 0; j < WIDTH; ++j) {\n", loads,
                    print_formula(printer, formula), "  run.each[j] = ", stored(dtype, "result"),
                    ";\n  }\n  write_Run(y + first, n, 1, run);\n  }"));
  return printer.source();
}

Grid chain_grid(const Formula& formula, std::span<const Extents> inputs, Extents output) {
  Layout layout{{output.begin(), output.end()}};
  auto next = inputs.begin();
  for (const Formula::Input& input : formula.inputs) {
    if (input.access == Access::broadcast)
      layout.strides.push_back(broadcast_strides(*next, output.size()));
    if (input.access != Access::literal) ++next;
  }
  Grid grid = runs_grid(static_cast<int>(output.size()), width_of(formula), layout);
  grid.scalars.insert(grid.scalars.end(), formula.literals.begin(), formula.literals.end());
  return grid;
}

}  // namespace plait::gpu::kernels
