// Convolutions of 8-bit images and weights. A matmul of bytes is a pointwise one.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/conv/im2col.h"
#include "plugins/cpu/conv/windows.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/low_precision.h"
#include "plugins/cpu/matmul/integer_weights.h"
#include "plugins/cpu/matmul/projection.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Multiplies the windows of a few pixels at a time. An image in f32 is quantised first.
class IntegerConvKernel {
 public:
  struct Params {
    WindowParams window;
    std::int64_t input_size = 0;
    std::int64_t pixels = 0;
  };

  struct Method {
    IntegerForm form = IntegerForm::quads;
    bool is_pointwise = false;
    /// Whether the matmul can read rows of bytes as they are.
    bool reads_bytes = false;
    std::int64_t size_k = 0;
    /// Without them, the step's second input has the qparams.
    std::optional<Qparams> input;
    std::optional<Requantization> requantization;
  };

  IntegerConvKernel(const Method& method, Projection filters)
      : method_(method), filters_(std::move(filters)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    if (!method_.is_pointwise) params.window.update(shapes);
    params.input_size = volume(shapes.inputs[0]);
    params.pixels = volume(shapes.outputs[0]) / filters_.columns;
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t size_k = method_.size_k;
    const std::int64_t staged = method_.reads_bytes ? 0 : quantized_row_bytes(method_.form, size_k);
    const std::int64_t gathered = gathers() ? round_up(size_k, 4) : 0;
    const std::int64_t most =
        std::min(params.pixels, staged + gathered == 0 ? kPixelsInPlace : kPixelsAtOnce);
    const ThreadScratch scratch(workspace, most * (staged + gathered) / 4,
                                method_.input ? 0 : ceil_div(params.input_size, 4));
    const ByteRows image = bytes_of(params, io, workspace.threads(), scratch);
    split_gemm(workspace.threads(), params.pixels, panel_count(filters_.columns), size_k / 2,
               [&](Range all, Range panels, int thread) {
                 auto* own = reinterpret_cast<std::byte*>(scratch[thread]);
                 const std::int64_t parts = ceil_div(all.size(), most);
                 for (std::int64_t part = 0; part < parts; ++part) {
                   const Range pixels = all.part(part, parts);
                   multiply(io, rows_of(params, image, pixels, own + most * staged), pixels, panels,
                            own);
                 }
               });
  }

 private:
  static constexpr std::int64_t kPixelsAtOnce = 102;
  static constexpr std::int64_t kPixelsInPlace = 396;

  bool gathers() const {
    return !method_.is_pointwise || (method_.reads_bytes && method_.size_k % 4 != 0);
  }

  ByteRows bytes_of(const Params& params, const sdk::Bindings& io, const sdk::ThreadPool& threads,
                    const ThreadScratch& scratch) const {
    if (method_.input) return {io.input<std::uint8_t>(0), method_.size_k, *method_.input};
    const float* given = io.input<float>(1);
    const Qparams qparams{given[0],
                          static_cast<std::uint8_t>(given[1] > 0 ? std::min(given[1], 255.0F) : 0)};
    auto* bytes = reinterpret_cast<std::uint8_t*>(scratch.shared());
    split(threads, {0, params.input_size}, kElementWork, [&](Range some, int /*thread*/) {
      quantize(qparams, io.input<float>(0) + some.begin, bytes + some.begin, some.size());
    });
    return {bytes, method_.size_k, qparams};
  }

  ByteRows rows_of(const Params& params, ByteRows image, Range pixels, std::byte* scratch) const {
    if (!gathers()) return {image.data + pixels.begin * image.stride, image.stride, image.qparams};
    const Windows windows = method_.is_pointwise ? Windows{.width = {params.pixels, params.pixels},
                                                           .channels = method_.size_k}
                                                 : params.window.windows;
    const std::int64_t stride = round_up(method_.size_k, 4);
    im2col(windows, image.data, pixels, {0, windows.channels}, {1, stride, image.qparams.zero},
           scratch);
    return {reinterpret_cast<const std::uint8_t*>(scratch), stride, image.qparams};
  }

