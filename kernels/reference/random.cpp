#include <cmath>
#include <limits>

#include "kernels/reference/elements.h"
#include "kernels/reference/families.h"

namespace plait::reference {
namespace {

/// Output `index` of SplitMix64 (Steele, Lea and Flood, 2014).
std::uint64_t split_mix(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t z = seed + (index + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

template <class Real>
void fill(std::uint64_t seed, const ir::View& output) {
  constexpr int kBits = std::numeric_limits<Real>::digits;
  const Real step = std::ldexp(Real{1}, -kBits);
  const std::int64_t count = base::element_count(output.extents);
  for (std::int64_t i = 0; i < count; ++i) {
    static_cast<Real*>(output.data)[i] =
        static_cast<Real>(split_mix(seed, i) >> (64 - kBits)) * step;
  }
}

}  // namespace

void uniform(const ir::Call& call) {
  const std::uint64_t seed = split_mix(load_all<std::int64_t>(call.inputs[0])[0], 0);
  if (call.output.dtype == ir::DType::f32) return fill<float>(seed, call.output);
  fill<double>(seed, call.output);
}

}  // namespace plait::reference
