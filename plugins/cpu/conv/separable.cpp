// A depthwise convolution with the pointwise ones before and after it, a band of lines at a time,
// so that the maps between them never leave a core's cache. The bits are those of separate steps.
#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "kernels/cpu/conv/depthwise.h"
#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/matmul/projection.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

class SeparableKernel {
 public:
  using Params = WindowParams;

  SeparableKernel(std::optional<Projection> before, Projection depthwise,
                  std::optional<Projection> after)
      : before_(std::move(before)), depthwise_(std::move(depthwise)), after_(std::move(after)) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const auto& [height, width, input_channels] = params.windows;
    const std::int64_t channels = depthwise_.columns;
    const std::int64_t line_floats = std::max(width.input * height.stride, width.output) * channels;
    const std::int64_t band = std::clamp<std::int64_t>(kBandFloats / line_floats, 1, height.output);
    const std::int64_t expanded =
        before_ ? lines_read(height, {0, band}).size() * width.input * channels : 0;
    const ThreadScratch scratch(
        workspace, round_up(expanded, 16) + (after_ ? band * width.output * channels : 0));
    const std::int64_t line_work = line_floats * (input_channels + 2 * height.taps * width.taps +
                                                  (after_ ? after_->columns : 0));
    split(workspace.threads(), {0, params.images * height.output}, line_work,
          [&](Range all, int thread) {
            for_each_line(height.output, all, [&](std::int64_t image, Range lines) {
              Bands bands{params.windows, io, image, scratch[thread],
                          scratch[thread] + round_up(expanded, 16)};
              for (std::int64_t first = lines.begin; first < lines.end; first += band)
                convolve(bands, {first, std::min(first + band, lines.end)});
            });
          });
  }

 private:
  static constexpr std::int64_t kBandFloats = 1 << 14;

  /// The way down one image.
  struct Bands {
    const Windows& windows;
    const sdk::Bindings& io;
    std::int64_t image;
    /// The first convolution's results for the lines `held`, and the second's for a band.
    float* expanded;
    float* filtered;
    Range held;
  };

  /// Some may be padding.
  static Range lines_read(const WindowAxis& height, Range lines) {
    return {height.position(lines.begin, 0), height.position(lines.end - 1, height.taps - 1) + 1};
  }

  static void multiply(const Projection& by, const Epilogue& epilogue, const float* rows,
                       std::int64_t count, std::int64_t size_k, float* output) {
    gemm({.left = rows,
          .left_stride = size_k,
          .right = by.weights.get(),
          .size_k = size_k,
          .columns = by.columns,
          .output = output,
          .output_stride = by.columns,
          .epilogue = epilogue},
         {0, count}, {0, panel_count(by.columns)});
  }

  /// Returns where those lines of the depthwise convolution's input are.
  const float* expand(Bands& bands, Range lines) const {
    const auto& [height, width, channels] = bands.windows;
    const auto input_at = [&](std::int64_t line) {
      return bands.io.input<float>(0) +
             (bands.image * height.input + line) * width.input * channels;
    };
    if (!before_) return input_at(lines.begin);
    const std::int64_t line_floats = width.input * before_->columns;
    const std::int64_t kept = std::max<std::int64_t>(bands.held.end - lines.begin, 0);
    if (kept > 0) {
      std::memmove(bands.expanded, bands.expanded + (lines.begin - bands.held.begin) * line_floats,
                   kept * line_floats * sizeof(float));
    }
    multiply(*before_, before_->epilogue.bind(bands.io), input_at(lines.begin + kept),
             (lines.size() - kept) * width.input, channels, bands.expanded + kept * line_floats);
    bands.held = lines;
    return bands.expanded;
  }

  void convolve(Bands& bands, Range lines) const {
    const WindowAxis& height = bands.windows.height;
    const Range read = lines_read(height, lines);
    const Range inside{std::clamp<std::int64_t>(read.begin, 0, height.input),
                       std::clamp<std::int64_t>(read.end, 0, height.input)};
    Windows windows = bands.windows;
    windows.channels = depthwise_.columns;
    windows.height.input = inside.size();
    windows.height.output = lines.size();
    windows.height.pad_before = inside.begin - read.begin;
    const std::int64_t pixels = lines.size() * windows.width.output;
    const Projection& last = after_ ? *after_ : depthwise_;
    const std::int64_t offset =
        (bands.image * height.output + lines.begin) * windows.width.output * last.columns;
    float* const output = bands.io.output<float>() + offset;
    const Epilogue epilogue = advanced(last.epilogue.bind(bands.io), offset);
    convolve_depthwise({.windows = windows,
                        .filters = depthwise_.columns,
                        .weights = depthwise_.weights.get(),
                        .input = expand(bands, inside),
                        .output = after_ ? bands.filtered : output,
                        .epilogue = after_ ? depthwise_.epilogue.bind(bands.io) : epilogue},
                       {0, pixels});
    if (after_) multiply(*after_, epilogue, bands.filtered, pixels, depthwise_.columns, output);
  }

  std::optional<Projection> before_;
  Projection depthwise_;
  std::optional<Projection> after_;
};

