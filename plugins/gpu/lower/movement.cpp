#include "kernels/gpu/movement.h"

#include <algorithm>

#include "kernels/gpu/indexing.h"
#include "kernels/gpu/lines.h"
#include "plugins/gpu/lower/steps.h"

namespace plait::gpu::steps {
namespace {

using kernels::Layout;
using kernels::Lines;
using kernels::Sizes;

Sizes strides_of(sdk::Extents extents) {
  return kernels::broadcast_strides(extents, extents.size());
}

/// The walk over the output, from an input with those strides.
Layout layout_from(Sizes strides, const sdk::Shapes& shapes) {
  const sdk::Extents y = shapes.outputs[0];
  return {{y.begin(), y.end()}, {std::move(strides), strides_of(y)}};
}

/// How many leading axes a node leaves as they are.
int untouched_axes(int rank, const std::function<bool(int)>& is_untouched) {
  int axes = 0;
  while (axes < rank && is_untouched(axes)) ++axes;
  return axes;
}

}  // namespace

Copier::Copier(Draft& draft, ir::DType dtype, int rank)
    : dtype_(dtype), rank_(rank), program_(draft.build(kernels::copy_source(dtype, rank))) {}

void Copier::add(Launches& launches, Buffer from, Buffer to, const Layout& layout) const {
  launches.add(program_, {from, to}, kernels::copy_grid(dtype_, rank_, layout));
}

void add_transpose(Compilation& compilation, const ir::Node& node) {
  const Sizes perm = node.attrs.integers("perm");
  const int rank = compilation.rank(node.output);
  Draft draft(compilation, node,
              untouched_axes(rank, [&](int axis) { return perm[axis] == axis; }));
  const Copier copy(draft, compilation.dtype(node.output), rank);
  const bool has_tiles = rank > 1 && perm.back() != rank - 1;
  const int tiles =
      has_tiles ? draft.build(kernels::transpose_source(compilation.dtype(node.output), rank)) : 0;
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const Sizes stored = strides_of(shapes.inputs[0]);
    Sizes strides;
    for (const std::int64_t axis : perm) strides.push_back(stored[axis]);
    const Layout layout = layout_from(std::move(strides), shapes);
    const auto tiled = has_tiles ? kernels::transpose_grid(rank, layout) : std::nullopt;
    tiled ? launches.add(tiles, {input(0), kOutput}, *tiled)
          : copy.add(launches, input(0), kOutput, layout);
  });
}

void add_broadcast(Compilation& compilation, const ir::Node& node) {
  const int rank = compilation.rank(node.output);
  Draft draft(compilation, node);
  const Copier copy(draft, compilation.dtype(node.output), rank);
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const Layout layout = layout_from(kernels::broadcast_strides(shapes.inputs[0], rank), shapes);
    copy.add(launches, input(0), kOutput, layout);
  });
}

void add_slice(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const int rank = compilation.rank(node.output);
  const ir::Shape& starts = node.attrs.dims("starts");
  const ir::Shape& steps = node.attrs.dims("steps");
  Draft draft(compilation, node, untouched_axes(rank, [&](int axis) {
                return starts[axis] == 0 && steps[axis] == 1 &&
                       graph.shape(node.output)[axis] == graph.shape(node.inputs[0])[axis];
              }));
  draft.spec.scalars = starts;
  draft.spec.scalars.insert(draft.spec.scalars.end(), steps.begin(), steps.end());
  const Copier copy(draft, compilation.dtype(node.output), rank);
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    Sizes strides = strides_of(shapes.inputs[0]);
    std::int64_t first = 0;
    for (int axis = 0; axis < rank; ++axis) {
      first += shapes.scalars[axis] * strides[axis];
      // A step that is never taken may be large enough to overflow.
      if (shapes.outputs[0][axis] > 1) strides[axis] *= shapes.scalars[rank + axis];
    }
    copy.add(launches, input(0).from(copy.bytes_of(first)), kOutput,
             layout_from(std::move(strides), shapes));
  });
}

