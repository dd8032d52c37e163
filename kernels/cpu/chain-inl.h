// Defines what chain.h and activation.h declare. dispatch.cpp reads this file once for each target.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/chain.h"
#include "kernels/cpu/simd/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kBlock = 256;

struct Operands {
  const float* first = nullptr;
  const float* second = nullptr;
  float* result = nullptr;
  std::int64_t count = 0;
};

template <typename Function>
HWY_INLINE void unary(Operands io, const Function& function) {
  for_each_vector(io.count, [&](std::int64_t i, auto lanes) HWY_ATTR {
    lanes.store(function(lanes.load(io.first + i)), io.result + i);
  });
}

template <typename Function>
HWY_INLINE void binary(Operands io, const Function& function) {
  for_each_vector(io.count, [&](std::int64_t i, auto lanes) HWY_ATTR {
    lanes.store(function(lanes.load(io.first + i), lanes.load(io.second + i)), io.result + i);
  });
}

void apply(ChainOp op, Operands io) {
  switch (op) {
    case ChainOp::add: return binary(io, [](Vector a, Vector b) HWY_ATTR { return hn::Add(a, b); });
    case ChainOp::sub: return binary(io, [](Vector a, Vector b) HWY_ATTR { return hn::Sub(a, b); });
    case ChainOp::mul: return binary(io, [](Vector a, Vector b) HWY_ATTR { return hn::Mul(a, b); });
    case ChainOp::div: return binary(io, [](Vector a, Vector b) HWY_ATTR { return hn::Div(a, b); });
    case ChainOp::min: return binary(io, minimum);
    case ChainOp::max: return binary(io, maximum);
    case ChainOp::neg: return unary(io, [](Vector x) HWY_ATTR { return hn::Neg(x); });
    case ChainOp::abs: return unary(io, [](Vector x) HWY_ATTR { return hn::Abs(x); });
    case ChainOp::floor: return unary(io, [](Vector x) HWY_ATTR { return hn::Floor(x); });
    case ChainOp::ceil: return unary(io, [](Vector x) HWY_ATTR { return hn::Ceil(x); });
    case ChainOp::round: return unary(io, [](Vector x) HWY_ATTR { return hn::Round(x); });
    case ChainOp::sqrt: return unary(io, [](Vector x) HWY_ATTR { return hn::Sqrt(x); });
    case ChainOp::exp: return unary(io, exp);
    case ChainOp::erf: return unary(io, erf);
    case ChainOp::tanh: return unary(io, tanh);
    case ChainOp::sigmoid: return unary(io, sigmoid);
    case ChainOp::relu: return unary(io, relu);
    case ChainOp::gelu_erf: return unary(io, gelu_erf);
    case ChainOp::gelu_tanh: return unary(io, gelu_tanh);
  }
}

void activate_array(Activation activation, float* data, std::int64_t count) {
  activate(activation, data, 1, count, count);
}

void evaluate_blocks(std::span<const ChainStep> steps, std::span<const ChainInput> inputs,
                     float* output, Range elements) {
  HWY_ALIGN std::array<std::array<float, kBlock>, kMaxChainValues> blocks;
  std::array<const float*, kMaxChainValues> values{};
  for (std::int64_t first = elements.begin; first < elements.end; first += kBlock) {
    const std::int64_t count = std::min(kBlock, elements.end - first);
    std::size_t index = 0;
    for (const auto& [data, layout] : inputs) {
      if (layout->rank > 0 && layout->dense()) {
        values[index] = data + first;
      } else if (!layout->uniform()) {
        copy_strided(*layout, sizeof(float), data, blocks[index].data(), {first, first + count});
        values[index] = blocks[index].data();
      } else if (first == elements.begin) {
        std::fill_n(blocks[index].data(), count, *data);
        values[index] = blocks[index].data();
      }
      ++index;
    }
    for (const ChainStep& step : steps) {
      float* result = &step == &steps.back() ? output + first : blocks[index].data();
      apply(step.op, {values[step.first], values[step.second], result, count});
      values[index++] = result;
    }
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(activate_array);
HWY_EXPORT(evaluate_blocks);

void apply_activation(Activation activation, float* data, std::int64_t count) {
  HWY_DYNAMIC_DISPATCH(activate_array)(activation, data, count);
}

void evaluate_chain(std::span<const ChainStep> steps, std::span<const ChainInput> inputs,
                    float* output, Range elements) {
  HWY_DYNAMIC_DISPATCH(evaluate_blocks)(steps, inputs, output, elements);
}

}  // namespace plait::cpu
#endif
