#include "plugins/cpu/conv/grouped_weights.h"

#include <vector>

#include "plugins/cpu/epilogue.h"

namespace plait::cpu {

GroupedWeights::GroupedWeights(Compilation& compilation, const ir::Node& node,
                               const GemmKernel& kernel)
    : kernel_(kernel), groups_(node.attrs.integer("groups")) {
  const std::vector<std::int64_t> extents = compilation.graph().extents(node.inputs[1]);
  const std::int64_t taps = base::element_count(std::span(extents).subspan(2));
  channels_ = extents[1];
  filters_ = extents[0] / groups_;
  size_k_ = taps * channels_;
  group_panels_ = panel_count(filters_);

  const ir::Bytes source = compilation.lowering.take_constant(node.inputs[1]);
  const std::int64_t width = panel_width();
  const std::int64_t panel_floats = width * packed_k();
  packed_ = compilation.pack(panels() * panel_floats, [&](float* packed) {
    const bool converts = kernel.convert_panel != nullptr;
    std::vector<float> unrounded(
        static_cast<std::size_t>(converts ? kernel.terms * panel_floats : 0));
    std::vector<float> reordered(static_cast<std::size_t>(width * size_k_));
    for (std::int64_t panel = 0; panel < panels(); ++panel) {
      const std::int64_t first = panel % group_panels_ * width;
      const float* filters = reinterpret_cast<const float*>(source.get()) +
                             (panel / group_panels_ * filters_ + first) * size_k_;
      // First across the filters, which is a plain transposition, and then whole rows.
      pack({filters, size_k_, std::min(width, filters_ - first), 1, size_k_}, {0, 1},
           reordered.data());
      float* const place = packed + panel * panel_floats;
      float* const rows = converts ? unrounded.data() : place;
      for (std::int64_t tap = 0; tap < taps; ++tap) {
        copy_matrix({reordered.data() + tap * width, channels_, width, taps * width},
                    rows + tap * channels_ * width, width);
      }
      if (converts) kernel.convert_panel(rows, kernel.terms * packed_k(), place);
    }
  });
}

Gemm GroupedWeights::fused(std::int64_t group, float* output, const Epilogue& epilogue,
                           std::int64_t pixel) const {
  const std::int64_t offset = (pixel * groups_ + group) * filters_;
  const std::int64_t size_k = packed_k();
  return {.right = packed_.get() + group * packed_size(size_k, filters_),
          .size_k = size_k,
          .columns = filters_,
          .output = output + offset,
          .output_stride = groups_ * filters_,
          .epilogue = advanced(epilogue, offset, group * filters_)};
}

}  // namespace plait::cpu
