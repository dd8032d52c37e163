#include "kernels/cpu/attention/attention.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/gemm/gemm.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Where the matrices of an operand are, one for each head.
struct Heads {
  static Heads of(sdk::Extents stack, const Strides& strides, std::int64_t rows,
                  std::int64_t columns) {
    // An axis of size 1 has no stride of its own, and the kernel is quickest on dense rows.
    return {layout_of(stack, strides), rows, columns, strides[stack.size()],
            columns == 1 ? 1 : strides[stack.size() + 1]};
  }

  MatrixView shape() const { return {nullptr, rows, columns, row_stride, column_stride}; }

  MatrixView view(const float* data, std::int64_t head) const {
    return {data + starts.offset(head), rows, columns, row_stride, column_stride};
  }

  /// A head is a short piece of many rows, which the CPU does not see coming.
  void prefetch(const float* data, std::int64_t head) const {
    constexpr std::int64_t kLineFloats = 16;
    constexpr std::int64_t kMostFloats = 4096;
    if (column_stride != 1 || rows * columns > kMostFloats) return;
    data += starts.offset(head);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; column += kLineFloats) {
        __builtin_prefetch(data + row * row_stride + column, 0, 2);
      }
    }
  }

  StridedLayout starts;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
};

class AttentionKernel {
 public:
  struct Params {
    std::int64_t heads = 0;
    Heads query;
    Heads key;
    Heads value;
    Heads output;
    std::optional<Heads> bias;
  };

  AttentionKernel(const ir::Attrs& attrs, std::array<ir::Permuted, 4> operands)
      : scale_(static_cast<float>(attrs.real("scale"))),
        zero_nan_(attrs.flag("zero_nan")),
        selects_(attrs.flag("selects")),
        operands_(std::move(operands)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const std::size_t rank = shapes.outputs[0].size();
    Strides sizes{};
    for (std::size_t i = 0; i < rank; ++i) sizes[i] = shapes.outputs[0][operands_[3].axes[i]];
    const sdk::Extents stack(sizes.data(), rank - 2);
    const auto heads_of = [&](sdk::Extents stored, const ir::Permuted& operand) {
      return Heads::of(stack, permuted_strides(stored, operand.axes),
                       stored[operand.axes[rank - 2]], stored[operand.axes[rank - 1]]);
    };
    params.heads = volume(stack);
    params.query = heads_of(shapes.inputs[0], operands_[0]);
    params.key = heads_of(shapes.inputs[1], operands_[1]);
    params.value = heads_of(shapes.inputs[2], operands_[2]);
    params.output = heads_of(shapes.outputs[0], operands_[3]);
    // These two may be broadcast along their rows too.
    params.query.rows = params.output.rows;
    params.key.rows = params.value.rows;
    if (shapes.inputs.size() == 4) {
      params.bias = Heads::of(stack, broadcast_strides(shapes.inputs[3], rank), params.query.rows,
                              params.key.rows);
    }
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::int64_t queries = params.query.rows;
    const std::int64_t keys = params.key.rows;
    const std::int64_t width = panel_width();
    const std::int64_t blocks = ceil_div(queries, width);
    const ThreadScratch scratch(
        workspace,
        attention_scratch_size({params.query.shape(), params.key.shape(), params.value.shape()}));
    const std::int64_t block_work = std::min(queries, width) * keys *
                                    (params.key.columns + params.value.columns + kElementWork);

    split(workspace.threads(), {0, params.heads * blocks}, block_work, [&](Range some, int thread) {
      for (std::int64_t head = some.begin / blocks; head * blocks < some.end; ++head) {
        if ((head + 1) * blocks < some.end) {
          params.query.prefetch(io.input<float>(0), head + 1);
          params.key.prefetch(io.input<float>(1), head + 1);
          params.value.prefetch(io.input<float>(2), head + 1);
          params.output.prefetch(io.output<float>(), head + 1);
        }
        attend({.query = params.query.view(io.input<float>(0), head),
                .key = params.key.view(io.input<float>(1), head),
                .value = params.value.view(io.input<float>(2), head),
                .bias = params.bias ? params.bias->view(io.input<float>(3), head) : MatrixView(),
                .scale = scale_,
                .output = io.output<float>() + params.output.starts.offset(head),
                .output_stride = params.output.row_stride,
                .zero_nan = zero_nan_,
                .selects = selects_},
               {std::max<std::int64_t>(some.begin - head * blocks, 0) * width,
                std::min((some.end - head * blocks) * width, queries)},
               scratch[thread]);
      }
    });
  }

 private:
  float scale_;
  bool zero_nan_;
  bool selects_;
  std::array<ir::Permuted, 4> operands_;
};

}  // namespace

void add_attention(Compilation& compilation, const ir::Node& node,
                   const std::array<ir::Permuted, 4>& operands) {
  sdk::StepSpec spec = spec_of(compilation.graph(), node);
  for (std::size_t i = 0; i < 3; ++i) spec.inputs[i] = operands[i].stored;
  spec.outputs = {operands[3].stored};
  compilation.lowering.add(std::move(spec), AttentionKernel(node.attrs, operands));
}

}  // namespace plait::cpu
