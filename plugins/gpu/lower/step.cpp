#include "plugins/gpu/lower/step.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "plugins/gpu/lower/steps.h"

namespace plait::gpu::steps {

namespace {

/// One stream's plans for the shapes that it has met lately.
class Plans {
 public:
  /// It lasts until the next call.
  template <class Make>
  const Launches& find(const LaunchStep& step, const sdk::Shapes& shapes, const Make& make) {
    key_.assign(1, std::bit_cast<std::int64_t>(&step));
    const auto append = [this](sdk::Extents sizes) {
      for (const std::int64_t size : sizes) key_.push_back(size);
    };
    std::ranges::for_each(shapes.inputs, append);
    std::ranges::for_each(shapes.outputs, append);
    append(shapes.scalars);
    if (const auto found = recent_.find(key_); found != recent_.end()) return found->second;
    if (recent_.size() >= kMostRecent) older_ = std::exchange(recent_, {});
    if (auto kept = older_.extract(key_)) return recent_.insert(std::move(kept)).position->second;
    return recent_.emplace(key_, make()).first->second;
  }

  /// Only so that their memory is reused.
  std::vector<const void*> addresses;

 private:
  static constexpr std::size_t kMostRecent = 4096;

  struct Hash {
    std::size_t operator()(const kernels::Sizes& key) const {
      std::size_t hash = 0;
      for (const std::int64_t word : key) hash = hash * 1'000'003 + word;
      return hash;
    }
  };

  kernels::Sizes key_;
  std::unordered_map<kernels::Sizes, Launches, Hash> recent_;
  std::unordered_map<kernels::Sizes, Launches, Hash> older_;
};

}  // namespace

void Launches::add(int program, std::vector<Buffer> buffers, kernels::Grid grid) {
  if (grid.groups > 0)
    launches.push_back(
        {program, std::move(buffers), std::move(grid), static_cast<int>(launches.size())});
}

void Launches::run_side_by_side() {
  for (Launch& launch : launches) launch.phase = 0;
}

Buffer Launches::scratch(std::int64_t bytes) {
  const auto end = scratch_bytes + static_cast<std::int64_t>(base::align_up(bytes));
  return {Buffer::Kind::scratch, 0, std::exchange(scratch_bytes, end)};
}

int LaunchStep::keep(std::shared_ptr<const Program> program) {
  programs_.push_back(std::move(program));
  return static_cast<int>(programs_.size()) - 1;
}

Buffer LaunchStep::keep(ir::Bytes uploaded) {
  constants_.push_back(std::move(uploaded));
  return {Buffer::Kind::constant, std::ssize(constants_) - 1};
}

void LaunchStep::launch(const sdk::Shapes& shapes, const sdk::Bindings& io,
                        sdk::Workspace& workspace) const {
  Launcher& queue = launcher(workspace);
  auto& plans = workspace.handles<Plans>(nullptr);
  const Launches& plan = plans.find(*this, shapes, [&] {
    Launches launches;
    planner_(launches, shapes);
    for (Launches::Launch& launch : launches.launches) {
      if (launch.buffers.back().kind == Buffer::Kind::fault) launch.grid.add({queue.fault_tag()});
    }
    return launches;
  });
  const std::byte* scratch = plan.scratch_bytes > 0 ? queue.scratch(plan.scratch_bytes) : nullptr;
  const auto address_of = [&](const Buffer& buffer) -> const void* {
    switch (buffer.kind) {
      case Buffer::Kind::input: return io.inputs[buffer.index];
      case Buffer::Kind::output: return io.outputs[buffer.index];
      case Buffer::Kind::constant: return constants_[buffer.index].get();
      case Buffer::Kind::scratch: return scratch;
      case Buffer::Kind::fault: return queue.fault_record();
      default: return nullptr;
    }
  };
  std::vector<const void*>& addresses = plans.addresses;
  for (const auto& [program, buffers, grid, phase] : plan.launches) {
    addresses.clear();
    for (const Buffer& buffer : buffers)
      addresses.push_back(static_cast<const std::byte*>(address_of(buffer)) + buffer.offset);
    queue.launch({*programs_[program], addresses, grid.scalars, grid.groups}, phase);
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
  compilation_.lowering.add(std::move(spec), sdk::AnyKernel::launching(std::move(step)));
}

}  // namespace plait::gpu::steps
