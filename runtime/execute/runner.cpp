#include "runtime/execute/runner.h"

#include <algorithm>

#include "runtime/execute/host_stages.h"
#include "runtime/execute/packing.h"
#include "runtime/execute/transfer.h"

namespace plait::core {
namespace {

constexpr std::int32_t kUnreported = -1;

bool is_on_host(const Program::Stage& stage) {
  return stage.partition->device().memory() == PLAIT_MEMORY_HOST;
}

void collect(const Program::Stage& stage, const PlaitMember& abi_member, const Member& member) {
  const Device& device = stage.partition->device();
  if (abi_member.status->code == kUnreported) {
    base::fail(base::Code::internal, "device '", device.name(), "' gave the request no status");
  }
  member.work->lost_device = abi_member.status->code == PLAIT_UNAVAILABLE;
  check(*abi_member.status);
  for (std::size_t i = 0; device.memory() == PLAIT_MEMORY_DEVICE && i < stage.outputs.size(); ++i) {
    Tensor& tensor = member.frame->tensors[stage.outputs[i].tensor];
    device.copy(buffer_of(tensor), abi_member.outputs[i], tensor.byte_size());
  }
}

}  // namespace

void check_cancelled(const Work& work) {
  if (work.is_cancelled()) {
    base::fail(base::Code::cancelled, "the request was cancelled");
  }
}

std::optional<Tensor> buffer_for(const Work& work, int output, DataType type, const Shape& shape) {
  if (output < 0 || work.buffers.empty()) return std::nullopt;
  const std::optional<NamedTensor>& given = work.buffers[output];
  if (!given) return std::nullopt;
  const auto& [name, buffer] = *given;
  const std::size_t bytes = ir::byte_count(static_cast<ir::DType>(type), shape);
  if (buffer.type() != type || buffer.byte_size() < bytes) {
    base::fail(base::Code::invalid_argument, "output '", name, "' is ", to_string(type), shape,
               ", which does not fit in its buffer of ", to_string(buffer.type()), buffer.shape());
  }
  const auto owner = std::make_shared<Tensor>(buffer);
  if (buffer.device().empty()) return Tensor::wrap(type, shape, buffer.data(), bytes, owner);
  return Tensor::wrap_device(std::string(buffer.device()), type, shape, buffer.data(), bytes,
                             owner);
}

Runner::Runner(const Program& program, CpuAccess& cpu, Timeline& timeline)
    : program_(program), cpu_(cpu) {
  stages_.reserve(program.stages.size());
  for (const Program::Stage& compiled : program.stages) {
    Stage& stage = stages_.emplace_back(Stage{compiled, {nullptr, nullptr}});
    for (const Program& region : compiled.regions)
      stage.regions.emplace_back(region, cpu, timeline);
    if (compiled.costs) stage.tracer = std::make_unique<StepTracer>(*compiled.costs, timeline);
    if (!compiled.partition) continue;
    stage.outputs.resize(compiled.outputs.size());
    const PlaitPlugin& plugin = compiled.partition->device().plugin();
    const sdk::StreamSharing sharing{
        .context = &cpu,
        .yield =
            [](void* context, bool may_narrow) noexcept {
              return static_cast<CpuAccess*>(context)->yield(may_narrow);
            },
        .release = &stage.release};
    stage.stream = {call(plugin.create_stream, {.next = &sharing.header,
                                                .program = compiled.partition->program(),
                                                .pool = cpu.pool()})
                        .stream,
                    plugin.release_stream};
    registers_.resize(std::max(registers_.size(), compiled.dims.size()));
  }
}

bool Runner::run(std::span<const Member> group, bool fits) noexcept {
  bool is_whole = true;
  for (const Member& member : group) {
    attempt(*member.work, [&] {
      for (const auto& [index, tensor] : program_.constants) member.frame->tensors[index] = tensor;
    });
  }
  for (Stage& stage : stages_) {
    const std::optional<Partition>& partition = stage.compiled.partition;
    for (std::span rest = group; partition && !rest.empty();) {
      const std::size_t count = fits ? rest.size() : count_fitting(*partition, rest);
      submit(stage, rest.first(count));
      rest = rest.subspan(count);
      is_whole = is_whole && rest.empty();
    }
    if (!partition) run_on_host(program_, stage.compiled, stage.regions, group);
    for (const Member& member : group) {
      attempt(*member.work, [&] {
        for (const int index : stage.compiled.finished) member.frame->tensors[index] = {};
      });
    }
  }
  return is_whole;
}

std::size_t Runner::count_fitting(const Partition& partition, std::span<const Member> group) {
  double total = 0;
  for (std::size_t count = 0; count < group.size() && group.size() > 1; ++count) {
    attempt(*group[count].work, [&] {
      sdk::Footprint footprint;
      const double load = partition.weigh(group[count].frame->symbols, footprint);
      // Where nothing weaves, small requests still share the cost of a submit.
      total += load > 0                    ? load
               : footprint.group_bytes > 0 ? static_cast<double>(footprint.bytes) /
                                                 static_cast<double>(footprint.group_bytes)
                                           : 1;
    });
    if (total > 1) return std::max<std::size_t>(count, 1);
  }
  return group.size();
}

void Runner::submit(Stage& stage, std::span<const Member> group) {
  cpu_.enter(is_on_host(stage.compiled));
  shown_.clear();
  for (const Member& member : group) {
    attempt(*member.work, [&] {
      if (launches_.size() == shown_.size()) launches_.push_back(std::make_unique<Launch>());
      Launch& launch = *launches_[shown_.size()];
      launch.member = member;
      prepare(stage, launch);
      shown_.push_back(&launch.abi_member);
    });
  }
  if (!shown_.empty()) {
    PlaitSubmitArgs args{.size = sizeof(PlaitSubmitArgs),
                         .stream = stage.stream.get(),
                         .member_count = shown_.size(),
                         .members = shown_.data(),
                         .tracer = stage.tracer ? stage.tracer->get() : nullptr};
    stage.compiled.partition->device().plugin().submit(&args);
  }
  for (std::size_t i = 0; i < shown_.size(); ++i) {
    const Member& member = launches_[i]->member;
    attempt(*member.work, [&] { collect(stage.compiled, *shown_[i], member); });
  }
  // One more launch may hold buffers: the last whose preparation failed.
  for (std::size_t i = 0; i <= shown_.size() && i < launches_.size(); ++i) {
    launches_[i]->on_device.clear();
  }
}

Tensor Runner::output_of(Stage& stage, std::size_t index, Work& work) {
  const Program::Produced& output = stage.compiled.outputs[index];
  Shape shape;
  shape.reserve(output.shape.size());
  for (const int dim : output.shape) shape.push_back(registers_[dim]);
  std::optional<Tensor> given = buffer_for(work, output.model_output, output.type, shape);
  if (given && is_within_reach(*given, &stage.compiled.partition->device()))
    return std::move(*given);
  // A spare block for each value between stages would add up to all of them.
  if (output.model_output < 0) return uninitialised(output.type, std::move(shape));
  return stage.outputs[index].allocate(output.type, std::move(shape), work.charge);
}

bool Runner::has_shape(const Tensor& tensor, const Program::Produced& output) const {
  return tensor.type() == output.type &&
         std::ranges::equal(tensor.shape(), output.shape, {}, {},
                            [&](int dim) { return registers_[dim]; });
}

std::vector<Tensor> Runner::allocate_outputs(Work& work) {
  std::vector<Tensor> outputs(program_.results.size());
  for (Stage& stage : stages_) {
    const Program::Stage& compiled = stage.compiled;
    compiled.dims.evaluate(work.frame.symbols, std::span(registers_).first(compiled.dims.size()));
    for (std::size_t i = 0; i < compiled.outputs.size(); ++i) {
      const int position = compiled.outputs[i].model_output;
      if (position >= 0) outputs[position] = output_of(stage, i, work);
    }
  }
  return outputs;
}

void Runner::release_memory(bool host_only) noexcept {
  for (Stage& stage : stages_) {
    if (stage.release.call != nullptr && (!host_only || is_on_host(stage.compiled)))
      stage.release.call(stage.release.stream);
    for (OutputMemory& output : stage.outputs) output.release();
    for (Runner& region : stage.regions) region.release_memory(host_only);
  }
}

void Runner::prepare(Stage& stage, Launch& launch) {
  const Program::Stage& compiled = stage.compiled;
  const auto [work, frame] = launch.member;
  check_cancelled(*work);
  const Device& device = compiled.partition->device();
  const bool staged = device.memory() == PLAIT_MEMORY_DEVICE;
  const auto add_buffer = [&](const Tensor& tensor) {
    launch.buffers.push_back(
        staged
            ? launch.on_device.emplace_back(compiled.partition->shared_device(), tensor.byte_size())
                  .get()
            : buffer_of(tensor));
  };
  launch.buffers.clear();
  for (const int index : compiled.inputs) {
    Tensor& tensor = frame->tensors[index];
    bring_within_reach(*work->plugins, tensor, &device);
    add_buffer(tensor);
    if (staged) device.copy(launch.buffers.back(), buffer_of(tensor), tensor.byte_size());
  }
  compiled.dims.evaluate(frame->symbols, std::span(registers_).first(compiled.dims.size()));
  for (std::size_t i = 0; i < compiled.outputs.size(); ++i) {
    const Program::Produced& output = compiled.outputs[i];
    const bool is_given = output.model_output >= 0 && !frame->outputs.empty();
    Tensor& tensor = frame->tensors[output.tensor];
    if (!frame->has_spares || !has_shape(tensor, output))
      tensor = is_given ? frame->outputs[output.model_output] : output_of(stage, i, *work);
    add_buffer(tensor);
  }
  launch.status.code = kUnreported;
  launch.abi_member = {.size = sizeof(PlaitMember),
                       .status = &launch.status,
                       .symbols = frame->symbols.data(),
                       .inputs = launch.buffers.data(),
                       .outputs = launch.buffers.data() + compiled.inputs.size(),
                       .cancelled = &work->cancelled};
}

}  // namespace plait::core
