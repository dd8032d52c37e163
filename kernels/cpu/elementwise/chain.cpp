#include "kernels/cpu/elementwise/chain.h"

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/cpu/elementwise/convert.h"
#include "kernels/cpu/elementwise/routines.h"

namespace plait::cpu {
namespace {

constexpr std::int64_t kBlock = 256;

using Values = std::array<const void*, kMaxChainValues>;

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

Qparams qparams_at(const void* scale, const void* zero) {
  return {*static_cast<const float*>(scale), *static_cast<const std::uint8_t*>(zero)};
}

ChainRoutine routine_of(const ChainStep& step) {
  if (step.op == ChainOp::quantize) {
    return [](const void* from, const void* scale, const void* zero, void* to, std::int64_t count) {
      quantize(qparams_at(scale, zero), static_cast<const float*>(from),
               static_cast<std::uint8_t*>(to), count);
    };
  }
  if (step.op == ChainOp::dequantize) {
    return [](const void* from, const void* scale, const void* zero, void* to, std::int64_t count) {
      dequantize(qparams_at(scale, zero), static_cast<const std::uint8_t*>(from),
                 static_cast<float*>(to), count);
    };
  }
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

/// The length of the runs of consecutive elements that a layout visits, if it has several; else 0.
std::int64_t run_of(const StridedLayout& layout) {
  return layout.rank >= 2 && layout.axes[layout.rank - 1].stride == 1
             ? layout.axes[layout.rank - 1].size
             : 0;
}

/// Runs of this length are read where they lie, and blocks end with them.
constexpr std::int64_t kLongRun = 64;

/// Whether a layout visits in `block` what it did in as many steps from `earlier` on.
bool repeats(const StridedLayout& layout, std::int64_t earlier, Range block) {
  if (layout.uniform({earlier, block.end})) return true;
  const std::int64_t run = run_of(layout);
  if (run == 0 || (block.begin - earlier) % run != 0) return false;
  const auto [runs, stride] = layout.axes[layout.rank - 2];
  return stride == 0 && earlier / (run * runs) == (block.end - 1) / (run * runs);
}

}  // namespace

bool is_supported(const ChainStep& step) { return routine_of(step) != nullptr; }

std::vector<ChainRoutine> routines_of(std::span<const ChainStep> steps) {
  std::vector<ChainRoutine> routines;
  for (const ChainStep& step : steps) routines.push_back(routine_of(step));
  return routines;
}

void evaluate_chain(std::span<const ChainStep> steps, std::span<const ChainRoutine> routines,
                    std::span<const ChainInput> inputs, void* output, Range elements,
                    std::span<void* const> other_outputs) {
  Blocks memory;
  std::array<void*, kMaxChainValues> blocks;
  /// By input: the elements that its block holds.
  std::array<Range, kMaxChainValues> held;
  Values values;
  std::int64_t longest = kBlock;
  std::int64_t long_run = 0;
  std::size_t index = 0;
  for (const ChainInput& input : inputs) {
    blocks[index++] = memory.take(input.type);
    const std::int64_t run = run_of(*input.layout);
    // Whole runs let the block of an operand that is the same for each pixel stay as it is.
    if (run > 0 && run < kLongRun) longest = kBlock / run * run;
    if (run >= kLongRun) long_run = long_run == 0 ? run : std::min(long_run, run);
  }
  for (const ChainStep& step : steps) blocks[index++] = memory.take(step.to);

  for (std::int64_t first = elements.begin, count = 0; first < elements.end; first += count) {
    count = std::min(longest, elements.end - first);
    // Each run is the size of some last axes, so the shortest divides the others.
    if (long_run > 0) count = std::min(count, long_run - first % long_run);
    index = 0;
    for (const auto& [data, layout, type] : inputs) {
      const auto* start = static_cast<const std::byte*>(data);
      if (layout->rank > 0 && layout->dense()) {
        values[index] = start + first * size_of(type);
      } else if (run_of(*layout) >= kLongRun) {
        values[index] = start + layout->offset(first) * size_of(type);
      } else if (held[index].size() < count ||
                 !repeats(*layout, held[index].begin, {first, first + count})) {
        held[index] = {first, first + count};
        copy_strided(*layout, size_of(type), data, blocks[index], held[index]);
        values[index] = blocks[index];
      }
      ++index;
    }
    auto other = other_outputs.begin();
    for (const ChainStep& step : steps) {
      void* result = blocks[index];
      if (step.is_output) result = static_cast<std::byte*>(*other++) + first * size_of(step.to);
      if (&step == &steps.back())
        result = static_cast<std::byte*>(output) + (first - elements.begin) * size_of(step.to);
      routines[index - inputs.size()](values[step.first], values[step.second], values[step.third],
                                      result, count);
      values[index++] = result;
    }
  }
}

ActivationChain::ActivationChain(std::span<const float> constants, std::vector<ChainStep> steps)
    : formula_(find_formula(constants, steps)),
      steps_(std::move(steps)),
      routines_(routines_of(steps_)) {
  for (const float constant : formula_ ? std::span<const float>() : constants) {
    constant_blocks_.insert(constant_blocks_.end(), kBlock, constant);
  }
}

void ActivationChain::apply(float* data, std::int64_t rows, std::int64_t columns,
                            std::int64_t stride) const {
  if (formula_) return apply_formula(*formula_, data, rows, columns, stride);
  if (columns == stride) columns *= std::exchange(rows, 1);
  Blocks memory;
  std::array<void*, kMaxChainValues> results;
  Values values;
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
