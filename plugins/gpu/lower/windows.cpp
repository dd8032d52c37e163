// Convolutions and pools.
#include <algorithm>

#include "plugins/gpu/lower/matmul_draft.h"

namespace plait::gpu::steps {
namespace {

using kernels::Packing;
using kernels::Sizes;
using kernels::Window;

// A group with fewer filters would leave most of a matmul's tile empty.
constexpr std::int64_t kFewFilters = 8;

/// What `window_of` reads.
ir::Shape window_scalars(const ir::Node& node, ir::Shape window) {
  for (const char* name : {"strides", "dilations", "pads_before", "pads_after"}) {
    const ir::Shape& dims = node.attrs.dims(name);
    window.insert(window.end(), dims.begin(), dims.end());
  }
  return window;
}

Window window_of(const sdk::Shapes& shapes, std::size_t first_axis = 1) {
  Window window(shapes.outputs[0].size() - 2);
  for (std::size_t i = 0; i < window.size(); ++i) {
    const auto field = [&](std::size_t index) { return shapes.scalars[index * window.size() + i]; };
    window[i] = {shapes.inputs[0][first_axis + i],
                 shapes.outputs[0][first_axis + i],
                 field(0),
                 field(1),
                 field(2),
                 field(3),
                 field(4)};
  }
  return window;
}

/// A matrix [taps × channels, filters] for each group.
Packing arrange_groups(sdk::Extents w, std::int64_t groups) {
  const std::int64_t taps = base::element_count(w.subspan(2));
  const std::int64_t filters = w[0] / groups;
  return {{groups, filters * w[1] * taps}, {taps, 1}, {w[1], taps}, {filters, w[1] * taps}};
}

Packing arrange_channels_last(sdk::Extents w, std::int64_t /*groups*/) {
  return arrange_groups(w, w[0]);
}

bool are_all(const ir::Shape& dims, std::int64_t value) {
  return std::ranges::count(dims, ir::Dim(value)) == std::ssize(dims);
}

/// All of an implicit GEMM but the strides of its weights, of which a group has `each`.
kernels::Matmul implicit_gemm(const sdk::Shapes& shapes, std::int64_t groups, std::int64_t taps,
                              std::int64_t each) {
  const sdk::Extents y = shapes.outputs[0];
  const std::int64_t channels = shapes.inputs[0].back() / groups;
  const std::int64_t filters = y.back() / groups;
  return {.rows = base::element_count(y) / y.back(),
          .columns = filters,
          .size_k = channels,
          .taps = taps,
          .batch = {{groups}, {{channels}, {each}, {filters}, {filters}}},
          .a_row = shapes.inputs[0].back(),
          .y_row = y.back(),
          .window = window_of(shapes)};
}

/// A generated kernel that reads the weights as they lie for the vendor, filter after filter.
LaunchStep::Planner plan_without_vendor(Compilation& compilation, MatmulDraft& draft,
                                        const VendorConvolution& form, const Packed& weights) {
  const Tiled tiled(compilation, draft,
                    {.dtype = form.dtype, .window_axes = 2, .b_transposed = true},
                    form.filters / form.groups);
  return [=](Launches& launches, const sdk::Shapes& shapes) {
    const std::int64_t taps = form.window[0] * form.window[1];
    const std::int64_t terms = taps * form.channels / form.groups;
    kernels::Matmul gemm =
        implicit_gemm(shapes, form.groups, taps, terms * form.filters / form.groups);
    gemm.b_row = 1;
    gemm.b_step = terms;
    tiled.add(launches, weights.prepare(launches, shapes).first, gemm);
  };
}

bool finish_with_vendor_conv(Compilation& compilation, MatmulDraft& draft, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const ir::ValueId w = node.inputs[1];
  const auto fields = ir::constants_of(draft.spec.scalars);
  if (!graph.is_constant(w) || compilation.rank(w) != 4 || !fields ||
      node.attrs.dims("pads_before") != node.attrs.dims("pads_after")) {
    return false;
  }
  const Sizes extents = graph.extents(w);
  const std::int64_t groups = node.attrs.integer("groups");
  VendorConvolution form{compilation.dtype(w), extents[1] * groups, extents[0], groups};
  for (std::size_t i = 0; i < 2; ++i) {
    const ir::Dim& side = graph.shape(node.inputs[0])[1 + i];
    form.window[i] = (*fields)[i];
    form.strides[i] = (*fields)[2 + i];
    form.dilations[i] = (*fields)[4 + i];
    form.pads[i] = (*fields)[6 + i];
    form.image[i] = side.is_constant() ? side.constant() : 0;
  }
  const auto ask = [&](VendorEpilogue epilogue) {
    form.epilogue = epilogue;
    return compilation.builder.vendor(form);
  };
  return finish_with_vendor(
      compilation, draft,
      {ask, [&] { return Packed(compilation, draft, w, arrange_channels_last, 1, form.dtype); },
       [](sdk::Extents x) { return Sizes(x.begin(), x.end() - 1); },
       [&](const Packed& weights) {
         return plan_without_vendor(compilation, draft, form, weights);
       }});
}

void finish_direct(Compilation& compilation, MatmulDraft& draft, ir::ValueId w,
                   std::int64_t groups) {
  const ir::DType dtype = compilation.dtype(w);
  const Packed weights(compilation, draft, w, arrange_groups, 1, dtype);
  const int program =
      draft.build(kernels::direct_source(dtype, compilation.rank(w) - 2, draft.epilogue));
  draft.finish([=, bias = draft.bias, residual = draft.residual, epilogue = draft.epilogue](
                   Launches& launches, const sdk::Shapes& shapes) {
    const sdk::Extents y = shapes.outputs[0];
    launches.add(program,
                 {input(0), weights.prepare(launches, shapes).first, bias, residual, kOutput},
                 kernels::direct_grid(window_of(shapes), base::element_count(y),
                                      shapes.inputs[0].back(), y.back(), groups, epilogue));
  });
}

void finish_tiled(Compilation& compilation, MatmulDraft& draft, ir::ValueId w, std::int64_t groups,
                  const ir::Dim& group_filters) {
  const ir::DType kept = kept_type(compilation, w);
  const Tiled tiled(
      compilation, draft,
      {.dtype = compilation.dtype(w), .weights = kept, .window_axes = compilation.rank(w) - 2},
      group_filters);
  const Packed weights(compilation, draft, w, arrange_groups, groups, kept);
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const auto [buffer, b] = weights.prepare(launches, shapes);
    kernels::Matmul gemm = implicit_gemm(shapes, groups, b.taps.size, b.each());
    gemm.b_row = gemm.columns;
    tiled.add(launches, buffer, gemm);
  });
}

}  // namespace

