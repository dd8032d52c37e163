// A whole direction of an RNN, a GRU or an LSTM. At each step in time, all the sequences of a group
// that are still going share one pass over the weights.
#include "graph/ir/recurrence.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/cpu/recurrent/cell.h"
#include "plugins/cpu/lower/steps.h"
#include "plugins/cpu/matmul/projection.h"
#include "plugins/cpu/tasks.h"

namespace plait::cpu {
namespace {

/// Its inputs are the node's but for the weights.
class RecurrenceKernel {
 public:
  struct Params {
    struct Request {
      std::int64_t steps = 0;
      std::int64_t batch = 0;
    };

    std::vector<Request> requests;
  };

  /// The weights for some consecutive gates, and the cell's work after their matmul.
  struct Stage {
    Weights weights;
    Range columns;
    CellStep step;
  };

  RecurrenceKernel(const ir::Node& node, std::int64_t hidden, std::vector<Stage> stages)
      : hidden_(hidden),
        width_(stages.back().columns.end),
        states_(ir::CellKind::of(node.attrs).states),
        inputs_(node.inputs.size() - 1),
        reverse_(node.attrs.flag("reverse")),
        stages_(std::move(stages)) {}

  void update(Params& params, const sdk::Shapes& shapes) const {
    for (std::size_t i = 0; i < shapes.inputs.size(); i += inputs_)
      params.requests.push_back({shapes.inputs[i][0], shapes.inputs[i][1]});
  }

  void run(const Params& params, const sdk::Bindings& io, sdk::Workspace& workspace) const {
    const std::vector<Sequence> all = sequences_of(params, io);
    const std::int64_t count = std::ssize(all);
    float* const scratch = workspace.scratch<float>(count * (2 * hidden_ + width_));
    const Rows rows{scratch, scratch + count * hidden_, scratch + 2 * count * hidden_};
    const std::array states{rows.states, rows.others};
    for (std::int64_t i = 0; i < count; ++i) {
      for (int s = 0; s < states_; ++s)
        std::copy_n(all[i].first_states + s * all[i].stride, hidden_, states[s] + i * hidden_);
    }
    for (std::int64_t step = 0, going = count;; ++step) {
      while (going > 0 && all[going - 1].length <= step) --going;
      if (going == 0) break;
      workspace.threads().check_cancelled();
      for (const Stage& stage : stages_)
        advance(stage, std::span(all).first(going), step, rows, io.input<float>(kBias), workspace);
    }
    for (std::int64_t i = 0; i < count; ++i) {
      const Sequence& sequence = all[i];
      for (std::int64_t time = sequence.length; time < sequence.steps; ++time)
        std::fill_n(sequence.output + time * sequence.stride, hidden_, 0.0F);
      for (int s = 0; s < states_; ++s) {
        std::copy_n(states[s] + i * hidden_, hidden_,
                    sequence.output + (sequence.steps + s) * sequence.stride);
      }
    }
  }

 private:
  enum Input : std::uint8_t { kSteps, kBias, kStates, kLengths };

  struct Sequence {
    std::int64_t length;
    std::int64_t steps;
    /// From one step's state to the next. That of the input is as many times more as it has gates.
    std::int64_t stride;
    const float* input;
    const float* first_states;
    float* output;
  };

  /// A row for each sequence.
  struct Rows {
    float* states;
    float* others;
    float* sums;
  };

  /// The longest first.
  std::vector<Sequence> sequences_of(const Params& params, const sdk::Bindings& io) const {
    std::vector<Sequence> sequences;
    for (std::size_t i = 0; i < params.requests.size(); ++i) {
      const auto [steps, batch] = params.requests[i];
      const std::size_t first = i * inputs_;
      for (std::int64_t item = 0; item < batch; ++item) {
        const std::int64_t length =
            inputs_ > kLengths ? io.input<std::int64_t>(first + kLengths)[item] : steps;
        sequences.push_back({std::clamp<std::int64_t>(length, 0, steps), steps, batch * hidden_,
                             io.input<float>(first + kSteps) + (steps > 0 ? item * width_ : 0),
                             io.input<float>(first + kStates) + item * hidden_,
                             io.output<float>(i) + item * hidden_});
      }
    }
    std::ranges::stable_sort(sequences, std::greater<>(), &Sequence::length);
    return sequences;
  }

