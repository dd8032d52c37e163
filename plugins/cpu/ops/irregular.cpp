// The irregular operators, most of whose kernels are the reference's. The items of their batch are
// independent, so these steps share them among the threads.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/ranking/suppress.h"
#include "kernels/cpu/ranking/top_k.h"
#include "kernels/reference/checkpoint.h"
#include "plugins/cpu/extents.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

using ir::Op;

/// The elements that are gathered at once from an input that lies transposed.
constexpr std::int64_t kGathered = 1 << 14;

void pick_top(const ir::Call& call) {
  const auto size = static_cast<std::size_t>(call.inputs[0].extents.end()[-2]);
  const auto count = static_cast<std::size_t>(call.output.extents.back());
  const auto* values = static_cast<const float*>(call.inputs[0].data);
  auto* positions = static_cast<std::int64_t*>(call.output.data);
  const bool largest = call.attrs.flag("largest");
  std::vector<RankKey> keys;
  for (const auto* end = positions + volume(call.output.extents); positions < end;
       values += size, positions += count) {
    top_k({values, size}, largest, {positions, count}, keys);
  }
}

/// The rows of the output may be shorter than those of the scores, and are then cut.
void suppress(const ir::Call& call, const reference::Checkpoint& checkpoint) {
  const auto floats = [&](int i) { return static_cast<const float*>(call.inputs[i].data); };
  const std::int64_t boxes = call.inputs[1].extents[2];
  const std::int64_t classes = call.output.extents[1];
  const std::int64_t room = call.output.extents[2];
  const std::int64_t most = std::min(*static_cast<const std::int64_t*>(call.inputs[4].data), room);
  const float least = *floats(3);
  KeptBoxes kept(*floats(2));
  std::vector<RankKey> waiting;
  for (std::int64_t row = 0; row < call.output.extents[0] * classes; ++row) {
    const float* scores = floats(1) + row * boxes;
    const float* corners = floats(0) + row / classes * boxes * 4;
    std::int64_t* positions = static_cast<std::int64_t*>(call.output.data) + row * room;
    std::fill_n(positions, room, -1);
    waiting.clear();
    kept.clear();
    for (std::int64_t i = 0; i < boxes; ++i) {
      if (scores[i] > least) waiting.push_back(rank_key(scores[i], i, /*largest=*/true));
    }
    // Often only the first few are needed, so they are sorted in ever larger parts.
    for (auto next = waiting.begin(), sorted = next; next != waiting.end() && kept.size() < most;
         ++next) {
      if (next == sorted) {
        sorted += std::min(waiting.end() - next, std::max(next - waiting.begin(), 2 * most));
        std::nth_element(next, sorted, waiting.end());
        std::sort(next, sorted);
      }
      if (kept.offer(corners + position_of(*next) * 4)) *positions++ = position_of(*next);
      checkpoint();
    }
  }
}

void evaluate_items(const ir::Call& call, const reference::Checkpoint& checkpoint) {
  const auto& [dtype, extents, data] = call.inputs[0];
  // Rank keys have 32 bits for a position.
  const bool ranks_floats = (call.op == Op::top_k || call.op == Op::suppress) &&
                            dtype == ir::DType::f32 && extents.end()[-2] >> 32 == 0;
  if (ranks_floats && call.op == Op::suppress) return suppress(call, checkpoint);
  if (ranks_floats && extents.back() == 1) return pick_top(call);
  reference::evaluate_with(call, checkpoint);
}

class BatchedKernel {
 public:
  struct Operand {
    ir::DType dtype;
    /// How many leading axes index the batch. With none, every item sees all of it.
    int batch_axes;
  };

  struct Params {
    std::int64_t items = 0;
    /// Of the inputs and then the output. The axes of the batch are joined.
    std::vector<std::vector<std::int64_t>> shapes;
    std::vector<std::int64_t> symbolic_attrs;
    StridedLayout first_input;
  };

