#include "runtime/execute/host_stages.h"

#include <sys/random.h>

#include <array>

#include "runtime/execute/growing_tensor.h"
#include "runtime/execute/packing.h"

namespace plait::core {
namespace {

using Stage = Program::Stage;
using TensorList = std::vector<Tensor>;

bool is_true(const Tensor& condition) {
  return *static_cast<const std::uint8_t*>(condition.data()) != 0;
}

void set_symbols(std::span<const Program::Binding> bindings, const Tensor& tensor, Frame& frame) {
  for (const auto [axis, symbol] : bindings) frame.symbols[symbol] = tensor.shape()[axis];
}

Tensor bind(const Stage& stage, Frame& frame) {
  const Tensor& tensor = frame.tensors[stage.inputs[0]];
  const std::span<const std::int64_t> values = tensor.values<std::int64_t>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i] < 0) {
      base::fail(base::Code::invalid_argument, "node '", stage.node, "' gets ", values[i],
                 " for a size or a position, which is out of range");
    }
    frame.symbols[stage.symbols[i]] = values[i];
  }
  return tensor;
}

/// The same in each variant that a request passes through, since those repeat its first nodes.
Tensor nonce(const Stage& stage, Work& work) {
  // From the kernel, so that forked workers do not repeat each other.
  if (work.seed == 0 && getentropy(&work.seed, sizeof(work.seed)) != 0) {
    base::fail(base::Code::unavailable, "the system gives no random numbers");
  }
  const std::string key = base::str(work.seed, " ", work.draws[stage.node]++, " ", stage.node);
  return Tensor::copy(std::array{static_cast<std::int64_t>(std::hash<std::string>()(key))}, {});
}

Tensor text(const Stage& stage, const Member& member) {
  TensorList operands;
  for (const int input : stage.inputs) operands.push_back(member.frame->tensors[input]);
  try {
    return member.work->texts.apply(stage.attrs, operands, member.work->charge);
  } catch (const base::Fault& fault) {
    base::fail(fault.code(), "node '", stage.node, "': ", fault.what());
  }
}

/// A frame for a region, with the outer symbols and, from the stage's `first` on, its inputs.
Frame enter(const Program& region, const Stage& stage, const Frame& outer, std::size_t first) {
  Frame frame{TensorList(region.tensor_count), outer.symbols};
  frame.symbols.resize(region.symbols.names.size());
  for (std::size_t i = 0; i < region.input_count; ++i) {
    frame.tensors[i] = outer.tensors[stage.inputs[first + i]];
  }
  return frame;
}

TensorList run_region(Runner& runner, Work& work, Frame& frame) {
  const Program& program = runner.program();
  check_cancelled(work);
  program.checks.check(frame.symbols, program.symbols);
  const Member member{&work, &frame};
  runner.run({&member, 1});
  if (work.error) throw Error(*work.error);
  TensorList results;
  results.reserve(program.results.size());
  for (const Program::Result& result : program.results)
    results.push_back(frame.tensors[result.tensor]);
  return results;
}

TensorList branch(const Stage& stage, std::span<Runner> regions, const Member& member) {
  const std::size_t side = is_true(member.frame->tensors[stage.inputs[0]]) ? 0 : 1;
  Frame frame =
      enter(stage.regions[side], stage, *member.frame, 1 + side * stage.regions[0].input_count);
  return run_region(regions[side], *member.work, frame);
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

TensorList loop(const Stage& stage, Runner& body, const Member& member) {
  Frame& outer = *member.frame;
  const std::int64_t limit = outer.tensors[stage.inputs[0]].values<std::int64_t>()[0];
  bool go_on = is_true(outer.tensors[stage.inputs[1]]);
  Frame frame = enter(body.program(), stage, outer, 2);
  const std::size_t carried = stage.carried.size();
  std::vector<Growing> growing(carried);
  std::vector<Stack> stacks(body.program().results.size() - 1 - carried);
  for (std::int64_t iteration = 0; iteration < limit && go_on; ++iteration) {
    frame.symbols[stage.symbols[0]] = iteration;
    for (std::size_t i = 0; i < carried; ++i)
      set_symbols(stage.carried[i], frame.tensors[i], frame);
    TensorList results = run_region(body, *member.work, frame);
    go_on = is_true(results[0]);
    for (std::size_t i = 0; i < carried; ++i) {
      frame.tensors[i] = stage.appended[i] ? growing[i].append(frame.tensors[i], results[1 + i])
                                           : std::move(results[1 + i]);
    }
    for (const Program::Produced& output : stage.outputs) {
      if (std::cmp_less(output.index, carried)) continue;
      stacks[output.index - carried].push(stage, results[1 + output.index]);
    }
  }
  TensorList results = std::move(frame.tensors);
  results.resize(carried + stacks.size());
  for (const Program::Produced& output : stage.outputs) {
    if (std::cmp_less(output.index, carried)) continue;
    results[output.index] = stacks[output.index - carried].finish(stage, output, outer);
  }
  return results;
}

TensorList results_of(const Stage& stage, std::span<Runner> regions, const Member& member) {
  switch (stage.op) {
    case ir::Op::bind: return {bind(stage, *member.frame)};
    case ir::Op::nonce: return {nonce(stage, *member.work)};
    case ir::Op::text: return {text(stage, member)};
    case ir::Op::branch: return branch(stage, regions, member);
    default: return loop(stage, regions[0], member);
  }
}

}  // namespace

void run_on_host(const Stage& stage, std::span<Runner> regions, const Member& member) {
  const TensorList results = results_of(stage, regions, member);
  for (const Program::Produced& output : stage.outputs) {
    member.frame->tensors[output.tensor] = results[output.index];
    set_symbols(output.bindings, results[output.index], *member.frame);
  }
}

}  // namespace plait::core
