#include "kernels/gpu/window.h"

#include <algorithm>

#include "base/fault.h"
#include "kernels/gpu/elements.h"

namespace plait::gpu::kernels {
namespace {

using base::str;

constexpr int kLeastAxes = 2;

/// Prints the start of a loop over y, in which `channel` is one of `channels`. Returns the heads of
/// the loops over the part of the window that lies on the input, each with its `pixel` and `tap`.
/// The padding, however wide, costs nothing.
std::string print_loops(Printer& printer, int axes) {
  printer.declare(R"(FUNCTION i64 taps_within(i64 distance, i64 dilation, i64 window) {
  if (distance <= 0) return 0;
  return LESSER(dilation == 1 ? distance : (distance - 1) / dilation + 1, window);
})");
  printer.print("  EACH(at) {\n  i64 image = at;\n  const i64 channel = PEEL(image, channels);\n");
  std::string loops;
  std::string pixel = "image";
  std::string tap = "0";
  for (int axis = 0; axis < axes; ++axis) {
    printer.print(numbered(R"(  const i64 origin# = PEEL(image, out#) * stride# - before#;
  const i64 first# = taps_within(-origin#, dilation#, window#);
  const i64 end# = taps_within(in# - origin#, dilation#, window#);
)",
                           axes - 1 - axis));
    loops += numbered("  for (i64 tap# = first#; tap# < end#; ++tap#)\n", axis);
    pixel = str("(", pixel, numbered(" * in# + origin# + tap# * dilation#)", axis));
    tap = str("(", tap, numbered(" * window# + tap#)", axis));
  }
  return str(loops, "  {\n    const i64 pixel = ", pixel, ", tap = ", tap, ";\n");
}

}  // namespace

int print_window(Printer& printer, int axes) {
  axes = std::max(axes, kLeastAxes);
  for (int axis = 0; axis < axes; ++axis)
    printer.scalars(numbered("out#/ window#/ in# stride# dilation# before# after#", axis));
  return axes;
}

void add_window(Grid& grid, const Window& window) {
  for (auto i = std::min<std::int64_t>(std::ssize(window) - kLeastAxes, 0); i < std::ssize(window);
       ++i) {
    const WindowAxis axis = i < 0 ? WindowAxis() : window[i];
    grid.add_divisor(axis.out);
    grid.add_divisor(axis.window);
    grid.add({axis.in, axis.stride, axis.dilation, axis.before, axis.after});
  }
}

Source pool_source(ir::DType dtype, ir::Op op, int axes) {
  const bool picks = op == ir::Op::max_pool;
  const ir::DType total = picks ? dtype : sum_type(dtype);
  Printer printer = map_printer(ir::info(op).name);
  printer.define_elements(dtype);
  printer.define("A", value_type(total));
  printer.define("COMBINE(a, b)", combination(picks ? ir::Op::max : ir::Op::add, total));
  printer.buffers("const S", "x");
  printer.buffers("S", "y");
  printer.scalars("channels/ count_pads");
  axes = print_window(printer, axes);
  const std::string loops = print_loops(printer, axes);
  printer.print(str("  A total = ", picks ? extreme(dtype, -1) : "0", ";\n", loops,
                    R"(    const A next = LOAD(x[pixel * channels + channel]);
    total = COMBINE(total, next);
  }
)"));
  if (!picks) {
    printer.define("MEAN(a, b)", combination(ir::Op::div, total));
    printer.print("  i64 terms = 1;\n");
    for (int axis = 0; axis < axes; ++axis) {
      printer.print(numbered(
          "  terms *= count_pads ? taps_within(in# + after# - origin#, dilation#, window#) "
          ": end# - first#;\n",
          axis));
    }
    printer.print("  total = MEAN(total, (A)terms);\n");
  }
  printer.print("  y[at] = STORE(total);\n  }");
  return printer.source();
}

Grid pool_grid(const Window& window, std::int64_t count, std::int64_t channels, bool count_pads) {
  Grid grid = map_grid(count, true);
  grid.add_divisor(channels);
  grid.add({count_pads});
  add_window(grid, window);
  return grid;
}

Source direct_source(ir::DType dtype, int axes, const Epilogue& epilogue) {
  Printer printer = map_printer("direct_conv");
  printer.define_elements(dtype);
  printer.buffers("const S", "x w");
  printer.scalars("channels/ group_filters/ depth x_pixel");
  const std::string loops = print_loops(printer, print_window(printer, axes));
  printer.print(str(R"(  const i64 bias_at = channel;
  i64 group = channel;
  PEEL(group, group_filters);
  T sum = 0;
)",
                    loops, R"(    for (i64 k = 0; k < depth; ++k) {
      sum = fma(LOAD(x[pixel * x_pixel + group * depth + k]), LOAD(w[(tap * depth + k) * channels + channel]), sum);
    }
  }
)",
                    print_epilogue(printer, epilogue), "  }"));
  return printer.source();
}

Grid direct_grid(const Window& window, std::int64_t count, std::int64_t channels,
                 std::int64_t filters, std::int64_t groups, const Epilogue& epilogue) {
  Grid grid = map_grid(count, true);
  grid.add_divisor(filters);
  grid.add_divisor(filters / groups);
  grid.add({channels / groups, channels});
  add_window(grid, window);
  add_epilogue(grid, epilogue);
  return grid;
}

}  // namespace plait::gpu::kernels
