#include "kernels/gpu/packing.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "kernels/gpu/elements.h"

namespace plait::gpu::kernels {
namespace {

template <std::size_t kSize>
void pack_as(const Packing& p, const std::byte* source, std::byte* to) {
  for (std::int64_t batch = 0; batch < p.batch.size; ++batch) {
    for (std::int64_t left = 0; left < p.columns.size; left += p.width) {
      const std::int64_t filled = std::min(p.width, p.columns.size - left);
      for (std::int64_t row = 0; row < p.taps.size * p.size_k.size; ++row, to += p.width * kSize) {
        const std::int64_t at = batch * p.batch.stride + left * p.columns.stride +
                                row / p.size_k.size * p.taps.stride +
                                row % p.size_k.size * p.size_k.stride;
        for (std::int64_t j = 0; j < filled; ++j)
          std::memcpy(to + j * kSize, source + (at + j * p.columns.stride) * kSize, kSize);
      }
    }
  }
}

}  // namespace

std::int64_t Packing::each() const {
  return columns.size == 0 ? 0 : ceil_div(columns.size, width) * taps.size * size_k.size * width;
}

std::shared_ptr<std::byte> pack(const Packing& packing, ir::DType dtype, const std::byte* source) {
  const std::size_t size = ir::size_of(dtype);
  std::shared_ptr<std::byte> packed = base::allocate(packing.total() * size);
  std::memset(packed.get(), 0, packing.total() * size);
  const auto pack_all = size == 1   ? pack_as<1>
                        : size == 2 ? pack_as<2>
                        : size == 4 ? pack_as<4>
                                    : pack_as<8>;
  pack_all(packing, source, packed.get());
  return packed;
}

Source pack_source(const Traits& traits, ir::DType dtype) {
  Printer printer = map_printer("pack", traits);
  printer.define_elements(bits_type(dtype));
  printer.buffers("const S", "x");
  printer.buffers("S", "y");
  printer.scalars("batch columns x_batch x_tap x_depth x_column width/ depth/ taps/ panels/");
  printer.print(R"(  EACH(i) {
    i64 rest = i, column = PEEL(rest, width);
    i64 at = PEEL(rest, depth) * x_depth;
    at += PEEL(rest, taps) * x_tap;
    column += PEEL(rest, panels) * width;
    y[i] = rest < batch && column < columns ? x[rest * x_batch + at + column * x_column] : (S)0;
  })");
  return printer.source();
}

Grid pack_grid(const Packing& p) {
  Grid grid = map_grid(p.each() == 0 ? 0 : p.total());
  grid.add({p.batch.size, p.columns.size, p.batch.stride, p.taps.stride, p.size_k.stride,
            p.columns.stride});
  for (const std::int64_t size :
       {p.width, p.size_k.size, p.taps.size, ceil_div(p.columns.size, p.width)}) {
    grid.add_divisor(size);
  }
  return grid;
}

}  // namespace plait::gpu::kernels
