#include "kernels/cpu/attention/attention.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/attention/pages.h"
#include "kernels/cpu/gemm/gemm.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/ops/indices.h"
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
    // With pages.
    std::int64_t past = 0;
    std::int64_t pool_rows = 0;
  };

  explicit AttentionKernel(const sdk::FusedAttention& fused)
      : scale_(static_cast<float>(fused.node->attrs.real("scale"))),
        zero_nan_(fused.node->attrs.flag("zero_nan")),
        selects_(fused.node->attrs.flag("selects")),
        has_bias_(fused.node->inputs.size() == 4),
        operands_(fused.operands),
        pages_(fused.pages) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    const std::size_t rank = shapes.outputs[0].size();
    Strides sizes{};
    for (std::size_t i = 0; i < rank; ++i) sizes[i] = shapes.outputs[0][operands_[3].axes[i]];
    const sdk::Extents stack(sizes.data(), rank - 2);
    const auto heads_of = [&](sdk::Extents stored, const ir::Permuted& operand) {
      return Heads::of(stack, permuted_strides(stored, operand.axes),
                       stored[operand.axes[rank - 2]], stored[operand.axes[rank - 1]]);
    };
    const auto paged_heads = [&](sdk::Extents added, const ir::PagedOperand& operand) {
      Strides strides{};
      std::ranges::copy(operand.strides, strides.begin());
      return Heads{layout_of(stack, strides), params.past + added[1], added[3], added[3], 1};
    };
    params.heads = volume(stack);
    params.query = heads_of(shapes.inputs[0], operands_[0]);
    if (pages_) {
      params.past = shapes.inputs.back()[0];
      params.pool_rows = shapes.inputs.end()[-2][1];
      params.key = paged_heads(shapes.inputs[1], pages_->operands[0]);
      params.value = paged_heads(shapes.inputs[2], pages_->operands[1]);
    } else {
      params.key = heads_of(shapes.inputs[1], operands_[1]);
      params.value = heads_of(shapes.inputs[2], operands_[2]);
    }
    params.output = heads_of(shapes.outputs[0], operands_[3]);
    // These two may be broadcast along their rows too.
    params.query.rows = params.output.rows;
    params.key.rows = params.value.rows;
    if (has_bias_) {
      params.bias = Heads::of(stack, broadcast_strides(shapes.inputs[3], rank), params.query.rows,
                              params.key.rows);
    }
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    if (!pages_) return run_blocks(params, io, {}, workspace);
    Slots slots(io.input<std::int32_t>(io.inputs.size() - 1), params.past);
    std::vector<std::int32_t> from_start;
    const auto is_plain = [&](std::int32_t slot) { return slot >= 0 && slot < params.pool_rows; };
    if (std::ranges::count_if(slots, is_plain) < params.past) {
      const Indices indices{slots.data(), /*narrow=*/true, params.pool_rows};
      for (std::int64_t i = 0; i < params.past; ++i)
        from_start.push_back(static_cast<std::int32_t>(indices[i]));
      slots = from_start;
    }
    if (params.query.rows == 1 && params.query.column_stride == 1 && params.key.rows > 0)
      return run_one_query(params, io, slots, workspace);
    run_blocks(params, io, slots, workspace);
  }

 private:
  using Slots = std::span<const std::int32_t>;

  /// Its keys and values have no data yet.
  AttentionHead head_of(const Params& params, const sdk::Bindings& io, std::int64_t head) const {
    return {.query = params.query.view(io.input<float>(0), head),
            .key = params.key.shape(),
            .value = params.value.shape(),
            .bias = params.bias ? params.bias->view(io.input<float>(3), head) : MatrixView(),
            .scale = scale_,
            .output = io.output<float>() + params.output.starts.offset(head),
            .output_stride = params.output.row_stride,
            .zero_nan = zero_nan_,
            .selects = selects_};
  }

  /// Where a head's keys and values start.
  static std::array<std::int64_t, 2> starts_of(const Params& params, std::int64_t head) {
    return {params.key.starts.offset(head), params.value.starts.offset(head)};
  }

  /// The keys for 0, and the values for 1.
  PagedRows rows_of(std::size_t which, const sdk::Bindings& io, Slots slots) const {
    const ir::Pages& pages = pages_.value();
    const auto type = pages.dtype == ir::DType::f16    ? PagedRows::Type::f16
                      : pages.dtype == ir::DType::bf16 ? PagedRows::Type::bf16
                                                       : PagedRows::Type::f32;
    return {type, slots, io.input<std::byte>(io.inputs.size() - 3 + which),
            io.input<std::byte>(which + 1),
            pages.operands[which].row * static_cast<std::int64_t>(ir::size_of(pages.dtype))};
  }

  void run_one_query(const Params& params, const sdk::Bindings& io, Slots slots,
                     sdk::Workspace& workspace) const {
    std::vector<OneQuery::Head> heads(params.heads);
    for (std::int64_t i = 0; i < params.heads; ++i) {
      const AttentionHead head = head_of(params, io, i);
      const auto [key, value] = starts_of(params, i);
      heads[i] = {head.query.data, head.bias.data, head.output, key, value};
    }
    OneQuery step{.heads = heads,
                  .keys = rows_of(0, io, slots),
                  .values = rows_of(1, io, slots),
                  .key_count = params.key.rows,
                  .head_size = params.key.columns,
                  .width = params.value.columns,
                  .bias_stride = params.bias ? params.bias->column_stride : 0,
                  .scale = scale_,
                  .zero_nan = zero_nan_,
                  .selects = selects_};
    const Range spans{0, step.spans()};
    const Range all{0, params.heads};
    step.partials = workspace.scratch<float>(spans.size() * all.size() * step.partial_size());
    const sdk::ThreadPool& threads = workspace.threads();
    // Its keys and values come from memory.
    const std::int64_t tasks = task_count(threads, spans.size() * all.size(),
                                          OneQuery::kSpanKeys * (step.head_size + step.width) * 2);
    const std::int64_t span_parts = std::min(tasks, spans.size());
    const std::int64_t head_parts = tasks / span_parts;
    run_tasks(threads, span_parts * head_parts, [&](std::int64_t index, int /*thread*/) {
      attend_spans(step, spans.part(index / head_parts, span_parts),
                   all.part(index % head_parts, head_parts));
    });
    split(threads, all, spans.size() * step.width * kElementWork,
          [&](Range some, int /*thread*/) { join_spans(step, some); });
  }

  void run_blocks(const Params& params, const sdk::Bindings& io, Slots slots,
                  sdk::Workspace& workspace) const {
    const std::int64_t queries = params.query.rows;
    const std::int64_t width = panel_width();
    const std::int64_t blocks = ceil_div(queries, width);
    // Many queries read a copy of a head's pages.
    const auto copied = [&](const Heads& of) {
      return pages_ ? round_up(of.rows * of.columns, width) : 0;
    };
    const std::int64_t copies = copied(params.key) + copied(params.value);
    const ThreadScratch scratch(
        workspace, copies + attention_scratch_size(
                                {params.query.shape(), params.key.shape(), params.value.shape()}));
    const std::int64_t block_work = std::min(queries, width) * params.key.rows *
                                    (params.key.columns + params.value.columns + kElementWork);

    split(workspace.threads(), {0, params.heads * blocks}, block_work, [&](Range some, int thread) {
      const std::array<float*, 2> copy{scratch[thread], scratch[thread] + copied(params.key)};
      std::optional<std::array<std::int64_t, 2>> in_copy;
      for (std::int64_t index = some.begin / blocks; index * blocks < some.end; ++index) {
        if ((index + 1) * blocks < some.end) prefetch(params, io, index + 1);
        AttentionHead head = head_of(params, io, index);
        const std::array starts = starts_of(params, index);
        if (pages_ && std::exchange(in_copy, starts) != starts) {
          gather_head(rows_of(0, io, slots), starts[0], head.key, copy[0]);
          gather_head(rows_of(1, io, slots), starts[1], head.value, copy[1]);
        }
        head.key.data = pages_ ? copy[0] : io.input<float>(1) + starts[0];
        head.value.data = pages_ ? copy[1] : io.input<float>(2) + starts[1];
        attend(head,
               {std::max<std::int64_t>(some.begin - index * blocks, 0) * width,
                std::min((some.end - index * blocks) * width, queries)},
               scratch[thread] + copies);
      }
    });
  }

  void prefetch(const Params& params, const sdk::Bindings& io, std::int64_t head) const {
    params.query.prefetch(io.input<float>(0), head);
    if (!pages_) params.key.prefetch(io.input<float>(1), head);
    if (!pages_) params.value.prefetch(io.input<float>(2), head);
    params.output.prefetch(io.output<float>(), head);
  }

  float scale_;
  bool zero_nan_;
  bool selects_;
  bool has_bias_;
  std::array<ir::Permuted, 4> operands_;
  std::optional<ir::Pages> pages_;
};

}  // namespace

void add_attention(Compilation& compilation, const sdk::FusedAttention& fused) {
  sdk::StepSpec spec = spec_of(compilation.graph(), *fused.node);
  fused.set_operands(spec);
  compilation.lowering.add(std::move(spec), AttentionKernel(fused));
}

}  // namespace plait::cpu
