#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/cpu/elementwise/formula.h"
#include "kernels/cpu/movement/strided.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

/// These mean what the IR's operators of the same name do.
enum class ChainOp : std::uint8_t {
  add,
  sub,
  mul,
  div,
  rem,
  pow,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  equal,
  less,
  less_equal,
  select,
  at_least,    ///< select(less(b, a), a, b) in f32: a maximum that turns a NaN in a into b.
  quantize,    ///< To u8, with one scale and one zero point.
  dequantize,  ///< The way back.
  // The rest take one operand.
  cast,
  bit_not,
  neg,
  abs,
  sign,
  floor,
  ceil,
  round,
  sqrt,
  exp,
  log,
  sin,
  cos,
  atan,
  erf,
  tanh,
  sigmoid,
  relu,
  gelu_erf,
  gelu_tanh,
};

/// f16 and bf16 are only cast, to and from f32.
enum class ChainType : std::uint8_t { f32, f64, i32, i64, boolean, u8, i8, f16, bf16 };

constexpr std::int64_t size_of(ChainType type) {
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

/// A chain's values are numbered: first its inputs, then the result of each step.
struct ChainStep {
  ChainOp op = ChainOp::add;
  std::uint8_t first = 0;
  std::uint8_t second = 0;
  std::uint8_t third = 0;
  ChainType from = ChainType::f32;  ///< The type of the last operand.
  ChainType to = ChainType::f32;
  /// Whether its result is wanted too, although it is not the last.
  bool is_output = false;
};

/// The most inputs and steps, together, that a chain may have.
inline constexpr std::size_t kMaxChainValues = 48;

struct ChainInput {
  const void* data = nullptr;
  const StridedLayout* layout = nullptr;  ///< Visits the input in the order of the output.
  ChainType type = ChainType::f32;
};

/// Whether a chain can compute the step's operation in its types.
bool is_supported(const ChainStep& step);

/// One step over `count` elements. The result may be in the place of an operand of its type.
using ChainRoutine = void (*)(const void* first, const void* second, const void* third,
                              void* result, std::int64_t count);

std::vector<ChainRoutine> routines_of(std::span<const ChainStep> steps);

/// Writes the given elements of the last step's result, from `output` on. It goes block by block,
/// so the other results never leave the nearest cache. `other_outputs` are the whole arrays for the
/// steps that are `is_output`.
void evaluate_chain(std::span<const ChainStep> steps, std::span<const ChainRoutine> routines,
                    std::span<const ChainInput> inputs, void* output, Range elements,
                    std::span<void* const> other_outputs = {});

/// The formula that the steps of an `ActivationChain` compute, but for rounding.
std::optional<Formula> find_formula(std::span<const float> constants,
                                    std::span<const ChainStep> steps);

/// A chain from one float to another, such as SiLU or a clip. Value 0 is the argument, and the
/// constants follow it.
class ActivationChain {
 public:
  ActivationChain(std::span<const float> constants, std::vector<ChainStep> steps);

  /// Applies it in place to `rows` rows of `columns` floats that start `stride` apart.
  void apply(float* data, std::int64_t rows, std::int64_t columns, std::int64_t stride) const;

  /// Null unless all that it does is to clamp, which a kernel can do in its registers.
  [[nodiscard]] const Bounds* bounds() const {
    return formula_ && formula_->is_clamp() ? &formula_->bounds : nullptr;
  }

 private:
  std::optional<Formula> formula_;
  std::vector<float> constant_blocks_;
  std::vector<ChainStep> steps_;
  std::vector<ChainRoutine> routines_;
};

}  // namespace plait::cpu