/// The sizes of its constant weights, if it is a convolution of images in NHWC; else none.
std::vector<std::int64_t> weights_of(const ir::Graph& graph, const ir::Node& node) {
  const auto is_constant = [&](ir::ValueId id) { return graph.is_constant(id); };
  const bool fits = node.op == ir::Op::conv && node.attrs.flag("channels_last") &&
                    graph.type(node.output).rank() == 4 && !is_constant(node.inputs[0]) &&
                    std::ranges::all_of(std::span(node.inputs).subspan(1), is_constant);
  return fits ? graph.extents(node.inputs[1]) : std::vector<std::int64_t>();
}

/// Networks shrink their maps as they add channels. With more, the maps stay in the cache anyway,
/// and the weights are better read once for a whole group.
constexpr std::int64_t kMostChannels = 256;

bool is_narrow_depthwise(const ir::Graph& graph, const ir::Node& node) {
  const std::vector<std::int64_t> weights = weights_of(graph, node);
  return !weights.empty() && weights[1] == 1 && weights[0] == node.attrs.integer("groups") &&
         weights[0] > 1 && weights[0] <= kMostChannels && node.attrs.integers("dilations")[0] == 1;
}

bool is_narrow_pointwise(const ir::Graph& graph, const ir::Node& node) {
  const std::vector<std::int64_t> weights = weights_of(graph, node);
  return !weights.empty() && all_are(node, "groups", 1) &&
         is_pointwise(node, std::span(weights).subspan(2)) &&
         std::min(weights[0], weights[1]) > 0 && std::max(weights[0], weights[1]) <= kMostChannels;
}

}  // namespace

bool extends_separable(const ir::Graph& graph, std::span<const FusedGemm> convs,
                       const ir::Node& next) {
  const ir::Node& last = *convs.back().node;
  if (convs.back().epilogue.residual) return false;
  if (is_narrow_depthwise(graph, last)) return is_narrow_pointwise(graph, next);
  return convs.size() == 1 && is_narrow_pointwise(graph, last) && is_narrow_depthwise(graph, next);
}

void add_separable(Compilation& compilation, const std::vector<FusedGemm>& convs) {
  const ir::Graph& graph = compilation.graph();
  const std::size_t middle = is_narrow_depthwise(graph, *convs[0].node) ? 0 : 1;
  const ir::Node& depthwise = *convs[middle].node;
  const std::vector<std::int64_t> window = graph.extents(depthwise.inputs[1]);
  sdk::StepSpec spec = gemm_spec(graph, *convs[0].node, "", 1);
  spec.scalars = WindowParams::scalars(depthwise);
  std::array<std::optional<Projection>, 3> stages;
  for (std::size_t i = 0; i < convs.size(); ++i) {
    const ir::Node& node = *convs[i].node;
    spec.kernel += base::str(i > 0 ? ", " : "", i == middle ? "depthwise" : "pointwise", " conv");
    stages[1 + i - middle] = {i == middle ? depthwise_weights(compilation, node)
                                          : packed_matrix(compilation, node.inputs[1]),
                              graph.extents(node.inputs[1])[0],
                              FusedEpilogue(graph, convs[i], spec)};
  }
  spec.outputs = {spec.outputs.back()};
  compilation.lowering.add(std::move(spec), SeparableKernel(stages[0], *stages[1], stages[2]),
                           WindowParams::prototype(depthwise, std::span(window).subspan(2)));
}

}  // namespace plait::cpu
