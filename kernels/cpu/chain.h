#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/cpu/range.h"
#include "kernels/cpu/strided.h"

namespace plait::cpu {

enum class ChainOp : std::uint8_t {
  add,
  sub,
  mul,
  div,
  min,
  max,
  // The rest take one operand.
  neg,
  abs,
  floor,
  ceil,
  round,
  sqrt,
  exp,
  erf,
  tanh,
  sigmoid,
  relu,
  gelu_erf,
  gelu_tanh,
};

/// A chain's values are numbered: first its inputs, then the result of each step.
struct ChainStep {
  ChainOp op = ChainOp::add;
  std::uint8_t first = 0;
  std::uint8_t second = 0;
};

/// The most inputs and steps, together, that a chain may have.
inline constexpr std::size_t kMaxChainValues = 24;

struct ChainInput {
  const float* data = nullptr;
  const StridedLayout* layout = nullptr;  ///< Visits the input in the order of the output.
};

/// Computes the given elements of the last step's result. It goes block by block, so the other
/// results never leave the nearest cache.
void evaluate_chain(std::span<const ChainStep> steps, std::span<const ChainInput> inputs,
                    float* output, Range elements);

}  // namespace plait::cpu
