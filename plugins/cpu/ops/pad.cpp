#include <cstring>
#include <vector>

#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

enum class PadMode : std::uint8_t { constant, reflect, edge, wrap };

/// Works in lines along the last axis that is padded. Their items are all the axes after it.
class PadKernel {
 public:
  struct Axis {
    std::int64_t input = 0;
    std::int64_t output = 0;
    std::int64_t before = 0;
  };

  struct Params {
    std::vector<Axis> outer;
    Axis line;
    std::int64_t lines = 0;
    std::int64_t item_bytes = 0;
  };

  PadKernel(std::int64_t element_bytes, std::size_t axis, PadMode mode)
      : element_bytes_(element_bytes), axis_(axis), mode_(mode) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const auto axis = [&](std::size_t i) {
      return Axis{shapes.inputs[0][i], shapes.outputs[0][i], shapes.scalars[i]};
    };
    for (std::size_t i = axis_; i-- > 0;) params.outer.push_back(axis(i));
    params.line = axis(axis_);
    params.lines = volume(shapes.outputs[0].first(axis_));
    params.item_bytes = volume(shapes.outputs[0].subspan(axis_ + 1)) * element_bytes_;
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t line_bytes = params.line.output * params.item_bytes;
    split(workspace.threads(), {0, params.lines}, line_bytes * kByteWork,
          [&](Range lines, int /*thread*/) {
            for (std::int64_t line = lines.begin; line < lines.end; ++line) {
              write_line(params, io, source_line(params, line),
                         io.output<std::byte>() + line * line_bytes);
            }
          });
  }

 private:
  static constexpr std::int64_t kFill = -1;

  /// The position in the input that an output position copies, or `kFill`.
  std::int64_t source(const Axis& axis, std::int64_t position) const {
    const std::int64_t at = position - axis.before;
    if (at >= 0 && at < axis.input) return at;
    if (mode_ == PadMode::constant) return kFill;
    if (mode_ == PadMode::edge || axis.input == 1) return at < 0 ? 0 : axis.input - 1;
    const std::int64_t period = mode_ == PadMode::wrap ? axis.input : 2 * (axis.input - 1);
    const std::int64_t phase = (at % period + period) % period;
    return phase < axis.input ? phase : period - phase;
  }

  std::int64_t source_line(const Params& params, std::int64_t line) const {
    std::int64_t result = 0;
    std::int64_t stride = 1;
    for (const Axis& axis : params.outer) {
      const std::int64_t position = source(axis, line % axis.output);
      if (position == kFill) return kFill;
      result += position * stride;
      stride *= axis.input;
      line /= axis.output;
    }
    return result;
  }

  void write_line(const Params& params, const sdk::Bindings& io, std::int64_t line,
                  std::byte* to) const {
    const Axis& axis = params.line;
    const std::int64_t bytes = params.item_bytes;
    const auto fill = [&](Range items) {
      const std::int64_t count = items.size() * bytes / element_bytes_;
      StridedLayout same;
      same.append({count, 0});
      copy_strided(same, element_bytes_, io.inputs[1], to + items.begin * bytes, {0, count});
    };
    if (line == kFill || axis.input == 0) return fill({0, axis.output});
    const std::byte* from = io.input<std::byte>(0) + line * axis.input * bytes;
    std::memcpy(to + axis.before * bytes, from, axis.input * bytes);
    for (const Range end : {Range{0, axis.before}, Range{axis.before + axis.input, axis.output}}) {
      if (mode_ == PadMode::constant) {
        fill(end);
        continue;
      }
      for (std::int64_t i = end.begin; i < end.end; ++i) {
        std::memcpy(to + i * bytes, from + source(axis, i) * bytes, bytes);
      }
    }
  }

  std::int64_t element_bytes_;
  std::size_t axis_;
  PadMode mode_;
};

PadMode mode_named(std::string_view name) {
  if (name == "reflect") return PadMode::reflect;
  if (name == "edge") return PadMode::edge;
  return name == "wrap" ? PadMode::wrap : PadMode::constant;
}

}  // namespace

void add_pad(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const ir::Shape& before = node.attrs.dims("before");
  const ir::Shape& after = node.attrs.dims("after");
  std::vector<int> padded;
  for (int axis = 0; axis < std::ssize(before); ++axis) {
    if (before[axis] != 0 || after[axis] != 0) padded.push_back(axis);
  }
  if (padded.empty()) return compilation.lowering.alias(node.output, node.inputs[0]);
  sdk::StepSpec spec = spec_of(graph, node, graph.is_constant(node.inputs[1]) ? padded[0] : 0);
  spec.scalars = before;
  compilation.lowering.add(std::move(spec), PadKernel(element_bytes(graph, node), padded.back(),
                                                      mode_named(node.attrs.text("mode"))));
}

}  // namespace plait::cpu
