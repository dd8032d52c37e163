#include "runtime/core/stream.h"

#include <cstring>

namespace plait::core {
namespace {

constexpr std::int32_t kUnreported = -1;

Tensor uninitialised(DataType type, Shape shape) {
  const std::size_t bytes = ir::byte_count(static_cast<ir::DType>(type), shape);
  const std::shared_ptr<std::byte> memory = ir::allocate(bytes);
  return Tensor::wrap(type, std::move(shape), memory.get(), bytes, memory);
}

Tensor duplicate(const Tensor& tensor) {
  Tensor copy = uninitialised(tensor.type(), tensor.shape());
  if (tensor.size() > 0) std::memcpy(copy.data(), tensor.data(), tensor.byte_size());
  return copy;
}

PlaitBuffer on_host(Tensor& tensor) { return {tensor.data(), 0, PLAIT_MEMORY_HOST}; }

/// Runs one request's share of the group's work, so that a failure is that request's alone.
template <class Body>
void attempt(Work& work, const Body& body) {
  try {
    if (!work.error) body();
  } catch (...) {
    work.error = current_error();
  }
}

}  // namespace

Stream::Stream(const Program& program, const Profile* profile, int threads)
    : program_(program), profile_(profile), team_(threads), registers_(program.dims.size()) {
  streams_.reserve(program.stages.size());
  for (const Program::Stage& stage : program.stages) {
    const PlaitPlugin& plugin = stage.partition.device().plugin();
    streams_.emplace_back(
        call(plugin.create_stream, {.program = stage.partition.program(), .pool = team_.pool()})
            .stream,
        plugin.release_stream);
  }
}

void Stream::run(std::span<const std::shared_ptr<Job>> group) noexcept {
  for (std::size_t stage = 0; stage < streams_.size(); ++stage) run_stage(stage, group);
  for (const auto& job : group) attempt(job->work, [&] { deliver(job->work); });
}

void Stream::run_stage(std::size_t stage, std::span<const std::shared_ptr<Job>> group) {
  shown_.clear();
  for (const auto& job : group) {
    attempt(job->work, [&] {
      if (members_.size() == shown_.size()) members_.emplace_back();
      Member& member = members_[shown_.size()];
      member.work = &job->work;
      prepare(stage, member);
      shown_.push_back(&member.shown);
    });
  }
  if (!shown_.empty()) {
    PlaitSubmitArgs args{.size = sizeof(PlaitSubmitArgs),
                         .stream = streams_[stage].get(),
                         .member_count = shown_.size(),
                         .members = shown_.data(),
                         .tracer = profile_ != nullptr ? profile_->tracer(stage) : nullptr};
    program_.stages[stage].partition.device().plugin().submit(&args);
  }
  for (std::size_t i = 0; i < shown_.size(); ++i) {
    attempt(*members_[i].work, [&] { collect(stage, members_[i]); });
  }
  // One more member may hold buffers: the last whose preparation failed.
  for (std::size_t i = 0; i <= shown_.size() && i < members_.size(); ++i)
    members_[i].on_device.clear();
}

void Stream::prepare(std::size_t stage, Member& member) {
  const auto& [partition, inputs, outputs, finished] = program_.stages[stage];
  Work& work = *member.work;
  if (__atomic_load_n(&work.cancelled, __ATOMIC_RELAXED) != 0) {
    ir::fail(ir::Code::cancelled, "the request was cancelled");
  }
  const Device& device = partition.device();
  const auto add_buffer = [&](Tensor& tensor) {
    member.buffers.push_back(device.has_own_memory()
                                 ? member.on_device.emplace_back(device, tensor.byte_size()).get()
                                 : on_host(tensor));
  };
  member.buffers.clear();
  for (const int index : inputs) {
    Tensor& tensor = work.tensors[index];
    add_buffer(tensor);
    if (device.has_own_memory())
      copy(stage, member.buffers.back(), on_host(tensor), tensor.byte_size());
  }
  program_.dims.evaluate(work.symbols, registers_);
  for (const Program::Produced& output : outputs) {
    Shape shape;
    shape.reserve(output.shape.size());
    for (const int dim : output.shape) shape.push_back(registers_[dim]);
    add_buffer(work.tensors[output.tensor] = uninitialised(output.type, std::move(shape)));
  }
  member.status.code = kUnreported;
  member.shown = {.size = sizeof(PlaitMember),
                  .status = &member.status,
                  .symbols = work.symbols.data(),
                  .inputs = member.buffers.data(),
                  .outputs = member.buffers.data() + inputs.size(),
                  .cancelled = &work.cancelled};
}

void Stream::collect(std::size_t stage, Member& member) {
  const auto& [partition, inputs, outputs, finished] = program_.stages[stage];
  if (member.status.code == kUnreported) {
    ir::fail(ir::Code::internal, "device '", partition.device().name(),
             "' gave the request no status");
  }
  check(member.status);
  for (std::size_t i = 0; partition.device().has_own_memory() && i < outputs.size(); ++i) {
    Tensor& tensor = member.work->tensors[outputs[i].tensor];
    copy(stage, on_host(tensor), member.shown.outputs[i], tensor.byte_size());
  }
  for (const int index : finished) member.work->tensors[index] = {};
}

void Stream::copy(std::size_t stage, PlaitBuffer to, PlaitBuffer from, std::size_t bytes) {
  if (bytes == 0) return;
  call(program_.stages[stage].partition.device().plugin().copy,
       {.stream = streams_[stage].get(), .to = to, .from = from, .bytes = bytes});
}

void Stream::deliver(Work& work) const {
  std::vector<NamedTensor> outputs;
  outputs.reserve(program_.results.size());
  for (const auto& [index, constant, copied] : program_.results) {
    const Tensor& tensor = index >= 0 ? work.tensors[index] : constant;
    outputs.push_back(
        {program_.signature.outputs()[outputs.size()].name, copied ? duplicate(tensor) : tensor});
  }
  work.outputs = Tensors(std::move(outputs));
}

}  // namespace plait::core
