#include "kernels/cpu/elementwise/chain.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/elementwise/routines.h"

namespace plait::cpu {
namespace {

constexpr std::int64_t kBlock = 256;

using Values = std::array<const void*, kMaxChainValues>;

std::int64_t size_of(ChainType type) {
  switch (type) {
    case ChainType::f64:
    case ChainType::i64: return 8;
    case ChainType::f32:
    case ChainType::i32: return 4;
    case ChainType::f16:
    case ChainType::bf16: return 2;
    default: return 1;
  }
}

template <Narrow kType>
ChainRoutine conversion(bool widens) {
  if (widens) {
    return [](const void* from, const void*, const void*, void* to, std::int64_t count) {
      widen(kType, from, static_cast<float*>(to), {0, count});
    };
  }
  return [](const void* from, const void*, const void*, void* to, std::int64_t count) {
    narrow(kType, static_cast<const float*>(from), to, {0, count});
  };
}

ChainRoutine routine_of(const ChainStep& step) {
  const bool widens = step.to == ChainType::f32;
  if (step.op == ChainOp::cast && (widens || step.from == ChainType::f32)) {
    switch (widens ? step.from : step.to) {
      case ChainType::u8: return conversion<Narrow::u8>(widens);
      case ChainType::i8: return conversion<Narrow::i8>(widens);
      case ChainType::f16: return conversion<Narrow::f16>(widens);
      case ChainType::bf16: return conversion<Narrow::bf16>(widens);
      default: break;
    }
  }
  const ChainRoutine routine = step.from == ChainType::f32 ? vector_routine(step.op) : nullptr;
  return routine != nullptr ? routine : plain_routine(step);
}

/// Room for one block of each value.
class Blocks {
 public:
  void* take(ChainType type) {
    return bytes_.data() + std::exchange(used_, used_ + kBlock * size_of(type));
  }

 private:
  alignas(64) std::array<std::byte, kMaxChainValues * kBlock * sizeof(double)> bytes_;
  std::int64_t used_ = 0;
};

/// What quantising and dequantising again come to.
constexpr std::array kSnap{ChainOp::div, ChainOp::round, ChainOp::add, ChainOp::at_least,
                           ChainOp::min, ChainOp::sub,   ChainOp::mul};

/// The operand of `snap_routine`, if it can stand for the last steps of a fused activation.
std::optional<std::array<float, 3>> grid_at_end(std::span<const float> constants,
                                                std::span<const ChainStep> steps) {
  if (steps.size() < kSnap.size()) return std::nullopt;
  const std::size_t start = steps.size() - kSnap.size();
  std::array<float, kSnap.size()> operands{};
  for (std::size_t i = 0; i < kSnap.size(); ++i) {
    const ChainStep& step = steps[start + i];
    const bool follows = i == 0 || step.first == constants.size() + start + i;
    if (step.op != kSnap[i] || step.from != ChainType::f32 || !follows) return std::nullopt;
    if (step.op == ChainOp::round) continue;
    if (step.second == 0 || step.second > constants.size()) return std::nullopt;
    operands[i] = constants[step.second - 1];
  }
  const auto [step, none, zero, least, most, same_zero, same_step] = operands;
  const auto is_level = [](float x) { return x == std::round(x) && std::abs(x) <= 65536; };
  const bool fits = step == same_step && zero == same_zero && least <= most &&
                    std::ranges::all_of(std::array{zero, least, most}, is_level);
  return fits ? std::optional(std::array{step, least - zero, most - zero}) : std::nullopt;
}

}  // namespace

bool is_supported(const ChainStep& step) { return routine_of(step) != nullptr; }

void evaluate_chain(std::span<const ChainStep> steps, std::span<const ChainInput> inputs,
                    void* output, Range elements) {
  Blocks memory;
  std::array<void*, kMaxChainValues> blocks;
  std::array<ChainRoutine, kMaxChainValues> routines;
  Values values{};
  std::size_t index = 0;
  for (const ChainInput& input : inputs) blocks[index++] = memory.take(input.type);
  for (const ChainStep& step : steps) {
    routines[index] = routine_of(step);
    blocks[index++] = memory.take(step.to);
  }

  for (std::int64_t first = elements.begin; first < elements.end; first += kBlock) {
    const std::int64_t count = std::min(kBlock, elements.end - first);
    index = 0;
    for (const auto& [data, layout, type] : inputs) {
      if (layout->rank > 0 && layout->dense()) {
        values[index] = static_cast<const std::byte*>(data) + first * size_of(type);
      } else if (first == elements.begin || !layout->uniform({first - kBlock, first + count})) {
        copy_strided(*layout, size_of(type), data, blocks[index], {first, first + count});
        values[index] = blocks[index];
      }
      ++index;
    }
    for (const ChainStep& step : steps) {
      void* result = &step == &steps.back() ? static_cast<std::byte*>(output) +
                                                  (first - elements.begin) * size_of(step.to)
                                            : blocks[index];
      routines[index](values[step.first], values[step.second], values[step.third], result, count);
      values[index++] = result;
    }
  }
}

ActivationChain::ActivationChain(std::span<const float> constants, std::vector<ChainStep> steps)
    : steps_(std::move(steps)) {
  for (const float constant : constants) {
    constant_blocks_.insert(constant_blocks_.end(), kBlock, constant);
  }
  const auto grid = grid_at_end(constants, steps_);
  if (grid) steps_.resize(steps_.size() - kSnap.size() + 1);
  for (const ChainStep& step : steps_) routines_.push_back(routine_of(step));
  if (grid) {
    grid_ = *grid;
    routines_.back() = snap_routine();
    steps_.back().second = kMaxChainValues;
  }
}

void ActivationChain::apply(float* data, std::int64_t rows, std::int64_t columns,
                            std::int64_t stride) const {
  if (columns == stride) columns *= std::exchange(rows, 1);
  Blocks memory;
  std::array<void*, kMaxChainValues> results;
  std::array<const void*, kMaxChainValues + 1> values;
  values.back() = grid_.data();
  std::size_t index = 1;
  for (std::size_t i = 0; i < constant_blocks_.size(); i += kBlock) {
    values[index++] = &constant_blocks_[i];
  }
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    values[index++] = results[i] = memory.take(steps_[i].to);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t first = 0; first < columns; first += kBlock) {
      values[0] = results[steps_.size() - 1] = data + row * stride + first;
      for (std::size_t i = 0; i < steps_.size(); ++i) {
        const ChainStep& step = steps_[i];
        routines_[i](values[step.first], values[step.second], values[step.third], results[i],
                     std::min(kBlock, columns - first));
      }
    }
  }
}

}  // namespace plait::cpu
