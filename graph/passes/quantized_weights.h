// Constant operands that stay quantised in a compiled model.
#pragma once

#include <optional>
#include <vector>

#include "graph/passes/pass.h"

namespace plait::ir {

/// A matrix [K, N] that is dequantised from constant integers of at most 8 bits, with one scale
/// and zero point for each block of a column.
class QuantizedMatrix {
 public:
  static std::optional<QuantizedMatrix> find(const Graph& graph, ValueId id);

  /// Whether `quantized_matmul` can take it.
  bool suits_integer_gemm() const;
  /// The operands of `quantized_matmul` after the qparams.
  std::vector<ValueId> integer_operands(Rewriter& b) const;
  /// `x` times the matrix, as a `packed_matmul`.
  ValueId weight_only_matmul(Rewriter& b, ValueId x) const;

 private:
  /// A scale or zero point as [N, blocks].
  ValueId per_block(Builder& b, ValueId parameter) const;
  ValueId packed_fields(Rewriter& b) const;

  /// The operands of `dequantize`.
  ValueId quants_ = 0;
  ValueId scale_ = 0;
  ValueId zero_ = 0;
  /// The values from that node's to the matrix.
  std::vector<ValueId> path_;
  DType dtype_ = DType::i8;
  /// Whether it is stored column after column.
  bool transposed_ = false;
  bool blocked_ = false;
  std::int64_t size_k_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t blocks_ = 1;
  std::int64_t block_size_ = 0;
};

/// For a gather from a dequantised constant: the same, dequantising only the rows that it takes.
std::optional<ValueId> gather_quantized_rows(Rewriter& b, const Node& gather);

/// The operands of `quantized_conv` after the qparams, if it can take these weights; else none.
std::vector<ValueId> integer_filters(Builder& b, ValueId weights);

/// The result of a `dequantize` of constant bytes to f32, if it has one scale and zero point for
/// each filter. Folding its expansion gives the same, but takes several passes over wider copies.
std::optional<ValueId> dequantize_filters(Builder& b, const Node& node);

}  // namespace plait::ir
