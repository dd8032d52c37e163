#pragma once

#include <span>

#include "kernels/cpu/gemm/integer_gemm.h"
#include "plugins/cpu/lower/steps.h"

namespace plait::cpu {

/// The last three operands of a `quantized_matmul` or a `quantized_conv`, as a matrix of that size
/// whose quantised values are as the node has them.
inline IntegerMatrix integer_matrix(const ir::Graph& graph, const ir::Node& node,
                                    std::int64_t size_k, std::int64_t columns) {
  const auto data = [&](int index) { return graph.values[node.inputs[index]].data.get(); };
  return {.quants = reinterpret_cast<const std::uint8_t*>(data(2)),
          .zeros = reinterpret_cast<const std::uint8_t*>(data(4)),
          .scales = reinterpret_cast<const float*>(data(3)),
          .is_signed = graph.type(node.inputs[2]).dtype == ir::DType::i8,
          .size_k = size_k,
          .columns = columns};
}

/// Packs the node's matrix, or what `arranged` makes of it, and takes the constants that it is
/// from.
inline Weights take_integers(Compilation& compilation, const ir::Node& node, IntegerForm form,
                             const IntegerMatrix& matrix,
                             const std::function<IntegerMatrix()>& arranged = nullptr) {
  const Weights packed =
      compilation.pack(packed_integer_bytes(matrix.size_k, matrix.columns) / 4, [&](float* place) {
        pack_integers(form, arranged ? arranged() : matrix, reinterpret_cast<std::byte*>(place));
      });
  for (const ir::ValueId id : std::span(node.inputs).last(3))
    compilation.lowering.take_constant(id);
  return packed;
}

}  // namespace plait::cpu