void add_concat(Compilation& compilation, const ir::Node& node) {
  const auto axis = static_cast<int>(node.attrs.integer("axis"));
  const bool has_constant = std::ranges::any_of(
      node.inputs, [&](ir::ValueId id) { return compilation.graph().is_constant(id); });
  Draft draft(compilation, node, has_constant ? 0 : axis);
  const Copier copy(draft, compilation.dtype(node.output), 2);
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const Lines all = Lines::along(shapes.outputs[0], axis, shapes.outputs[0].size());
    std::int64_t first = 0;
    for (std::int64_t i = 0; i < std::ssize(shapes.inputs); ++i) {
      const std::int64_t part = base::element_count(shapes.inputs[i].subspan(axis));
      const Layout layout{{all.outer, part}, {{part, 1}, {all.length, 1}}};
      copy.add(launches, input(i), kOutput.from(copy.bytes_of(first)), layout);
      first += part;
    }
    launches.run_side_by_side();
  });
}

void add_pad(Compilation& compilation, const ir::Node& node) {
  const int rank = compilation.rank(node.output);
  const ir::Shape& before = node.attrs.dims("before");
  const std::string& mode = node.attrs.text("mode");
  Draft draft(compilation, node, untouched_axes(rank, [&](int axis) {
                return before[axis] == 0 && node.attrs.dims("after")[axis] == 0;
              }));
  draft.spec.scalars = before;
  const int program = draft.build(kernels::pad_source(compilation.dtype(node.output), rank));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    launches.add(program, {input(0), input(1), kOutput},
                 kernels::pad_grid(shapes.inputs[0], shapes.outputs[0], shapes.scalars, mode));
  });
}

void add_gather(Compilation& compilation, const ir::Node& node) {
  const std::int64_t axis = node.attrs.integer("axis");
  Draft draft(compilation, node);
  const ir::DType dtype = compilation.dtype(node.output);
  const int program = draft.build(kernels::gather_source(dtype, compilation.dtype(node.inputs[1])));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const Lines x = Lines::along(shapes.inputs[0], axis, axis + 1);
    launches.add(program, {input(0), input(1), kOutput, kFault},
                 kernels::gather_grid(dtype, x, base::element_count(shapes.inputs[1])));
  });
}

void add_scatter(Compilation& compilation, const ir::Node& node) {
  const Traits traits = compilation.traits;
  Draft draft(compilation, node);
  const Copier copy(draft, compilation.dtype(node.output), 1);
  const int scatter = draft.build(kernels::scatter_source(
      compilation.dtype(node.output), ir::op_named(node.attrs.text("combine"))));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const Lines y = Lines::along(shapes.outputs[0], 0, 1);
    copy.add(launches, input(0), kOutput, {{y.length * y.inner}, {{1}, {1}}});
    launches.add(scatter, {input(1), input(2), kOutput, kFault},
                 kernels::scatter_grid(traits, y.length, y.inner, shapes.inputs[1][0]));
  });
}

void add_dims(Compilation& compilation, const ir::Node& node) {
  const ir::DType dtype = compilation.dtype(node.output);
  Draft draft(compilation, node);
  draft.spec.scalars = node.attrs.dims("values");
  const int program = draft.build(kernels::values_source(dtype));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const std::int64_t count = std::ssize(shapes.scalars);
    for (std::int64_t first = 0; first < count; first += kernels::kMaxValues) {
      Sizes bytes(std::min(count - first, kernels::kMaxValues));
      for (std::size_t i = 0; i < bytes.size(); ++i)
        ir::store_integer(dtype, &bytes[i], 0, shapes.scalars[first + i]);
      launches.add(program, {kOutput}, kernels::values_grid(first, bytes));
    }
  });
}

void add_sequence(Compilation& compilation, const ir::Node& node) {
  const bool has_key = node.op == ir::Op::uniform;
  Draft draft(compilation, node);
  const int program = draft.build(has_key ? kernels::uniform_source(compilation.dtype(node.output))
                                          : kernels::iota_source());
  const auto buffers = has_key ? std::vector{input(0), kOutput} : std::vector{kOutput};
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    launches.add(program, buffers, kernels::map_grid(base::element_count(shapes.outputs[0])));
  });
}

}  // namespace plait::gpu::steps
