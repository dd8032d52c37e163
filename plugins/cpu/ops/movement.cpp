// Steps that only move elements, and so serve every element type.
#include <algorithm>
#include <utility>

#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// A transposition if it has a `perm`, a slice if its scalars hold starts and then steps, and
/// otherwise a broadcast.
class StridedCopyKernel {
 public:
  struct Params {
    std::int64_t elements = 0;
    std::int64_t start = 0;
    StridedLayout layout;
  };

  StridedCopyKernel(std::int64_t element_bytes, std::vector<std::int64_t> perm)
      : element_bytes_(element_bytes), perm_(std::move(perm)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const sdk::Extents output = shapes.outputs[0];
    Strides strides = perm_.empty() ? broadcast_strides(shapes.inputs[0], output.size())
                                    : permuted_strides(shapes.inputs[0], perm_);
    for (std::size_t axis = 0; axis < shapes.scalars.size() / 2; ++axis) {
      params.start += shapes.scalars[axis] * strides[axis];
      // A step that is never taken may be large enough to overflow.
      if (output[axis] > 1) strides[axis] *= shapes.scalars[output.size() + axis];
    }
    params.elements = volume(output);
    params.layout = layout_of(output, strides);
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.elements}, kElementWork,
          [&](Range elements, int /*thread*/) {
            copy_strided(params.layout, element_bytes_,
                         io.input<std::byte>(0) + params.start * element_bytes_,
                         io.output<std::byte>() + elements.begin * element_bytes_, elements);
          });
  }

 private:
  std::int64_t element_bytes_;
  std::vector<std::int64_t> perm_;
};

class ConcatKernel {
 public:
  struct Params {
    std::int64_t rows = 0;
    std::int64_t row_bytes = 0;
    std::vector<std::int64_t> part_bytes;
  };

  ConcatKernel(std::int64_t element_bytes, std::size_t axis)
      : element_bytes_(element_bytes), axis_(axis) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    params.rows = volume(shapes.outputs[0].first(axis_));
    params.row_bytes = volume(shapes.outputs[0].subspan(axis_)) * element_bytes_;
    for (const sdk::Extents input : shapes.inputs) {
      params.part_bytes.push_back(volume(input.subspan(axis_)) * element_bytes_);
    }
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    split(workspace.threads(), {0, params.rows}, params.row_bytes * kByteWork,
          [&](Range rows, int /*thread*/) {
            std::byte* to = io.output<std::byte>() + rows.begin * params.row_bytes;
            for (std::int64_t row = rows.begin; row < rows.end; ++row) {
              for (std::size_t i = 0; i < params.part_bytes.size(); ++i) {
                const std::int64_t bytes = params.part_bytes[i];
                to = std::copy_n(io.input<std::byte>(i) + row * bytes, bytes, to);
              }
            }
          });
  }

 private:
  std::int64_t element_bytes_;
  std::size_t axis_;
};

}  // namespace

void add_strided_copy(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const ir::Shape& input = graph.shape(node.inputs[0]);
  const ir::Shape& output = graph.shape(node.output);
  std::vector<std::int64_t> perm;
  ir::Shape scalars;
  if (node.op == ir::Op::transpose) perm = node.attrs.integers("perm");
  if (node.op == ir::Op::slice) {
    scalars = node.attrs.dims("starts");
    for (const ir::Dim& step : node.attrs.dims("steps")) scalars.push_back(step);
  }

  const auto passes_through = [&](std::size_t axis) {
    return input.size() == output.size() && input[axis] == output[axis] &&
           (perm.empty() || std::cmp_equal(perm[axis], axis)) &&
           (scalars.empty() || (scalars[axis] == 0 && scalars[output.size() + axis] == 1));
  };
  int row_axes = 0;
  while (row_axes < std::ssize(output) && passes_through(row_axes)) ++row_axes;

  sdk::StepSpec spec = spec_of(graph, node, row_axes);
  spec.scalars = std::move(scalars);
  compilation.lowering.add(std::move(spec),
                           StridedCopyKernel(element_bytes(graph, node), std::move(perm)));
}

void add_concat(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const auto axis = static_cast<int>(node.attrs.integer("axis"));
  const bool has_constant =
      std::ranges::any_of(node.inputs, [&](ir::ValueId id) { return graph.is_constant(id); });
  compilation.lowering.add(spec_of(graph, node, has_constant ? 0 : axis),
                           ConcatKernel(element_bytes(graph, node), axis));
}

}  // namespace plait::cpu
