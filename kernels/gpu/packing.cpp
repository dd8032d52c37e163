#include "kernels/gpu/packing.h"

#include <cstring>

#include "base/memory.h"

namespace plait::gpu::kernels {
namespace {

template <std::size_t kSize>
void pack_as(const Packing& p, const std::byte* source, std::byte* to) {
  for (std::int64_t batch = 0; batch < p.batch.size; ++batch) {
    for (std::int64_t row = 0; row < p.taps.size * p.size_k.size; ++row) {
      const std::int64_t at = batch * p.batch.stride + row / p.size_k.size * p.taps.stride +
                              row % p.size_k.size * p.size_k.stride;
      for (std::int64_t j = 0; j < p.columns.size; ++j, to += kSize)
        std::memcpy(to, source + (at + j * p.columns.stride) * kSize, kSize);
    }
  }
}

}  // namespace

std::shared_ptr<std::byte> pack(const Packing& packing, ir::DType dtype, const std::byte* source) {
  const std::size_t size = ir::size_of(dtype);
  std::shared_ptr<std::byte> packed = base::allocate(packing.total() * size);
  const auto pack_all = size == 1   ? pack_as<1>
                        : size == 2 ? pack_as<2>
                        : size == 4 ? pack_as<4>
                                    : pack_as<8>;
  pack_all(packing, source, packed.get());
  return packed;
}

Layout layout_of(const Packing& p) {
  const Sizes sizes{p.batch.size, p.taps.size, p.size_k.size, p.columns.size};
  return {sizes,
          {{p.batch.stride, p.taps.stride, p.size_k.stride, p.columns.stride},
           broadcast_strides(sizes, sizes.size())}};
}

}  // namespace plait::gpu::kernels
