#include "plugins/gpu/lower/step.h"

#include <utility>

#include "plugins/gpu/lower/steps.h"

namespace plait::gpu::steps {

void Launches::add(int program, std::vector<Buffer> buffers, kernels::Grid grid) {
  if (grid.groups > 0) launches.push_back({program, std::move(buffers), std::move(grid)});
}

Buffer Launches::scratch(std::int64_t bytes) {
  const auto end = scratch_bytes + static_cast<std::int64_t>(base::align_up(bytes));
  return {Buffer::Kind::scratch, std::exchange(scratch_bytes, end)};
}

int LaunchStep::keep(std::shared_ptr<const Program> program) {
  programs_.push_back(std::move(program));
  return static_cast<int>(programs_.size()) - 1;
}

Buffer LaunchStep::keep(ir::Bytes uploaded) {
  constants_.push_back(std::move(uploaded));
  return {Buffer::Kind::constant, std::ssize(constants_) - 1};
}

void LaunchStep::run(const Launches& params, const sdk::Bindings& io,
                     sdk::Workspace& workspace) const {
  Launcher& queue = launcher(workspace);
  const std::byte* scratch =
      params.scratch_bytes > 0 ? queue.scratch(params.scratch_bytes) : nullptr;
  const auto address_of = [&](const Buffer& buffer) -> const void* {
    switch (buffer.kind) {
      case Buffer::Kind::input: return io.inputs[buffer.index];
      case Buffer::Kind::output: return io.outputs[buffer.index];
      case Buffer::Kind::constant: return constants_[buffer.index].get();
      case Buffer::Kind::scratch: return scratch + buffer.index;
      case Buffer::Kind::fault: return queue.fault_record();
      default: return nullptr;
    }
  };
  std::vector<const void*> addresses;
  for (const auto& [program, buffers, grid] : params.launches) {
    addresses.resize(buffers.size());
    for (std::size_t i = 0; i < buffers.size(); ++i) addresses[i] = address_of(buffers[i]);
    kernels::Sizes tagged;
    if (buffers.back().kind == Buffer::Kind::fault) {
      tagged = grid.scalars;
      tagged.push_back(queue.fault_tag());
    }
    queue.launch(*programs_[program], addresses, tagged.empty() ? grid.scalars : tagged,
                 grid.groups);
  }
}

Draft::Draft(Compilation& compilation, const ir::Node& node, int row_axes)
    : spec{.kernel = std::string(ir::info(node.op).name),
           .node = node.name,
           .inputs = node.inputs,
           .outputs = {node.output},
           .flops = sdk::flops_of(compilation.graph(), node)},
      compilation_(compilation) {
  if (row_axes > 0 && !compilation.graph().is_constant(node.inputs[0])) spec.row_axes = row_axes;
}

int Draft::build(const Source& source) { return step.keep(compilation_.builder.build(source)); }

Buffer Draft::read(ir::ValueId id) {
  spec.inputs.push_back(id);
  return input(std::ssize(spec.inputs) - 1);
}

void Draft::finish(LaunchStep::Planner planner) {
  step.set_planner(std::move(planner));
  compilation_.lowering.add(std::move(spec), std::move(step));
}

}  // namespace plait::gpu::steps
