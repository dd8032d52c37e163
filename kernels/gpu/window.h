// Kernels that visit a window for each element of y. Images are [batch, pixels..., channels].
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/gpu/epilogue.h"

namespace plait::gpu::kernels {

/// With more, the arguments would not fit.
inline constexpr int kMaxWindowAxes = 6;

struct WindowAxis {
  std::int64_t in = 1;
  std::int64_t out = 1;
  std::int64_t window = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;
};
using Window = std::vector<WindowAxis>;

/// Adds the fields of each axis as parameters, with its number after their names. Returns how many
/// axes those are: a line is printed as a picture of one row.
int print_window(Printer& printer, int axes);
void add_window(Grid& grid, const Window& window);

/// From x to y, which has `count` elements.
Source pool_source(ir::DType dtype, ir::Op op, int axes);
Grid pool_grid(const Window& window, std::int64_t count, std::int64_t channels, bool count_pads);

/// A convolution whose groups are too narrow for a matmul, such as a depthwise one. Its
/// buffers are x, the weights as [taps, channels of a group, filters], and the epilogue's.
Source direct_source(ir::DType dtype, int axes, const Epilogue& epilogue);
Grid direct_grid(const Window& window, std::int64_t count, std::int64_t channels,
                 std::int64_t filters, std::int64_t groups, const Epilogue& epilogue);

}  // namespace plait::gpu::kernels
