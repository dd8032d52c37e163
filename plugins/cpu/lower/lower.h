#pragma once

#include <string>

#include "plugins/sdk/backend/backend.h"

namespace plait::cpu {

/// `sdk::Backend::decline`: it runs every primitive, and the composites that it has kernels for.
std::string decline(const ir::Graph& graph, const ir::Node& node);

/// `sdk::Backend::prepare` and `lower`. Each of these optimisations can be switched off by its
/// name:
///
/// - "channels-last": that layout for images.
/// - "fuse-epilogues": bias, residual and activation in the matmul or convolution before them.
/// - "merge-projections": one step for matmuls of one input, such as queries, keys and values.
/// - "fuse-transposes": attention reads and writes its heads where they lie.
/// - "share-tables": look-ups read a table from the packed weights of the matmul that is tied to
/// it.
/// - "fuse-chains": one step for a run of element-wise nodes.
/// - "winograd": fewer multiplications in 3×3 convolutions, for a bounded amount of memory.
///   An infinity in an image then spoils its whole tile of outputs, and not only its window.
void prepare(ir::Graph& graph, const sdk::CompileSettings& settings);
sdk::Lowering lower(ir::Graph graph, const sdk::CompileSettings& settings);

}  // namespace plait::cpu
