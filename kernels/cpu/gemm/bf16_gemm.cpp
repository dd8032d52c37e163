#include "kernels/cpu/gemm/bf16_gemm.h"

#include <algorithm>
#include <string_view>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/gemm/bf16_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/blocks-inl.h"
#include "kernels/cpu/target.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

bool is_native() { return HWY_NATIVE_DOT_BF16; }

void pair_down(const float* panel, std::int64_t size_k, float* pairs) {
  const hn::Repartition<hwy::bfloat16_t, Floats> tag;
  const hn::RebindToUnsigned<Floats> words;
  const auto rounded = [&](const float* from) HWY_ATTR {
    const auto halves = hn::DemoteTo(hn::Half<decltype(tag)>(), load(from));
    return hn::BitCast(words, hn::PromoteTo(kFloats, halves));
  };
  for (std::int64_t k = 0; k < size_k; k += 2, panel += 2 * kPanelWidth, pairs += kPanelWidth) {
    for (std::int64_t i = 0; i < kPanelWidth; i += kLanes) {
      const auto both =
          hn::Or(hn::ShiftRight<16>(rounded(panel + i)), rounded(panel + kPanelWidth + i));
      store(hn::BitCast(kFloats, both), pairs + i);
    }
  }
}

void pair_across(const float* rows, std::int64_t count, std::int64_t size_k, float* pairs) {
  const hn::Repartition<hwy::bfloat16_t, Floats> tag;
  const auto rounded = [&](Vector first, Vector second) HWY_ATTR {
    return hn::BitCast(kFloats, hn::OrderedDemote2To(tag, first, second));
  };
  const std::int64_t whole = size_k / (2 * kLanes) * kLanes;
  const auto rest = static_cast<std::size_t>(size_k - 2 * whole);
  const FirstLanes low{std::min<std::size_t>(rest, kLanes)};
  const FirstLanes high{rest - low.count};
  for (; count > 0; --count, rows += size_k, pairs += ceil_div(size_k, 2)) {
    for (std::int64_t i = 0; i < whole; i += kLanes)
      store(rounded(load(rows + 2 * i), load(rows + 2 * i + kLanes)), pairs + i);
    if (rest == 0) continue;
    const float* last = rows + 2 * whole;
    FirstLanes{(rest + 1) / 2}.store(rounded(low.load(last), high.load(last + low.count)),
                                     pairs + whole);
  }
}

void multiply_pairs(const Gemm& problem, Range rows, Range panels) {
  multiply_blocks<true>(problem, rows, panels);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(is_native);
HWY_EXPORT(pair_down);
HWY_EXPORT(pair_across);
HWY_EXPORT(multiply_pairs);

bool has_bf16_gemm() {
  return HWY_DYNAMIC_DISPATCH(is_native)() || target_name() == std::string_view("SSE2");
}

void pair_panel(const float* panel, std::int64_t size_k, float* pairs) {
  HWY_DYNAMIC_DISPATCH(pair_down)(panel, size_k, pairs);
}

void pair_rows(const float* rows, std::int64_t count, std::int64_t size_k, float* pairs) {
  HWY_DYNAMIC_DISPATCH(pair_across)(rows, count, size_k, pairs);
}

void bf16_gemm(const Gemm& problem, Range rows, Range panels) {
  HWY_DYNAMIC_DISPATCH(multiply_pairs)(problem, rows, panels);
}

}  // namespace plait::cpu
#endif
