#pragma once

#include <cstdint>

#include "kernels/cpu/range.h"

namespace plait::cpu {

/// Gives each row zero mean and unit variance, then scales and shifts each column.
struct LayerNorm {
  std::int64_t width = 0;
  float epsilon = 0;             ///< Added to the variance.
  const float* scale = nullptr;  ///< One for each column, or null.
  const float* shift = nullptr;  ///< Likewise.
  bool centres = true;           ///< Without it the mean counts as zero, which is RMSNorm.
};

/// The rows are dense, and `output` may be `input`.
void layer_norm(const LayerNorm& norm, const float* input, float* output, Range rows);

/// The softmax of each dense row of `width` floats. `output` may be `input`.
void softmax(std::int64_t width, const float* input, float* output, Range rows);
void log_softmax(std::int64_t width, const float* input, float* output, Range rows);

}  // namespace plait::cpu