  void advance(const Stage& stage, std::span<const Sequence> going, std::int64_t step,
               const Rows& rows, const float* bias, sdk::Workspace& workspace) const {
    const auto time_of = [&](const Sequence& sequence) {
      return reverse_ ? sequence.length - 1 - step : step;
    };
    const auto input_of = [&](const Sequence& sequence) {
      return sequence.input + time_of(sequence) * sequence.stride * (width_ / hidden_);
    };
    const Gemm problem{.left = stage.step == CellStep::gru_candidate ? rows.others : rows.states,
                       .left_stride = hidden_,
                       .right = stage.weights.get(),
                       .size_k = hidden_,
                       .columns = stage.columns.size(),
                       .output = rows.sums + stage.columns.begin,
                       .output_stride = width_,
                       .epilogue = {.bias = bias + stage.columns.begin}};
    split_gemm(workspace.threads(), std::ssize(going), panel_count(problem.columns), hidden_,
               [&](Range some, Range panels, int /*thread*/) {
                 in_turns(panels, step % 2 != 0 && some.size() <= kFewTurningRows,
                          [&](Range part) { gemm(problem, some, part); });
               });
    const auto fetch = [&](std::int64_t i) {
      constexpr std::int64_t kLineFloats = 16;
      for (std::int64_t at = 0; at < width_; at += kLineFloats)
        __builtin_prefetch(input_of(going[i]) + at);
    };
    split(workspace.threads(), {0, std::ssize(going)}, width_ * 2 * kElementWork,
          [&](Range some, int /*thread*/) {
            for (std::int64_t i = some.begin; i < some.end; ++i) {
              if (i + 1 < some.end) fetch(i + 1);
              float* const state = rows.states + i * hidden_;
              step_cell(stage.step, {hidden_, input_of(going[i]), rows.sums + i * width_, state,
                                     rows.others + i * hidden_});
              if (&stage == &stages_.back())
                std::copy_n(state, hidden_, going[i].output + time_of(going[i]) * going[i].stride);
            }
          });
  }

  std::int64_t hidden_;
  std::int64_t width_;
  int states_;
  std::size_t inputs_;
  bool reverse_;
  std::vector<Stage> stages_;
};

}  // namespace

std::string decline_recurrence(const ir::Graph& graph, const ir::Node& node) {
  if (graph.type(node.output).dtype != ir::DType::f32) return "its fused kernels are for f32";
  if (!graph.is_constant(node.inputs[1]) || !graph.is_constant(node.inputs[2]) ||
      graph.shape(node.inputs[1])[0] == 0)
    return "its recurrent kernel is for constant weights";
  const auto is_set = [&](const char* name) { return node.attrs.has(name); };
  const bool is_plain = !ir::peepholes_operand(graph, node) && !node.attrs.flag("coupled") &&
                        std::ranges::none_of(std::array{"clip", "f", "g", "h"}, is_set);
  return is_plain ? "" : "its recurrent kernel is for the default cells";
}

void add_recurrence(Compilation& compilation, const ir::Node& node) {
  const ir::Graph& graph = compilation.graph();
  const std::string_view kind = ir::CellKind::of(node.attrs).name;
  const std::int64_t hidden = graph.extents(node.inputs[1])[0];
  const std::int64_t width = graph.extents(node.inputs[1])[1];
  const ir::Bytes source = compilation.lowering.take_constant(node.inputs[1]);
  std::vector<RecurrenceKernel::Stage> stages;
  const auto add_stage = [&](Range columns, CellStep step) {
    const auto fill = [&](float* packed) {
      pack({reinterpret_cast<const float*>(source.get()) + columns.begin, hidden, columns.size(),
            width},
           {0, panel_count(columns.size())}, packed);
    };
    stages.push_back({compilation.pack(packed_size(hidden, columns.size()), fill), columns, step});
  };
  if (kind == "gru" && !node.attrs.flag("linear_first")) {
    add_stage({0, 2 * hidden}, CellStep::gru_reset);
    add_stage({2 * hidden, width}, CellStep::gru_candidate);
  } else {
    add_stage({0, width}, kind == "gru"    ? CellStep::gru
                          : kind == "lstm" ? CellStep::lstm
                                           : CellStep::rnn);
  }
  sdk::StepSpec spec = spec_of(graph, node);
  spec.kernel = kind;
  spec.inputs.erase(spec.inputs.begin() + 1);
  spec.is_joint = true;
  compilation.lowering.add(std::move(spec), RecurrenceKernel(node, hidden, std::move(stages)));
}

}  // namespace plait::cpu
