// Defines the vector routines and what activation.h declares. dispatch.cpp reads this file once for
// each target.

#include <cstdint>

#include "kernels/cpu/elementwise/routines.h"
#include "kernels/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <Vector (*function)(Vector)>
void unary(const void* first, const void* /*second*/, const void* /*third*/, void* result,
           std::int64_t count) {
  const auto* from = static_cast<const float*>(first);
  auto* to = static_cast<float*>(result);
  for_each_vector(count, [&](std::int64_t i, auto lanes)
                             HWY_ATTR { lanes.store(function(lanes.load(from + i)), to + i); });
}

template <Vector (*function)(Vector, Vector)>
void binary(const void* first, const void* second, const void* /*third*/, void* result,
            std::int64_t count) {
  const auto* a = static_cast<const float*>(first);
  const auto* b = static_cast<const float*>(second);
  auto* to = static_cast<float*>(result);
  for_each_vector(count, [&](std::int64_t i, auto lanes) HWY_ATTR {
    lanes.store(function(lanes.load(a + i), lanes.load(b + i)), to + i);
  });
}

HWY_INLINE Vector sum(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector difference(Vector a, Vector b) { return hn::Sub(a, b); }
HWY_INLINE Vector times(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector quotient(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector at_least(Vector a, Vector b) { return hn::IfThenElse(hn::Lt(b, a), a, b); }
HWY_INLINE Vector negative(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector magnitude(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector rounded_down(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector rounded_up(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector rounded(Vector x) { return hn::Round(x); }
HWY_INLINE Vector square_root(Vector x) { return hn::Sqrt(x); }

void snap(const void* first, const void* second, const void* /*third*/, void* result,
          std::int64_t count) {
  const auto* from = static_cast<const float*>(first);
  const auto* grid = static_cast<const float*>(second);
  auto* to = static_cast<float*>(result);
  const Vector step = splat(grid[0]);
  const Vector least = splat(grid[1]);
  const Vector most = splat(grid[2]);
  for_each_vector(count, [&](std::int64_t i, auto lanes) HWY_ATTR {
    // The sum turns −0 into 0, as adding a zero point does.
    const Vector steps = hn::Add(hn::Round(hn::Div(lanes.load(from + i), step)), zero());
    lanes.store(hn::Mul(hn::Min(at_least(steps, least), most), step), to + i);
  });
}

ChainRoutine find_snap() { return snap; }

ChainRoutine find_routine(ChainOp op) {
  switch (op) {
    case ChainOp::add: return binary<sum>;
    case ChainOp::sub: return binary<difference>;
    case ChainOp::mul: return binary<times>;
    case ChainOp::div: return binary<quotient>;
    case ChainOp::min: return binary<minimum>;
    case ChainOp::max: return binary<maximum>;
    case ChainOp::at_least: return binary<at_least>;
    case ChainOp::neg: return unary<negative>;
    case ChainOp::abs: return unary<magnitude>;
    case ChainOp::floor: return unary<rounded_down>;
    case ChainOp::ceil: return unary<rounded_up>;
    case ChainOp::round: return unary<rounded>;
    case ChainOp::sqrt: return unary<square_root>;
    case ChainOp::exp: return unary<exp>;
    case ChainOp::log: return unary<log>;
    case ChainOp::atan: return unary<atan>;
    case ChainOp::erf: return unary<erf>;
    case ChainOp::tanh: return unary<tanh>;
    case ChainOp::sigmoid: return unary<sigmoid>;
    case ChainOp::relu: return unary<relu>;
    case ChainOp::gelu_erf: return unary<gelu_erf>;
    case ChainOp::gelu_tanh: return unary<gelu_tanh>;
    default: return nullptr;
  }
}

void activate_array(Activation activation, float* data, std::int64_t count) {
  activate(activation, data, 1, count, count);
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(activate_array);
HWY_EXPORT(find_routine);
HWY_EXPORT(find_snap);

void apply_activation(Activation activation, float* data, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(activate_array)(activation, data, count);
}

ChainRoutine snap_routine() { return HWY_DYNAMIC_DISPATCH(find_snap)(); }

ChainRoutine vector_routine(ChainOp op) { return HWY_DYNAMIC_DISPATCH(find_routine)(op); }

}  // namespace plait::cpu
#endif
