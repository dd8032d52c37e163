#include "plugins/gpu/lower/matmul_draft.h"

namespace plait::gpu::steps {
namespace {

using kernels::Packing;
using kernels::Sizes;

/// An operand as a batch of matrices.
struct Matrices {
  sdk::Extents batch;
  Packing::Axis rows;
  Packing::Axis columns;
};

Matrices matrices_of(sdk::Extents extents, bool transposed) {
  const std::size_t rank = extents.size();
  const Packing::Axis outer{extents[rank - 2], extents[rank - 1]};
  const Packing::Axis inner{extents[rank - 1], 1};
  return {extents.first(rank - 2), transposed ? inner : outer, transposed ? outer : inner};
}

template <bool kTransposed>
Packing arrange_matrices(sdk::Extents extents, std::int64_t /*groups*/) {
  const Matrices b = matrices_of(extents, kTransposed);
  return {.batch = {base::element_count(b.batch), b.rows.size * b.columns.size},
          .size_k = b.rows,
          .columns = b.columns};
}

Packing arrange_filters(sdk::Extents extents, std::int64_t groups) {
  return arrange_matrices<true>(extents.first(2), groups);
}

Sizes batch_strides(sdk::Extents batch, std::size_t rank, std::int64_t each) {
  Sizes strides = kernels::broadcast_strides(batch, rank);
  for (std::int64_t& stride : strides) stride *= each;
  return strides;
}

/// The right operand as a matmul's kernel reads it. Unless it is narrowed, that is where it lies.
class Right {
 public:
  Right(Compilation& compilation, Draft& draft, ir::ValueId id, Arrangement arrange)
      : arrange_(arrange) {
    const ir::DType kept = kept_type(compilation, id);
    if (is_packed(compilation, id)) {
      packed_.emplace(compilation, draft, id, arrange, 1, kept);
    } else {
      buffer_ = draft.read(id);
    }
  }

  static bool is_packed(const Compilation& compilation, ir::ValueId id) {
    return kept_type(compilation, id) != compilation.dtype(id);
  }

  /// Fills in its part of the matmul. Returns it with the size of each of its matrices.
  std::pair<Buffer, std::int64_t> prepare(Launches& launches, const sdk::Shapes& shapes,
                                          kernels::Matmul& gemm) const {
    const auto [buffer, b] = packed_
                                 ? packed_->prepare(launches, shapes)
                                 : std::pair(buffer_, arrange_(shapes.inputs[buffer_.index], 1));
    gemm.size_k = b.size_k.size;
    gemm.columns = gemm.y_row = b.columns.size;
    gemm.b_row = packed_ ? b.columns.size : b.size_k.stride;
    gemm.b_step = packed_ ? 1 : b.columns.stride;
    return {buffer, packed_ ? b.each() : b.batch.stride};
  }

 private:
  Arrangement arrange_;
  std::optional<Packed> packed_;
  Buffer buffer_;
};

Tiled tiles_of(Compilation& compilation, MatmulDraft& draft, ir::ValueId right, int batch_rank,
               std::array<bool, 2> transposed) {
  return {compilation,
          draft,
          {.dtype = compilation.dtype(right),
           .weights = kept_type(compilation, right),
           .batch_rank = batch_rank,
           .a_transposed = transposed[0],
           .b_transposed = transposed[1] && !Right::is_packed(compilation, right)},
          compilation.graph().shape(draft.spec.outputs[0]).back()};
}

}  // namespace

void finish_linear(Compilation& compilation, MatmulDraft& draft, ir::ValueId right,
                   bool transposed) {
  const Arrangement arrange = transposed ? arrange_filters : arrange_matrices<false>;
  const ir::DType dtype = compilation.dtype(right);
  if (compilation.graph().is_constant(right)) {
    const Packing b = arrange(compilation.graph().extents(right), 1);
    const auto ask = [&](VendorEpilogue epilogue) {
      return compilation.builder.vendor(
          VendorMatMul{dtype, b.size_k.size, b.columns.size, epilogue});
    };
    const auto weights = [&] { return Packed(compilation, draft, right, arrange, 1, dtype); };
    const auto scalars = [](sdk::Extents x) { return Sizes{count_rows(x)}; };
    if (finish_with_vendor(compilation, draft, {ask, weights, scalars})) return;
  }
  const Tiled tiled = tiles_of(compilation, draft, right, 0, {false, transposed});
  const Right b(compilation, draft, right, arrange);
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    kernels::Matmul gemm{.rows = count_rows(shapes.inputs[0]), .a_row = shapes.inputs[0].back()};
    const Buffer buffer = b.prepare(launches, shapes, gemm).first;
    tiled.add(launches, buffer, gemm);
  });
}

void add_matmul(Compilation& compilation, const FusedGemm& fused) {
  const int rank = compilation.rank(fused.node->output);
  const ir::ValueId right = fused.stored[1];
  const std::array transposed = fused.transposed;
  const bool is_linear = compilation.rank(right) == 2 && !transposed[0];
  MatmulDraft draft(compilation, fused, is_linear ? rank - 1 : 0);
  if (is_linear) return finish_linear(compilation, draft, right, transposed[1]);

  const Tiled tiled = tiles_of(compilation, draft, right, rank - 2, transposed);
  const Right b(compilation, draft, right,
                transposed[1] ? arrange_matrices<true> : arrange_matrices<false>);
  const ir::Shape& b_shape = compilation.graph().shape(right);
  draft.spec.scalars.assign(b_shape.begin(), b_shape.end() - 2);
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    const Matrices a = matrices_of(shapes.inputs[0], transposed[0]);
    const sdk::Extents batch = shapes.outputs[0].first(rank - 2);
    kernels::Matmul gemm{.rows = a.rows.size, .a_row = a.rows.stride, .a_step = a.columns.stride};
    const auto [buffer, each] = b.prepare(launches, shapes, gemm);
    gemm.batch = {
        {batch.begin(), batch.end()},
        {batch_strides(a.batch, batch.size(), gemm.rows * gemm.size_k),
         batch_strides(shapes.scalars, batch.size(), each),
         batch_strides(batch, batch.size(), gemm.rows * gemm.columns), Sizes(batch.size())}};
    tiled.add(launches, buffer, gemm);
  });
}

}  // namespace plait::gpu::steps
