#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/gemm/gemm.h"
#include "plugins/cpu/lower/steps.h"

namespace plait::cpu {

/// A convolution's weights as one packed matrix for each group, with rows in the order [tap,
/// channel]. Panels are counted through all the groups.
class GroupedWeights {
 public:
  /// Takes the node's constant weights.
  GroupedWeights(Compilation& compilation, const ir::Node& node,
                 const GemmKernel& kernel = gemm_kernel(GemmType::f32));

  const GemmKernel& kernel() const { return kernel_; }

  /// The first group's matrix.
  const float* packed() const { return packed_.get(); }
  std::int64_t size_k() const { return size_k_; }
  std::int64_t panels() const { return groups_ * group_panels_; }
  Range channels_of(std::int64_t group) const {
    return {group * channels_, (group + 1) * channels_};
  }

  /// Calls `body(group, its own panels)` for each group that has some of `panels`.
  template <class Body>
  void for_each_group(Range panels, const Body& body) const {
    for (std::int64_t group = panels.begin / group_panels_; group * group_panels_ < panels.end;
         ++group) {
      const std::int64_t first = group * group_panels_;
      body(group, Range{std::max<std::int64_t>(panels.begin - first, 0),
                        std::min(panels.end - first, group_panels_)});
    }
  }

  /// A group's matmul for the output's pixels from `pixel` on, but for its left operand.
  Gemm fused(std::int64_t group, float* output, const Epilogue& epilogue, std::int64_t pixel) const;

 private:
  std::int64_t packed_k() const { return kernel_.packed_k(size_k_); }

  const GemmKernel& kernel_;
  Weights packed_;
  std::int64_t groups_;
  // These are of one group.
  std::int64_t channels_;
  std::int64_t filters_;
  std::int64_t size_k_;
  std::int64_t group_panels_;
};

}  // namespace plait::cpu
