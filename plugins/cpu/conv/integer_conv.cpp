// Convolutions of 8-bit images and weights.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/conv/im2col.h"
#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/lower/low_precision.h"
#include "plugins/cpu/matmul/integer_weights.h"
#include "plugins/cpu/matmul/projection.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Quantises the windows of a few pixels into rows, and multiplies those.
class IntegerConvKernel {
 public:
  using Params = WindowParams;

  IntegerConvKernel(IntegerForm form, Projection filters, bool pointwise)
      : form_(form), filters_(std::move(filters)), pointwise_(pointwise) {}

  void update(Params& params, const sdk::Shapes& shapes) const { params.update(shapes); }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t size_k = params.windows.patch_size();
    const std::int64_t quantized_floats =
        std::min(kPixelsAtOnce, params.pixels()) * quantized_row_bytes(form_, size_k) / 4;
    const ThreadScratch scratch(workspace, quantized_floats + size_k);
    split_gemm(workspace.threads(), params.pixels(), panel_count(filters_.columns), size_k / 2,
               [&](Range all, Range panels, int thread) {
                 auto* quants = reinterpret_cast<std::byte*>(scratch[thread]);
                 const std::int64_t parts = ceil_div(all.size(), kPixelsAtOnce);
                 for (std::int64_t part = 0; part < parts; ++part) {
                   const Range pixels = all.part(part, parts);
                   const std::int64_t offset = pixels.begin * filters_.columns;
                   quantize(params, io, pixels, scratch[thread] + quantized_floats, quants);
                   integer_gemm(
                       form_,
                       {.left = quants,
                        .right = reinterpret_cast<const std::byte*>(filters_.weights.get()),
                        .size_k = size_k,
                        .columns = filters_.columns,
                        .output = io.output<float>() + offset,
                        .epilogue = advanced(filters_.epilogue.bind(io), offset)},
                       {0, pixels.size()}, panels);
                 }
               });
  }

 private:
  static constexpr std::int64_t kPixelsAtOnce = 96;

  void quantize(const Params& params, const sdk::Bindings& io, Range pixels, float* patch,
                std::byte* quants) const {
    const std::int64_t size_k = params.windows.patch_size();
    const float* image = io.input<float>(0);
    const float* qparams = io.input<float>(1);
    if (pointwise_) {
      return quantize_rows(form_, {image + pixels.begin * size_k, size_k, qparams}, quants,
                           {0, pixels.size()});
    }
    const std::int64_t row_bytes = quantized_row_bytes(form_, size_k);
    for (std::int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel, quants += row_bytes) {
      im2col(params.windows, image, {pixel, pixel + 1}, {0, params.windows.channels}, patch);
      quantize_rows(form_, {patch, size_k, qparams}, quants, {0, 1});
    }
  }

  IntegerForm form_;
  Projection filters_;
  bool pointwise_;
};

/// Filters [filter, channel, tap] as the matrix [tap, channel, filter].
std::vector<std::uint8_t> as_columns(const IntegerMatrix& filters, std::int64_t channels) {
  // So many at a time that their lines stay in the nearest cache.
  constexpr std::int64_t kFiltersAtOnce = 32;
  const std::int64_t taps = filters.size_k / channels;
  std::vector<std::uint8_t> matrix(static_cast<std::size_t>(filters.size_k * filters.columns));
  for (std::int64_t first = 0; first < filters.columns; first += kFiltersAtOnce) {
    const std::int64_t end = std::min(first + kFiltersAtOnce, filters.columns);
    for (std::int64_t k = 0; k < filters.size_k; ++k) {
      std::uint8_t* row = matrix.data() + (k % taps * channels + k / taps) * filters.columns;
      for (std::int64_t n = first; n < end; ++n) row[n] = filters.quants[n * filters.size_k + k];
    }
  }
  return matrix;
}

}  // namespace

void add_integer_conv(Compilation& compilation, const FusedGemm& fused) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *fused.node;
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[2]);
  const auto window = std::span(extents).subspan(2);
  const IntegerMatrix matrix =
      integer_matrix(graph, node, extents[1] * base::element_count(window), extents[0]);
  std::vector<std::uint8_t> quants;
  const auto arranged = [&] {
    if (quants.empty()) quants = as_columns(matrix, extents[1]);
    IntegerMatrix columns = matrix;
    columns.quants = quants.data();
    return columns;
  };
  const bool in_quads =
      compilation.decide([&] { return fastest_form(arranged()) == IntegerForm::quads; });
  const IntegerForm form = in_quads ? IntegerForm::quads : IntegerForm::pairs;

  const ir::ValueId qparams = node.inputs[1];
  sdk::StepSpec spec = gemm_spec(graph, node, "int8 conv", graph.is_constant(qparams) ? 1 : 0);
  spec.inputs.push_back(qparams);
  spec.scalars = WindowParams::scalars(node);
  const IntegerConvKernel kernel(form,
                                 {take_integers(compilation, node, form, matrix, arranged),
                                  matrix.columns, FusedEpilogue(graph, fused, spec)},
                                 is_pointwise(node, window));
  compilation.lowering.add(std::move(spec), kernel, WindowParams::prototype(node, window));
}

}  // namespace plait::cpu