void add_conv(Compilation& compilation, const FusedGemm& gemm) {
  const ir::Node& node = *gemm.node;
  const ir::ValueId w = node.inputs[1];
  const ir::Shape& shape = compilation.graph().shape(w);
  const ir::Shape window(shape.begin() + 2, shape.end());
  const std::int64_t groups = node.attrs.integer("groups");
  const bool is_pointwise =
      groups == 1 && are_all(window, 1) && are_all(node.attrs.dims("strides"), 1) &&
      are_all(node.attrs.dims("pads_before"), 0) && are_all(node.attrs.dims("pads_after"), 0);
  MatmulDraft draft(compilation, gemm, is_pointwise ? compilation.rank(w) - 1 : 1);
  if (is_pointwise) return finish_linear(compilation, draft, w, true);

  draft.spec.scalars = window_scalars(node, window);
  const ir::Dim group_filters = ir::floor_div(shape[0], groups);
  if (groups > 1 && ir::always_at_most(group_filters, kFewFilters - 1)) {
    return finish_direct(compilation, draft, w, groups);
  }
  if (!finish_with_vendor_conv(compilation, draft, node))
    finish_tiled(compilation, draft, w, groups, group_filters);
}

// With channels first, each channel is an image of its own.
void add_pool(Compilation& compilation, const ir::Node& node) {
  const bool channels_last = node.attrs.flag("channels_last");
  const bool count_pads = node.attrs.flag("count_pads");
  Draft draft(compilation, node, 1);
  draft.spec.scalars = window_scalars(node, node.attrs.dims("window"));
  const int program = draft.build(kernels::pool_source(compilation.dtype(node.output), node.op,
                                                       compilation.rank(node.output) - 2));
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const sdk::Extents y = shapes.outputs[0];
    launches.add(
        program, {input(0), kOutput},
        kernels::pool_grid(window_of(shapes, channels_last ? 1 : 2), base::element_count(y),
                           channels_last ? y.back() : 1, count_pads));
  });
}

}  // namespace plait::gpu::steps
