#include "runtime/schedule/scheduled_model.h"

#include <algorithm>

#include "runtime/execute/slices.h"
#include "runtime/execute/trimming.h"
#include "runtime/schedule/scheduler.h"

namespace plait::core {
namespace {

void check_room(const Budget* budget, std::size_t bytes) {
  if (budget != nullptr && bytes > budget->room())
    base::fail(base::Code::out_of_memory, budget->refusal(base::Use::requests, bytes));
}

}  // namespace

ScheduledModel::ScheduledModel(const Compiler& compiler, onnx::Import model,
                               const onnx::Reimport& reimport, Schedule schedule,
                               std::vector<Program> programs)
    : state{JobQueue(schedule.queue_limit), IdleStreams(schedule.devices.size()),
            Share{.most_cores = std::max(schedule.threads, schedule.streams)}},
      schedule_(std::move(schedule)),
      signature_(model),
      plugins_(compiler.plugins()),
      groups_(!model.resume) {
  const int count = schedule_.streams * (schedule_.has_spare_streams() ? 2 : 1);
  const auto ready = [&] { return programs.empty() ? nullptr : &programs[variants_.size()]; };
  for (const auto& device : std::span(schedule_.devices).first(schedule_.devices.size() - 1)) {
    variants_.emplace_back(compiler.on(device), model, reimport, count, ready());
  }
  // The last takes the weights, and can free each as it packs it.
  variants_.emplace_back(compiler.on(schedule_.devices.back()), std::move(model), reimport, count,
                         ready());
  for (const auto& device : schedule_.devices)
    budgets_.push_back(Budget::of_device(device->name()));
  for (int i = 0; i < count; ++i) {
    const std::size_t device = i % variants_.size();
    streams_.emplace_back(variants_[device], device, i, schedule_.threads_per_stream,
                          schedule_.profile);
  }
  // These are taken first, and a device that can make no stream fails the compilation.
  for (std::size_t i = 1; i <= variants_.size(); ++i) streams_[count - i].make_runner();
  for (Stream& stream : streams_) state.idle.add(stream);
  state.offer = {.share = &state.share, .state = Claim::State::offered};
  Scheduler::instance().add(*this);
}

ScheduledModel::~ScheduledModel() { Scheduler::instance().remove(*this); }

std::string ScheduledModel::trace() const {
  std::string json =
      R"({"traceEvents":[{"pid":1,"ph":"M","name":"process_name","args":{"name":"Plait"}})";
  // The last is taken first.
  for (int i = 0; i < std::ssize(streams_); ++i) {
    const Timeline& timeline = streams_.rbegin()[i].timeline();
    if (i < schedule_.streams || !timeline.empty()) timeline.append_to(json, i);
  }
  return json + "]}\n";
}

std::shared_ptr<Job> ScheduledModel::prepare(const Tensors& inputs, const Tensors& buffers,
                                             Job::Callback callback, bool overlap) {
  expect_exit_on_this_thread();
  const bool during_exit = exit_has_begun();
  if (during_exit) yield_to_exit();
  // A callback that submits again whatever the outcome would run on while statics are destroyed.
  if (during_exit && CallbackScope::active() && !is_exiting_thread()) callback = nullptr;
  auto job =
      translating([&] { return std::make_shared<Job>(weak_from_this(), std::move(callback)); });
  Work& work = job->work;
  work.runs_during_exit = during_exit && is_exiting_thread();
  // A kernel's own request would wait for the memory of the group that waits for it.
  if (StreamScope::active()) work.waits_for = Work::WaitsFor::nothing;
  try {
    work.plugins = &plugins_;
    bind(inputs, work);
    work.buffers = signature_.order_buffers(buffers, inputs, overlap);
    if (!work.departing) weigh(work, variants_[0].first().program);
  } catch (...) {
    work.error = current_error();
  }
  return job;
}

void ScheduledModel::bind(const Tensors& inputs, Work& work) const {
  try {
    variants_[0].first().bind(signature_, inputs, work);
  } catch (const base::Fault& fault) {
    if (!variants_[0].allows_departures()) throw;
    onnx::Departure departure = signature_.departure_of(inputs);
    if (departure.empty()) throw;
    std::string mismatch = departure.fed.empty() ? fault.what() : "";
    work.departing =
        std::make_unique<Departing>(Departing{inputs, std::move(departure), std::move(mismatch)});
  }
}

void ScheduledModel::weigh(Work& work, const Program& program) const {
  Program::Weight weight = program.weigh(work.frame.symbols, work.buffers);
  const std::size_t outputs = weight.output_bytes;
  if (groups_) work.load = weight.load;
  work.has_exact_load = weight.is_exact;
  // Another device may have placed the nodes otherwise.
  const bool all_slice = std::ranges::all_of(variants_, [](const Variants& on_device) {
    return on_device.first().program.batch.has_value();
  });
  if (all_slice) {
    const std::size_t on_host = Budget::host().room();
    const std::size_t room =
        budgets_[0] != nullptr ? budgets_[0]->room() : on_host - std::min(outputs, on_host);
    work.slice_size = slice_size(program, work, weight, schedule_.threads_per_stream, room);
  }
  const bool all_trim = std::ranges::all_of(variants_, [](const Variants& on_device) {
    return on_device.first().program.padding.has_value();
  });
  if (all_trim) work.item_lengths = trimmed_lengths(program, work);
  if (work.slice_size == 0) work.slice_size = std::ssize(work.item_lengths);
  if (work.slice_size > 0) {
    std::vector<std::int64_t> symbols = work.frame.symbols;
    symbols[program.batch->symbol] = work.slice_size;
    weight = program.weigh(symbols);
    work.load = 1;
  }
  work.need = {.outputs = outputs, .host = weight.host_bytes, .device = weight.device_bytes};
  check_room(&Budget::host(), work.need.on_host());
  if (budgets_.size() == 1) check_room(budgets_[0], work.need.device);
}

}  // namespace plait::core
