#include "runtime/execute/regions.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/execute/growing_tensor.h"
#include "runtime/execute/packing.h"

namespace plait::core {
namespace {

using Stage = Program::Stage;

bool is_true(const Tensor& condition) {
  return *static_cast<const std::uint8_t*>(condition.data()) != 0;
}

void set_symbols(std::span<const Program::Binding> bindings, const Tensor& tensor, Frame& frame) {
  for (const auto [axis, symbol] : bindings) frame.symbols[symbol] = tensor.shape()[axis];
}

void set_output(const Program::Produced& output, const Tensor& tensor, Frame& frame) {
  frame.tensors[output.tensor] = tensor;
  set_symbols(output.bindings, tensor, frame);
}

/// A frame for a region, with the outer symbols and, from the stage's `first` on, its inputs.
Frame enter(const Program& region, const Stage& stage, const Frame& outer, std::size_t first) {
  Frame frame{std::vector<Tensor>(region.tensor_count), outer.symbols};
  frame.symbols.resize(region.symbols.names.size());
  for (std::size_t i = 0; i < region.input_count; ++i) {
    frame.tensors[i] = outer.tensors[stage.inputs[first + i]];
  }
  return frame;
}

void check_entry(const Program& region, const Work& work, const Frame& frame) {
  check_cancelled(work);
  region.checks.check(frame.symbols, region.symbols);
}

/// The values of one of a loop's scan outputs so far.
class Stack {
 public:
  void push(const Stage& stage, const Tensor& layer) {
    if (count_++ == 0) shape_ = layer.shape();
    if (layer.shape() != shape_) {
      base::fail(base::Code::invalid_argument, "node '", stage.node, "': a scan output has shape ",
                 shape_, " in the first iteration, and ", layer.shape(), " in a later one");
    }
    layers_.push(layer);
  }

  Tensor finish(const Stage& stage, const Program::Produced& output, Frame& frame) const {
    Shape shape{count_};
    shape.insert(shape.end(), shape_.begin(), shape_.end());
    if (count_ > 0) return layers_.as(output.type, std::move(shape));
    // With no iteration, a size that only an iteration knows is 0.
    for (const auto [axis, symbol] : output.bindings) frame.symbols[symbol] = 0;
    std::vector<std::int64_t> registers(stage.dims.size());
    stage.dims.evaluate(frame.symbols, registers);
    shape.clear();
    for (const int dim : output.shape) shape.push_back(registers[dim]);
    return uninitialised(output.type, shape);
  }

 private:
  std::int64_t count_ = 0;
  Shape shape_;
  Growing layers_;
};

/// Whether each iteration's results are new tensors or constants, which nothing holds after the
/// next iteration.
bool makes_own_results(const Program& body) {
  return !body.has_host_stage() && std::ranges::none_of(body.results, [&](const auto& result) {
    return std::cmp_less(result.tensor, body.input_count);
  });
}

/// One member's way through a loop.
class Iterations {
 public:
  Iterations(const Stage& stage, const Member& outer)
      : stage_(stage),
        body_(stage.regions[0]),
        outer_(outer),
        frame_(enter(body_, stage, *outer.frame, 2)),
        limit_(outer.frame->tensors[stage.inputs[0]].values<std::int64_t>()[0]),
        go_on_(is_true(outer.frame->tensors[stage.inputs[1]])),
        next_(stage.carried.size()),
        growing_(stage.carried.size()),
        stacks_(body_.results.size() - 1 - stage.carried.size()) {
    frame_.has_spares = makes_own_results(body_);
    if (frame_.has_spares) spares_.resize(body_.tensor_count);
  }

  Work& work() const { return *outer_.work; }
  Member member() { return {outer_.work, &frame_}; }

  /// Prepares the frame, or if the loop is over, sets its outputs and returns false.
  bool begin(std::int64_t iteration) {
    if (iteration >= limit_ || !go_on_) {
      finish();
      return false;
    }
    frame_.symbols[stage_.symbols[0]] = iteration;
    for (std::size_t i = 0; i < next_.size(); ++i)
      set_symbols(stage_.carried[i], frame_.tensors[i], frame_);
    check_entry(body_, work(), frame_);
    return true;
  }

