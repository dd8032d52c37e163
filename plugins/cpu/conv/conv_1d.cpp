// Convolutions along one axis. With channels last, the window of a pixel is a run of memory, and
// the windows are the overlapping rows of a matrix, so no im2col is needed. A dilation of d makes
// d such matrices: every d-th output reads only every d-th input.
#include <algorithm>
#include <utility>

#include "kernels/cpu/conv/im2col.h"
#include "plugins/cpu/conv/grouped_weights.h"
#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

class LineConvKernel {
 public:
  using Params = WindowParams;

  LineConvKernel(GroupedWeights weights, FusedEpilogue epilogue)
      : weights_(std::move(weights)), epilogue_(std::move(epilogue)) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const WindowAxis& line = params.windows.width;
    if (line.output < kFewestRows / 2) return run_short_lines(params, io, workspace);
    const std::int64_t step = line.stride * weights_.channels_of(0).size();
    const std::int64_t phases = std::min(line.dilation, line.output);
    const std::int64_t most_pixels = std::min(
        std::max({kFewestPixels, kStagedFloats / step, kFewestRows * phases}), line.output);
    const ThreadScratch scratch(workspace,
                                ceil_div(most_pixels, phases) * step + weights_.size_k());
    split_gemm(workspace.threads(), params.pixels(), weights_.panels(), weights_.size_k(),
               [&](Range all, Range panels, int thread) {
                 for (std::int64_t first = all.begin; first < all.end;) {
                   const std::int64_t left =
                       std::min(all.end - first, line.output - first % line.output);
                   const Range pixels{first, first + ceil_div(left, ceil_div(left, most_pixels))};
                   weights_.for_each_group(panels, [&](std::int64_t group, Range own) {
                     multiply(params.windows, io, pixels, group, own, scratch[thread]);
                   });
                   first = pixels.end;
                 }
               });
  }

 private:
  // Enough pixels, and rows to a phase, to pay for a pass over the weights; more if they are
  // narrow.
  static constexpr std::int64_t kFewestPixels = 96;
  static constexpr std::int64_t kFewestRows = 48;
  static constexpr std::int64_t kStagedFloats = 16384;
  // Audio models do little of their work on signals this short, and amplify its rounding the most.
  static constexpr std::int64_t kShortSignal = 512;

  /// The windows of several lines share a pass over the weights.
  void run_short_lines(const Params& params, const sdk::Bindings& io,
                       sdk::Workspace& workspace) const {
    const std::int64_t size_k = weights_.size_k();
    const ThreadScratch scratch(workspace, std::min(kFewestRows, params.pixels()) * size_k);
    split_gemm(workspace.threads(), params.pixels(), weights_.panels(), size_k,
               [&](Range all, Range panels, int thread) {
                 const std::int64_t parts = ceil_div(all.size(), kFewestRows);
                 for (std::int64_t part = 0; part < parts; ++part) {
                   const Range pixels = all.part(part, parts);
                   weights_.for_each_group(panels, [&](std::int64_t group, Range own) {
                     im2col(params.windows, io.input<float>(0), pixels, weights_.channels_of(group),
                            scratch[thread]);
                     Gemm fused = weights_.fused(group, io.output<float>(), epilogue_.bind(io),
                                                 pixels.begin);
                     fused.left = scratch[thread];
                     fused.left_stride = size_k;
                     fused.short_sums = true;
                     gemm(fused, {0, pixels.size()}, own);
                   });
                 }
               });
  }

  /// `pixels` are of one image.
  void multiply(const Windows& windows, const sdk::Bindings& io, Range pixels, std::int64_t group,
                Range panels, float* staged) const {
    const WindowAxis& line = windows.width;
    const Range channels = weights_.channels_of(group);
    const std::int64_t width = channels.size();
    for (std::int64_t phase = 0; phase < std::min(line.dilation, pixels.size()); ++phase) {
      const std::int64_t pixel = pixels.begin + phase;
      const std::int64_t rows = ceil_div(pixels.end - pixel, line.dilation);
      // All that the phase reads is one long window.
      WindowAxis span = line;
      span.taps = (rows - 1) * line.stride + line.taps;
      const Range inside = span.taps_inside(pixel % line.output);
      std::fill(staged, staged + inside.begin * width, 0.0F);
      std::fill(staged + inside.end * width, staged + span.taps * width, 0.0F);
      if (inside.size() > 0) {
        const std::int64_t start =
            pixel / line.output * line.input + span.position(pixel % line.output, inside.begin);
        copy_matrix({io.input<float>(0) + start * windows.channels + channels.begin, inside.size(),
                     width, line.dilation * windows.channels},
                    staged + inside.begin * width, width);
      }
      Gemm fused = weights_.fused(group, io.output<float>(), epilogue_.bind(io), pixel);
      fused.left = staged;
      fused.left_stride = line.stride * width;
      fused.output_stride *= line.dilation;
      fused.short_sums = line.output <= kShortSignal;
      gemm(fused, {0, rows}, panels);
    }
  }

  GroupedWeights weights_;
  FusedEpilogue epilogue_;
};

}  // namespace

void add_conv_1d(Compilation& compilation, const FusedGemm& fused) {
  add_window_step<LineConvKernel>(compilation, fused, "line conv",
                                  GroupedWeights(compilation, *fused.node));
}

}  // namespace plait::cpu
