#include "plait/model.h"

#include "runtime/api/compiled_model.h"
#include "runtime/schedule/scheduler.h"

namespace plait {

const std::vector<TensorInfo>& Model::inputs() const noexcept {
  return model_->scheduled()->signature().inputs();
}

const std::vector<TensorInfo>& Model::outputs() const noexcept {
  return model_->scheduled()->signature().outputs();
}

const std::vector<TensorInfo>& Model::inputs_with_defaults() const noexcept {
  return model_->scheduled()->signature().defaults();
}

const std::map<std::string, std::string>& Model::metadata() const noexcept {
  return model_->metadata();
}

Tensors Model::infer(const Tensors& inputs, const InferOptions& options) const {
  const std::shared_ptr<core::CompiledModel> model = model_;
  core::ScheduledModel& scheduled = *model->scheduled();
  const std::shared_ptr<core::Job> job = scheduled.prepare(inputs, options.buffers, nullptr);
  job->work.priority = options.priority;
  core::Scheduler::instance().run_or_submit(scheduled, job);
  job->wait(std::nullopt);
  job->result();
  return std::move(job->work.outputs);
}

Pending Model::submit(const Tensors& inputs, SubmitOptions options) const {
  // A copy, as in `infer`, because a callback may drop this model before the call returns.
  const std::shared_ptr<core::CompiledModel> model = model_;
  core::ScheduledModel& scheduled = *model->scheduled();
  const std::shared_ptr<core::Job> job =
      scheduled.prepare(inputs, options.buffers, std::move(options.on_done));
  job->work.priority = options.priority;
  core::Scheduler::instance().submit(scheduled, job, options.wait_for_room);
  return job->pending();
}

int Model::streams() const noexcept { return model_->scheduled()->schedule().streams; }

int Model::queued() const { return core::Scheduler::instance().queued(*model_->scheduled()); }

std::string Model::describe() const {
  std::string text;
  for (const core::Variants& on_device : model_->scheduled()->variants())
    text += (text.empty() ? "" : "\n") + on_device.describe();
  return text;
}

std::vector<StepProfile> Model::profile() const {
  std::vector<StepProfile> steps;
  for (const core::Variants& on_device : model_->scheduled()->variants())
    on_device.append_profile(steps);
  return steps;
}

std::string Model::trace() const {
  return core::translating([&] { return model_->scheduled()->trace(); });
}

Tensors Pending::get() const {
  job_->wait(std::nullopt);
  return job_->result();
}

bool Pending::wait_for(std::chrono::nanoseconds timeout) const {
  return job_->wait(base::deadline_after(timeout));
}

void Pending::cancel() const { job_->cancel(); }

Timing Pending::timing() const {
  job_->wait(std::nullopt);
  return job_->work.timing;
}

}  // namespace plait