  /// Takes the body's results.
  void end() {
    const std::size_t carried = next_.size();
    const auto result = [&](std::size_t index) -> const Tensor& {
      return frame_.tensors[body_.results[index].tensor];
    };
    go_on_ = is_true(result(0));
    for (const Program::Produced& output : stage_.outputs) {
      if (std::cmp_less(output.index, carried)) continue;
      stacks_[output.index - carried].push(stage_, result(1 + output.index));
    }
    // A result may be another carried value, so none is replaced before all are read.
    for (std::size_t i = 0; i < carried; ++i) {
      if (stage_.appended[i]) next_[i] = growing_[i].append(frame_.tensors[i], result(1 + i));
      if (!stage_.appended[i]) next_[i] = result(1 + i);
    }
    std::ranges::swap_ranges(next_, frame_.tensors);
    // Results take turns between two tensors, one of which the next iteration reads.
    for (std::size_t i = 0; frame_.has_spares && i < body_.stages.size(); ++i) {
      for (const Program::Produced& output : body_.stages[i].outputs)
        std::swap(frame_.tensors[output.tensor], spares_[output.tensor]);
    }
  }

 private:
  void finish() {
    Frame& outer = *outer_.frame;
    for (const Program::Produced& output : stage_.outputs) {
      const std::int64_t stack = output.index - std::ssize(next_);
      set_output(
          output,
          stack < 0 ? frame_.tensors[output.index] : stacks_[stack].finish(stage_, output, outer),
          outer);
    }
  }

  const Stage& stage_;
  const Program& body_;
  Member outer_;
  Frame frame_;
  std::int64_t limit_;
  bool go_on_;
  std::vector<Tensor> next_;
  std::vector<Tensor> spares_;
  std::vector<Growing> growing_;
  std::vector<Stack> stacks_;
};

/// How long the members of a group that are not in a loop wait for those that are.
class Patience {
 public:
  /// Call it before each iteration, with how many members run that.
  bool has_run_out(std::size_t running, std::size_t group_size) {
    if (group_size <= 1 || (running == group_size && start_ != Clock::time_point())) return false;
    const Clock::time_point now = Clock::now();
    if (start_ == Clock::time_point()) start_ = now;
    if (std::exchange(running_, running) != running) last_change_ = now;
    // Little is lost by starting again, beside what the members that have left have done.
    return now - last_change_ > std::max<Clock::duration>(kLeast, 3 * (last_change_ - start_));
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kLeast{100};

  std::size_t running_ = 0;
  Clock::time_point start_;
  Clock::time_point last_change_;
};

}  // namespace

void run_branch(const Stage& stage, std::span<Runner> regions, std::span<const Member> group) {
  std::vector<Frame> frames;
  std::vector<Member> inner;
  std::vector<Frame*> outer;
  // The members point into it.
  frames.reserve(group.size());
  for (std::size_t side = 0; side < regions.size(); ++side) {
    const Program& region = stage.regions[side];
    for (const auto [work, frame] : group) {
      attempt(*work, [&] {
        if (is_true(frame->tensors[stage.inputs[0]]) != (side == 0)) return;
        frames.push_back(enter(region, stage, *frame, 1 + side * stage.regions[0].input_count));
        check_entry(region, *work, frames.back());
      });
      if (frames.size() == inner.size()) continue;
      inner.push_back({work, &frames.back()});
      outer.push_back(frame);
    }
    if (inner.empty()) continue;
    regions[side].run(inner, is_sure_to_fit(inner));
    for (std::size_t i = 0; i < inner.size(); ++i) {
      attempt(*inner[i].work, [&] {
        for (const Program::Produced& output : stage.outputs)
          set_output(output, frames[i].tensors[region.results[output.index].tensor], *outer[i]);
      });
    }
    frames.clear();
    inner.clear();
    outer.clear();
  }
}

void run_loop(const Stage& stage, Runner& body, std::span<const Member> group) {
  std::vector<std::unique_ptr<Iterations>> running;
  for (const Member& member : group)
    attempt(*member.work, [&] { running.push_back(std::make_unique<Iterations>(stage, member)); });
  const bool keeps_sizes = !body.program().has_host_stage() && !stage.has_open_sizes();
  bool fits = false;
  Patience patience;
  std::vector<Member> members;
  for (std::int64_t iteration = 0;; ++iteration) {
    std::erase_if(running, [&](const std::unique_ptr<Iterations>& each) {
      bool goes_on = false;
      attempt(each->work(), [&] { goes_on = each->begin(iteration); });
      return !goes_on;
    });
    if (running.empty()) return;
    if (patience.has_run_out(running.size(), running[0]->work().group_size)) break;
    members.clear();
    for (const auto& each : running) members.push_back(each->member());
    fits = body.run(members, fits) && keeps_sizes;
    for (const auto& each : running) attempt(each->work(), [&] { each->end(); });
  }
  for (const auto& each : running) {
    each->work().is_straggler = true;
    each->work().error = Error(ErrorCode::internal, "the request was to start again");
  }
}

}  // namespace plait::core
