// Matmuls whose weights stay quantised on the device.
#include "kernels/gpu/packed_matmul.h"

#include <algorithm>

#include "plugins/gpu/lower/matmul_draft.h"

namespace plait::gpu::steps {
namespace {

using ir::DType;
using kernels::PackedForm;

// So that a column is read 16 bytes at a time.
constexpr std::int64_t kColumnMultiple = 16;

/// The programs of a matmul, one for each tile.
class PackedTiles {
 public:
  /// It completes the form from the draft's latest matmul.
  PackedTiles(MatmulDraft& draft, PackedForm form, std::array<Buffer, 3> weights)
      : form_(std::move(form)),
        weights_(weights),
        bias_(draft.bias),
        residual_(draft.residual),
        output_{Buffer::Kind::output, std::ssize(draft.spec.outputs) - 1} {
    form_.epilogue = draft.epilogue;
    for (const kernels::PackedTile tile : kernels::kPackedTiles)
      programs_.push_back(draft.build(kernels::packed_source(form_, tile)));
  }

  void add(Launches& launches, Buffer x, std::int64_t rows, Buffer qparams = {},
           std::int64_t qparams_row = 0) const {
    const std::size_t choice = kernels::choose_packed_tile(rows);
    const auto [w, scales, zeros] = weights_;
    launches.add(programs_[choice], {x, w, scales, zeros, qparams, bias_, residual_, output_},
                 kernels::packed_grid(form_, kernels::kPackedTiles[choice], rows, qparams_row));
  }

