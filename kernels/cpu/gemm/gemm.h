#pragma once

#include <cstdint>

#include "kernels/cpu/elementwise/activation.h"
#include "kernels/cpu/elementwise/chain.h"
#include "kernels/cpu/gemm/matrix.h"
#include "kernels/cpu/range.h"

namespace plait::cpu {

/// The right operand of a matmul is packed into panels: strips of this many columns, each stored
/// row after row. The width depends on the CPU.
std::int64_t panel_width();

/// The number of panels that hold `columns` columns.
std::int64_t panel_count(std::int64_t columns);

/// The number of floats in a packed matrix.
std::int64_t packed_size(std::int64_t size_k, std::int64_t columns);

/// Fills the given panels of `packed`, which is best aligned to a cache line.
void pack(const MatrixView& matrix, Range panels, float* packed);

/// What becomes of a sum before it is stored: chain(activation(sum + bias + residual)).
struct Epilogue {
  const float* bias = nullptr;      ///< One for each column, or null.
  const float* residual = nullptr;  ///< Laid out like the output, or null.
  Activation activation = Activation::none;
  /// Any other function of one element, or null.
  const ActivationChain* fused_activation = nullptr;

  /// Null unless the two functions together only clamp.
  [[nodiscard]] const Bounds* bounds() const {
    static constexpr Bounds kRelu{.lowest = 0};
    if (fused_activation == nullptr) return activation == Activation::relu ? &kRelu : nullptr;
    return activation == Activation::none ? fused_activation->bounds() : nullptr;
  }
};

/// Up to this value of K, a matmul stores each element once, so its output may be its residual.
inline constexpr std::int64_t kSinglePassK = 512;

/// output = epilogue(left × right). Strides are the floats from one row to the next.
struct Gemm {
  const float* left = nullptr;
  std::int64_t left_stride = 0;
  const float* right = nullptr;  ///< Packed.
  std::int64_t size_k = 0;
  std::int64_t columns = 0;
  float* output = nullptr;
  std::int64_t output_stride = 0;
  Epilogue epilogue;
  /// The packed matrix that the caller will multiply by next, or null. Its start is fetched into
  /// the cache while this matmul ends.
  const float* upcoming = nullptr;
  /// Sums in shorter runs, which takes a third off the rounding error and costs some speed.
  bool short_sums = false;
};

/// Computes the given rows and panels of the output. Each element is summed in one fixed order, so
/// a row has the same bits whatever the ranges are and whichever rows surround it.
void gemm(const Gemm& problem, Range rows, Range panels);

}  // namespace plait::cpu