  void multiply(const sdk::Bindings& io, const ByteRows& rows, Range pixels, Range panels,
                std::byte* staged) const {
    const std::int64_t offset = pixels.begin * filters_.columns;
    if (!method_.reads_bytes)
      stage_rows(method_.form, rows, method_.size_k, staged, {0, pixels.size()});
    IntegerGemm problem{.left = method_.reads_bytes ? nullptr : staged,
                        .right = reinterpret_cast<const std::byte*>(filters_.weights.get()),
                        .size_k = method_.size_k,
                        .columns = filters_.columns,
                        .epilogue = advanced(filters_.epilogue.bind(io), offset),
                        .byte_rows = rows};
    if (method_.requantization) {
      problem.requantization = &*method_.requantization;
      problem.byte_output = io.output<std::uint8_t>() + offset;
      if (method_.requantization->residual)
        problem.byte_residual = io.input<std::uint8_t>(io.inputs.size() - 1) + offset;
    } else {
      problem.output = io.output<float>() + offset;
    }
    integer_gemm(method_.form, problem, {0, pixels.size()}, panels);
  }

  Method method_;
  Projection filters_;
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

void add_integer_gemm(Compilation& compilation, const QuantizedGemm& gemm) {
  const ir::Graph& graph = compilation.graph();
  const ir::Node& node = *gemm.fused.node;
  const bool is_conv = node.op == ir::Op::quantized_conv;
  const std::vector<std::int64_t> extents = graph.extents(node.inputs[2]);
  const auto window = std::span(extents).subspan(2);
  const IntegerMatrix matrix =
      integer_matrix(graph, node, is_conv ? extents[1] * base::element_count(window) : extents[0],
                     extents[is_conv ? 0 : 1]);
  std::vector<std::uint8_t> quants;
  const auto arranged = [&] {
    if (is_conv && quants.empty()) quants = as_columns(matrix, extents[1]);
    IntegerMatrix columns = matrix;
    if (is_conv) columns.quants = quants.data();
    return columns;
  };
  const bool in_quads =
      compilation.decide([&] { return fastest_form(arranged()) == IntegerForm::quads; });
  const IntegerConvKernel::Method method{
      .form = in_quads ? IntegerForm::quads : IntegerForm::pairs,
      .is_pointwise = !is_conv || is_pointwise(node, window),
      .reads_bytes = compilation.decide([&] { return in_quads && is_symmetric(matrix); }),
      .size_k = matrix.size_k,
      .input = gemm.input ? std::optional(gemm.input->qparams) : std::nullopt,
      .requantization = gemm.requantization};

  const ir::ValueId qparams = node.inputs[1];
  const int row_axes = method.is_pointwise ? graph.type(node.output).rank() - 1 : 1;
  sdk::StepSpec spec = gemm_spec(graph, node, is_conv ? "int8 conv" : "int8 linear",
                                 graph.is_constant(qparams) ? row_axes : 0);
  spec.inputs = gemm.input ? std::vector{gemm.input->value} : std::vector{node.inputs[0], qparams};
  Projection filters{take_integers(compilation, node, method.form, matrix, arranged),
                     matrix.columns, FusedEpilogue(graph, gemm.fused, spec)};
  if (gemm.requantization) {
    const bool adds = gemm.requantization->residual.has_value();
    spec.kernel += adds ? "+quantize+residual+quantize" : "+quantize";
    spec.outputs = {gemm.byte_output};
    if (adds) spec.inputs.push_back(gemm.byte_residual);
  }
  IntegerConvKernel::Params prototype;
  if (!method.is_pointwise) {
    spec.scalars = WindowParams::scalars(node);
    prototype.window = WindowParams::prototype(node, window);
  }
  compilation.lowering.add(std::move(spec), IntegerConvKernel(method, std::move(filters)),
                           prototype);
}

}  // namespace plait::cpu