  /// `axes` are those of the first input, as in `ir::Permuted`.
  BatchedKernel(const ir::Node& node, std::vector<Operand> operands, std::vector<std::int64_t> axes)
      : op_(node.op), attrs_(node.attrs), operands_(std::move(operands)), axes_(std::move(axes)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    std::vector<std::int64_t> first;
    for (const std::int64_t axis : axes_) first.push_back(shapes.inputs[0][axis]);
    params.first_input = layout_of(first, permuted_strides(shapes.inputs[0], axes_));
    params.items = volume(shapes.outputs[0].first(operands_.back().batch_axes));
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const sdk::Extents whole = i == 0                     ? first
                                 : i < shapes.inputs.size() ? shapes.inputs[i]
                                                            : shapes.outputs[0];
      auto& shape =
          params.shapes.emplace_back(whole.begin() + operands_[i].batch_axes, whole.end());
      if (operands_[i].batch_axes > 0) shape.insert(shape.begin(), 1);
    }
    params.symbolic_attrs.assign(shapes.scalars.begin(), shapes.scalars.end());
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const ir::Attrs attrs = attrs_.resolved(params.symbolic_attrs);
    const std::int64_t size = volume(params.shapes[0]);
    const bool gathers = size > 0 && !std::ranges::is_sorted(axes_);
    const std::int64_t most = gathers ? ceil_div(kGathered, size) : params.items;
    const std::size_t bytes = ir::size_of(operands_[0].dtype);
    const ThreadScratch scratch(
        workspace, gathers ? ceil_div(most * size * static_cast<std::int64_t>(bytes), 4) : 0);
    const reference::Checkpoint checkpoint = [&] { workspace.threads().check_cancelled(); };
    std::int64_t elements = 0;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      if (operands_[i].batch_axes > 0) elements += volume(params.shapes[i]);
    }
    split(workspace.threads(), {0, params.items}, elements * 8 * kElementWork,
          [&](Range all, int thread) {
            for (std::int64_t first = all.begin; first < all.end; first += most) {
              const Range items{first, std::min(first + most, all.end)};
              if (gathers) {
                copy_strided(params.first_input, bytes, io.inputs[0], scratch[thread],
                             {items.begin * size, items.end * size});
              }
              evaluate(params, attrs, io, items, gathers ? scratch[thread] : nullptr, checkpoint);
            }
          });
  }

 private:
  void evaluate(const Params& params, const ir::Attrs& attrs, const sdk::Bindings& io, Range items,
                const void* gathered, const reference::Checkpoint& checkpoint) const {
    std::vector<std::vector<std::int64_t>> shapes = params.shapes;
    const auto narrow_to_items = [&](std::size_t i) -> std::size_t {
      if (operands_[i].batch_axes == 0) return 0;
      const std::size_t item_bytes = ir::byte_count(operands_[i].dtype, shapes[i]);
      shapes[i][0] = items.size();
      return items.begin * item_bytes;
    };
    std::vector<ir::ConstView> inputs;
    for (std::size_t i = 0; i < io.inputs.size(); ++i) {
      inputs.push_back(
          {operands_[i].dtype, shapes[i], io.input<std::byte>(i) + narrow_to_items(i)});
    }
    if (gathered != nullptr) inputs[0].data = gathered;
    std::byte* output = io.output<std::byte>() + narrow_to_items(inputs.size());
    evaluate_items({op_, attrs, inputs, {operands_.back().dtype, shapes.back(), output}},
                   checkpoint);
  }

  Op op_;
  ir::Attrs attrs_;
  std::vector<Operand> operands_;
  std::vector<std::int64_t> axes_;
};

/// For each input, and then the output. Empty if the node is none of these.
std::vector<int> batch_axes_of(const ir::Graph& graph, const ir::Node& node) {
  const auto all_but = [&](int kept) { return graph.type(node.inputs[0]).rank() - kept; };
  switch (node.op) {
    case Op::top_k:
    case Op::det:
    case Op::fft: return {all_but(2), all_but(2)};
    case Op::stft: return {all_but(1), 0, all_but(1)};
    case Op::suppress: return {1, 1, 0, 0, 0, 1};
    case Op::roi_pool: return {0, 1, 1, 1};
    default: return {};
  }
}

}  // namespace

bool splits_by_item(const ir::Graph& graph, const ir::Node& node) {
  const std::vector<int> axes = batch_axes_of(graph, node);
  return !axes.empty() && (axes.back() > 0 || node.op == Op::top_k);
}

void add_split_by_item(Compilation& compilation, const ir::Node& node,
                       const ir::Permuted& first_input, ir::ValueId output) {
  const ir::Graph& graph = compilation.graph();
  sdk::StepSpec spec = spec_of(graph, node);
  spec.inputs[0] = first_input.stored;
  spec.outputs = {output};
  spec.scalars = node.attrs.symbolic_dims();
  std::vector<BatchedKernel::Operand> operands;
  for (const int axes : batch_axes_of(graph, node)) {
    const std::size_t i = operands.size();
    operands.push_back({graph.type(i < node.inputs.size() ? node.inputs[i] : output).dtype, axes});
  }
  compilation.lowering.add(std::move(spec),
                           BatchedKernel(node, std::move(operands), first_input.axes));
}

}  // namespace plait::cpu
