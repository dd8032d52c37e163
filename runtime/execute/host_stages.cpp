#include "runtime/execute/host_stages.h"

#include <sys/random.h>

#include <array>

#include "runtime/execute/regions.h"
#include "runtime/execute/transfer.h"

namespace plait::core {
namespace {

using Stage = Program::Stage;
using TensorList = std::vector<Tensor>;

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

void run_alone(const Stage& stage, const Member& member) {
  Frame& frame = *member.frame;
  frame.tensors[stage.outputs[0].tensor] = stage.op == ir::Op::bind    ? bind(stage, frame)
                                           : stage.op == ir::Op::nonce ? nonce(stage, *member.work)
                                                                       : text(stage, member);
}

}  // namespace

void run_on_host(const Program& program, const Stage& stage, std::span<Runner> regions,
                 std::span<const Member> group) noexcept {
  for (const Member& member : group) {
    attempt(*member.work, [&] {
      for (const int index : stage.inputs)
        bring_within_reach(*member.work->plugins, member.frame->tensors[index], nullptr);
      if (regions.empty()) run_alone(stage, member);
    });
  }
  try {
    if (stage.op == ir::Op::branch) run_branch(stage, regions, group);
    if (stage.op == ir::Op::loop) run_loop(stage, regions[0], group);
  } catch (...) {
    for (const Member& member : group) attempt(*member.work, [] { throw; });
  }
  for (const Member& member : group)
    attempt(*member.work, [&] { stage.checks.check(member.frame->symbols, program.symbols); });
}

}  // namespace plait::core
