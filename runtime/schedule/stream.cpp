#include "runtime/schedule/stream.h"

#include <utility>

#include "runtime/execute/packing.h"
#include "runtime/execute/slices.h"
#include "runtime/execute/transfer.h"

namespace plait::core {
namespace {

Tensor owned(const Program::Result& result, Work& work) {
  const Tensor& tensor = work.frame.tensors[result.tensor];
  if (!result.copied) return tensor;
  work.charge.add(tensor.byte_size());
  return copy_to(*work.plugins, tensor, "cpu", base::Use::uncounted);
}

Tensor plain_output(const Program::Result& result, int position, Work& work) {
  const Tensor& tensor = work.frame.tensors[result.tensor];
  std::optional<Tensor> buffer = buffer_for(work, position, tensor.type(), tensor.shape());
  if (!buffer) return owned(result, work);
  if (buffer->data() != tensor.data() || buffer->device() != tensor.device())
    transfer(*work.plugins, *buffer, tensor);
  return *buffer;
}

void deliver(const Program& program, Work& work) {
  std::vector<NamedTensor> outputs;
  outputs.reserve(program.results.size());
  for (std::span rest = program.results; !rest.empty();) {
    const ir::Form form = rest[0].form;
    if (form == ir::Form::tensor) {
      outputs.push_back(
          {rest[0].name, plain_output(rest[0], static_cast<int>(outputs.size()), work)});
      rest = rest.subspan(1);
      continue;
    }
    const std::array parts{work.frame.tensors[rest[0].tensor], work.frame.tensors[rest[1].tensor],
                           owned(rest[2], work)};
    outputs.push_back({rest[0].name, ir::has_maps(form)
                                         ? Tensor::map(owned(rest[1], work), parts[2])
                                         : unpack(form != ir::Form::optional_tensor, parts)});
    rest = rest.subspan(ir::kPackedPorts);
  }
  for (auto& [name, tensor] : outputs) {
    if (may_have_strings(tensor)) tensor = work.texts.decode(tensor, work.charge);
  }
  work.outputs = Tensors(std::move(outputs));
}

}  // namespace

Stream::Stream(Variants& variants, std::size_t device, int number, int threads, bool profile)
    : variants_(variants), device_(device), number_(number), profile_(profile), threads_(threads) {}

Runner& Stream::runner_of(Variant& variant) {
  std::unique_ptr<Runner>& runner = variant.runners[number_];
  if (!runner) runner = std::make_unique<Runner>(variant.program, threads_, timeline_);
  return *runner;
}

void Stream::run(Jobs group, const std::atomic<bool>& gives_way) noexcept {
  using Clock = Timeline::Clock;
  const Clock::time_point start = profile_ ? Clock::now() : Clock::time_point();
  holds_memory_ = true;
  kept_ = total_need(group);
  {
    const StreamScope scope;
    if (Work& lone = group[0]->work; lone.departing) {
      attempt(lone, [&] { run_departing(lone); });
      lone.drop_results();
    } else {
      run_declared(group, gives_way);
    }
  }
  if (profile_) timeline_.add_group(group.size(), Clock::now() - start);
  // By now the kernels have made their statics.
  if (!std::exchange(has_run_, true)) renew_exit_handler();
}

void Stream::run_declared(Jobs group, const std::atomic<bool>& gives_way) {
  Variant& first = variants_.first();
  for (const auto& job : group) {
    Work& work = job->work;
    // A job is prepared for the first device's program, and may have passed through others since.
    if (device_ == 0 && work.retries + work.restarts == 0 && !work.is_half_done()) continue;
    attempt(work, [&] {
      fit(first.program, work.frame);
      work.texts.use_constants(first.strings);
      work.draws.clear();
    });
  }
  Work& lone = group[0]->work;
  try {
    Runner& runner = runner_of(first);
    if (group.size() > 1 || lone.slice_size == 0) {
      run_whole(group, runner);
    } else {
      do {
        attempt(lone, [&] { run_slice(runner, lone); });
      } while (!lone.error && lone.is_half_done() && !gives_way.load(std::memory_order_relaxed));
    }
  } catch (...) {
    for (const auto& job : group) job->work.error = current_error();
  }
  for (const auto& job : group) {
    Work& work = job->work;
    if (!work.error && work.is_half_done()) continue;
    attempt(work, [&] { run_to_the_end(first, work); });
    work.drop_results();
  }
}

void Stream::run_departing(Work& work) {
  const Departing& request = *work.departing;
  std::shared_ptr<Variant> variant;
  try {
    variant = variants_.depart(request);
    variant->bind(*variant->signature, request.inputs, work);
  } catch (const base::Fault& fault) {
    const bool blames_model = fault.code() == base::Code::invalid_model;
    const bool is_repeated = request.mismatch.empty() || request.mismatch == fault.what();
    base::fail(blames_model ? base::Code::invalid_argument : fault.code(),
               is_repeated ? "" : request.mismatch + "; ", fault.what());
  }
  keep_warm(variant);
  work.draws.clear();
  const Member member{&work, &work.frame};
  runner_of(*variant).run({&member, 1}, /*fits=*/true);
  if (!work.error) run_to_the_end(*variant, work);
}

void Stream::run_whole(Jobs group, Runner& runner) {
  members_.clear();
  for (const auto& job : group) members_.push_back({&job->work, &job->work.frame});
  runner.run(members_, is_sure_to_fit(members_));
}

void Stream::release_memory(bool host_only) noexcept {
  if (!holds_memory_) return;
  holds_memory_ = host_only;
  kept_ = {.device = host_only ? kept_.device : 0};
  const auto release = [&](Variant& variant) {
    if (const auto& runner = variant.runners[number_]) runner->release_memory(host_only);
  };
  release(variants_.first());
  for (const std::weak_ptr<Variant>& entry : warm_) {
    if (const std::shared_ptr<Variant> variant = entry.lock()) release(*variant);
  }
}

void Stream::resume_in_child(bool on_host) {
  threads_.forget_helpers();
  // A GPU's memory is the parent's to free.
  holds_memory_ = holds_memory_ && on_host;
}

void Stream::fit(const Program& program, Frame& frame) {
  frame.tensors.resize(program.input_count);
  frame.tensors.resize(program.tensor_count);
  frame.symbols.resize(program.symbols.names.size());
  program.checks.check(frame.symbols, program.symbols);
}

void Stream::keep_warm(const std::shared_ptr<Variant>& variant) {
  // For each number of keys, as a request passes through one of each.
  constexpr int kMostWarm = 2;
  int count = 1;
  std::erase_if(warm_, [&](const std::weak_ptr<Variant>& entry) {
    const std::shared_ptr<Variant> other = entry.lock();
    if (!other || other == variant) return true;
    if (other->depth != variant->depth || ++count <= kMostWarm) return false;
    other->runners[number_].reset();
    return true;
  });
  warm_.insert(warm_.begin(), variant);
}

void Stream::run_to_the_end(const Variant& start, Work& work) {
  Frame& frame = work.frame;
  std::shared_ptr<Variant> held;
  for (const Variant* variant = &start;; variant = held.get()) {
    if (!variant->resume) return deliver(variant->program, work);
    Tensor& key_value = frame.tensors[variant->program.results[0].tensor];
    bring_within_reach(*work.plugins, key_value, nullptr);
    held = variants_.next(*variant, key_value);
    keep_warm(held);
    work.texts.use_constants(held->strings);
    work.draws.clear();
    fit(held->program, frame);
    const Member member{&work, &frame};
    runner_of(*held).run({&member, 1}, /*fits=*/true);
    if (work.error) return;
  }
}

}  // namespace plait::core
