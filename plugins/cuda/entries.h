#pragma once

#include <cstddef>
#include <string>

#include "base/fault.h"
#include "kernels/gpu/dialect.h"

namespace plait::cuda {

/// The most 8-byte words that a kernel's parameters may take on every device.
inline constexpr std::size_t kMostWords = 512;

/// A program's text with two entries in place of its own. `plait_one` takes the arguments as an
/// array of words. `plait_many` runs several launches as one: row blockIdx.y of its table has a
/// launch's arguments and then its number of blocks.
inline std::string with_entries(const gpu::Source& source) {
  const std::string head =
      base::str("extern \"C\" __global__ void __launch_bounds__(", source.group_size, ") ");
  // The body's macros are still defined behind it, so every name there has the prefix.
  return gpu::in_dialect(
      gpu::Dialect::cuda,
      base::str(
          R"(#undef KERNEL
#define KERNEL(size) FUNCTION void
template <class F> struct plait_arity;
template <class... P> struct plait_arity<void(P...)> { static constexpr int plait_value = sizeof...(P); };
struct plait_word {
  i64 bits;
  __device__ __forceinline__ operator i64() const { return bits; }
  __device__ __forceinline__ operator char*() const { return (char*)__cvta_global_to_generic(bits); }
};
template <int kWords> struct plait_table { i64 plait_words[kWords]; };
)",
          source.body, R"(
constexpr int plait_count = plait_arity<decltype()",
          source.entry, R"()>::plait_value;
template <int... plait_index> FUNCTION void plait_call(const i64* plait_row) {
  if constexpr (sizeof...(plait_index) == plait_count) )",
          source.entry, R"((plait_word{plait_row[plait_index]}...);
  else plait_call<plait_index..., sizeof...(plait_index)>(plait_row);
}
)",
          head,
          R"(plait_one(const plait_table<plait_count> plait_all) { plait_call(plait_all.plait_words); }
)",
          head, "plait_many(const __grid_constant__ plait_table<", kMostWords, R"(> plait_all) {
  const i64* plait_row = plait_all.plait_words + blockIdx.y * (plait_count + 1);
  if (blockIdx.x < plait_row[plait_count]) plait_call(plait_row);
}
)"));
}

}  // namespace plait::cuda