 private:
  PackedForm form_;
  std::array<Buffer, 3> weights_;
  Buffer bias_;
  Buffer residual_;
  Buffer output_;
  std::vector<int> programs_;
};

/// A table of embeddings that is the constant `id` in another shape, or else `id`. Reading that
/// keeps tied weights on the device once.
ir::ValueId tied_table(const ir::Graph& graph, ir::ValueId id) {
  for (const ir::Node& node : graph.nodes) {
    if (node.op != ir::Op::gather) continue;
    const ir::ValueId table = node.inputs[0];
    if (graph.is_constant(table) && graph.values[table].data == graph.values[id].data &&
        graph.type(table).dtype == DType::u8 &&
        ir::product(graph.shape(table)) == ir::product(graph.shape(id))) {
      return table;
    }
  }
  return id;
}

/// Uploads the constant bytes [size_k, columns] as unsigned ones [columns, width].
Buffer keep_columns(Compilation& compilation, Draft& draft, ir::ValueId id, std::int64_t columns,
                    std::int64_t width) {
  ir::Bytes& uploaded = compilation.packed[{id, {width}}];
  if (uploaded) return draft.step.keep(uploaded);
  const ir::Graph& graph = compilation.graph();
  const std::int64_t size_k = base::element_count(graph.extents(id)) / columns;
  const std::byte sign{compilation.dtype(id) == DType::i8 ? std::uint8_t{0x80} : std::uint8_t{0}};
  const std::byte* from = graph.values[id].data.get();
  std::vector<std::byte> bytes(columns * width);
  // A few rows at a time, so that their cache lines serve the next columns too.
  for (std::int64_t first = 0; first < size_k; first += kColumnMultiple) {
    for (std::int64_t n = 0; n < columns; ++n) {
      for (std::int64_t k = first; k < std::min(first + kColumnMultiple, size_k); ++k)
        bytes[n * width + k] = from[k * columns + n] ^ sign;
    }
  }
  uploaded = compilation.builder.upload(bytes);
  return draft.step.keep(uploaded);
}

/// Uploads constants as one allocation, since only then can one launch reach them all.
std::vector<Buffer> keep_together(Compilation& compilation, Draft& draft,
                                  const std::vector<ir::ValueId>& ids) {
  const ir::Graph& graph = compilation.graph();
  std::vector<std::byte> all;
  std::vector<std::int64_t> starts;
  for (const ir::ValueId id : ids) {
    all.resize(base::align_up(all.size()));
    starts.push_back(std::ssize(all));
    const std::byte* bytes = graph.values[id].data.get();
    all.insert(all.end(), bytes, bytes + ir::byte_count(compilation.dtype(id), graph.extents(id)));
  }
  const Buffer kept = draft.step.keep(compilation.builder.upload(all));
  std::vector<Buffer> buffers;
  for (const std::int64_t start : starts) buffers.push_back(kept.from(start));
  return buffers;
}

PackedForm form_of(const Compilation& compilation, const ir::Node& node) {
  const std::vector<ir::ValueId>& in = node.inputs;
  const kernels::Sizes w = compilation.graph().extents(in[1]);
  const auto bits = static_cast<int>(node.attrs.integer("bits"));
  return {.dtype = compilation.dtype(in[0]),
          .scale = compilation.dtype(in[2]),
          .zero = compilation.dtype(in[3]),
          .weights = {w[0], w[1], w[2], bits, compilation.rank(in[3]) > 0},
          .size_k = compilation.graph().shape(in[0]).back().constant()};
}

}  // namespace

bool keeps_weights_packed(const ir::Graph& graph, const ir::Node& node) {
  const bool is_packed = node.op == ir::Op::packed_matmul;
  if (!is_packed && node.op != ir::Op::quantized_matmul) return false;
  const auto weights = std::span(node.inputs).last(3);
  const auto dtype = [&](ir::ValueId id) { return graph.type(id).dtype; };
  const auto fits_f32 = [](DType type) {
    return type == DType::f32 || type == DType::f16 || type == DType::bf16;
  };
  const ir::Dim& size_k = graph.shape(node.inputs[0]).back();
  return std::ranges::all_of(weights, [&](ir::ValueId id) { return graph.is_constant(id); }) &&
         size_k.is_constant() && size_k != 0 && ir::product(graph.shape(weights[0])) != 0 &&
         fits_f32(dtype(node.output)) && fits_f32(dtype(weights[1])) &&
         (dtype(weights[2]) == dtype(weights[0]) || (is_packed && fits_f32(dtype(weights[2]))));
}

void add_packed_matmuls(Compilation& compilation, std::span<const FusedGemm> gemms) {
  const ir::Graph& graph = compilation.graph();
  const std::vector<ir::ValueId>& in = gemms[0].node->inputs;
  MatmulDraft draft(compilation, gemms[0], compilation.rank(in[0]) - 1);
  std::vector<PackedTiles> products;
  if (gemms.size() == 1) {
    products.emplace_back(
        draft, form_of(compilation, *gemms[0].node),
        std::array{draft.read(tied_table(graph, in[1])), draft.read(in[2]), draft.read(in[3])});
  } else {
    std::vector<ir::ValueId> constants;
    for (const FusedGemm& gemm : gemms) {
      constants.insert(constants.end(), gemm.node->inputs.begin() + 1, gemm.node->inputs.end());
      if (gemm.epilogue.bias) constants.push_back(*gemm.epilogue.bias);
    }
    const std::vector<Buffer> kept = keep_together(compilation, draft, constants);
    auto next = kept.begin();
    for (const FusedGemm& gemm : gemms) {
      if (!products.empty()) draft.add_product(graph, gemm);
      const std::array weights{next[0], next[1], next[2]};
      next += 3;
      if (gemm.epilogue.bias) draft.bias = *next++;
      products.emplace_back(draft, form_of(compilation, *gemm.node), weights);
    }
  }
  draft.finish([=](Launches& launches, const sdk::Shapes& shapes) {
    for (const PackedTiles& tiles : products)
      tiles.add(launches, input(0), count_rows(shapes.inputs[0]));
    launches.run_side_by_side();
  });
}

void add_quantized_matmul(Compilation& compilation, const FusedGemm& gemm) {
  const std::vector<ir::ValueId>& in = gemm.node->inputs;
  const kernels::Sizes w = compilation.graph().extents(in[2]);
  const std::int64_t width = kernels::ceil_div(w[0], kColumnMultiple) * kColumnMultiple;
  MatmulDraft draft(compilation, gemm, compilation.rank(in[0]) - 1);
  const Buffer qparams = draft.read(in[1]);
  const std::int64_t qparams_row = compilation.rank(in[1]) > 1 ? 2 : 0;
  // A constant with qparams for each row would not grow with a group.
  if (qparams_row > 0 && compilation.graph().is_constant(in[1])) draft.spec.row_axes = 0;
  const int quantize = draft.build(kernels::steps_source());
  const PackedTiles tiles(draft,
                          {.weights = {w[1], 1, width}, .size_k = width, .sums_integers = true},
                          {keep_columns(compilation, draft, in[2], w[1], width), draft.read(in[3]),
                           keep_columns(compilation, draft, in[4], w[1], 1)});
  draft.finish([=, size_k = w[0]](Launches& launches, const sdk::Shapes& shapes) {
    const std::int64_t rows = count_rows(shapes.inputs[0]);
    const Buffer steps = launches.scratch(rows * width * std::int64_t{sizeof(float)});
    launches.add(quantize, {input(0), qparams, steps},
                 kernels::steps_grid(rows, size_k, width, qparams_row));
    tiles.add(launches, steps, rows, qparams, qparams_row);
  });
}

}  // namespace plait::gpu::steps
