#pragma once

#include <string>

#include "base/fault.h"
#include "kernels/gpu/dialect.h"

namespace plait::cuda {

/// A program's text with two entries in place of its own, which take its arguments as an array of
/// words. `plait_one` ignores the table, so that its arguments need no registers. `plait_many`
/// needs the table, and may have a larger grid than that.
inline std::string with_entries(const gpu::Source& source) {
  const std::string head = R"(extern "C" __global__ void __launch_bounds__(GROUP_SIZE, )";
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
)",
          source.body, R"(
#ifndef RESIDENT
#define RESIDENT 0
#endif
#ifndef RESIDENT_WITH_TABLE
#define RESIDENT_WITH_TABLE 0
#endif
constexpr int plait_count = plait_arity<decltype()",
          source.entry, R"()>::plait_value;
struct plait_arguments { i64 plait_words[plait_count]; };
template <int... plait_index> FUNCTION void plait_call(char* plait_table, const i64* plait_words) {
  if constexpr (sizeof...(plait_index) == plait_count - 1) )",
          source.entry, R"((plait_table, plait_word{plait_words[plait_index + 1]}...);
  else plait_call<plait_index..., sizeof...(plait_index)>(plait_table, plait_words);
}
)",
          head,
          R"(RESIDENT) plait_one(const plait_arguments plait_all) { plait_call(nullptr, plait_all.plait_words); }
)",
          head, R"(RESIDENT_WITH_TABLE) plait_many(const plait_arguments plait_all) {
  char* plait_table = plait_word{plait_all.plait_words[0]};
  if (plait_table != nullptr && blockIdx.x < ((const i64*)(plait_table + plait_all.plait_words[1]))[2]) plait_call(plait_table, plait_all.plait_words);
}
)"));
}

}  // namespace plait::cuda
