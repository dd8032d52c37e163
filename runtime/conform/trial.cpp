#include "runtime/conform/trial.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "runtime/api/compiled_model.h"
#include "runtime/conform/compare.h"
#include "runtime/conform/jitter.h"
#include "runtime/schedule/scheduler.h"

namespace plait::conform {
namespace {

using Outcome = std::variant<Tensors, Error>;

constexpr std::size_t kSmallElements = 1 << 15;
constexpr std::int64_t kOverlaps = 16;
/// For a device whose share of a request is too small to be met that often.
constexpr std::chrono::seconds kLongestChase{2};

template <class... Parts>
[[noreturn]] void wrong(const Parts&... parts) {
  base::fail(base::Code::internal, parts...);
}

bool is_cancelled(const Outcome& outcome) {
  const Error* error = std::get_if<Error>(&outcome);
  return error != nullptr && error->code() == ErrorCode::cancelled;
}

std::optional<std::string> mismatch(const Outcome& actual, const Outcome& expected,
                                    Tolerance tolerance) {
  const Error* error = std::get_if<Error>(&actual);
  const Error* due = std::get_if<Error>(&expected);
  if (error != nullptr) {
    if (due != nullptr && due->code() == error->code()) return std::nullopt;
    return error->what();
  }
  if (due != nullptr) return base::str("it gave a result, not the error: ", due->what());
  return difference(std::get<Tensors>(actual), std::get<Tensors>(expected), tolerance);
}

std::size_t elements_in(const Tensors& tensors) {
  std::size_t count = 0;
  for (const NamedTensor& named : tensors) count += named.tensor.size();
  return count;
}

}  // namespace

Outcome Trial::outcome_of(const std::function<Tensors()>& result) {
  try {
    return result();
  } catch (const Error& error) {
    return error;
  }
}

void Trial::expect_as_alone(const Request& request, const Outcome& outcome, bool may_be_cancelled) {
  if (may_be_cancelled && is_cancelled(outcome)) return;
  if (const auto found = mismatch(outcome, request.lone, Tolerance::bits))
    wrong("the request with ", request.run.sizes, " is not as it was alone: ", *found);
}

void Trial::run_alone(std::vector<Run> runs, const Model& oracle) {
  requests_.reserve(runs.size());
  Group empty;
  for (Run& next : runs) {
    auto& [run, expected, lone] = requests_.emplace_back(Request{std::move(next)});
    announce_("alone at " + run.sizes);
    expected = outcome_of([&] { return oracle.infer(run.inputs); });
    const Tensors* outputs = std::get_if<Tensors>(&expected);
    if (outputs == nullptr && !case_.has_bad_runs)
      wrong("the reference failed: ", std::get<Error>(expected).what());
    lone = outcome_of([&] { return model_.infer(run.inputs); });
    if (const auto found = mismatch(lone, expected, case_.tolerance)) wrong(*found);
    const std::size_t results = outputs != nullptr ? elements_in(*outputs) : 0;
    if (elements_in(run.inputs) + results <= kSmallElements)
      (results > 0 ? small_ : empty).push_back(&requests_.back());
  }
  small_.insert(small_.end(), empty.begin(), empty.end());
}

std::span<const Trial::Request* const> Trial::few() const {
  return std::span(small_).first(std::min<std::size_t>(small_.size(), 3));
}

std::vector<Trial::Group> Trial::groups_of(std::span<const Request* const> requests) const {
  core::ScheduledModel& model = core::CompiledModel::scheduled(model_);
  std::vector<Group> groups;
  double total = 0;
  for (const Request* request : requests) {
    const double load = model.prepare(request->run.inputs, {}, nullptr)->work.load;
    total += load;
    if (groups.empty() || total > 1) {
      groups.emplace_back();
      total = load;
    }
    groups.back().push_back(request);
  }
  return groups;
}

void Trial::run_group(const Group& group, std::function<void()>* trigger, std::size_t victim) {
  core::ScheduledModel& model = core::CompiledModel::scheduled(model_);
  std::vector<std::shared_ptr<core::Job>> jobs;
  for (const Request* request : group)
    jobs.push_back(model.prepare(request->run.inputs, {}, nullptr));
  if (trigger != nullptr) *trigger = [&] { jobs[victim]->cancel(); };
  core::Scheduler::instance().run_together(model, jobs);
  if (trigger != nullptr) *trigger = nullptr;
  for (std::size_t i = 0; i < group.size(); ++i) {
    expect_as_alone(*group[i], outcome_of([&] { return jobs[i]->result(); }),
                    trigger != nullptr && i == victim);
  }
}

void Trial::run_woven() {
  Group all;
  for (const Request& request : requests_) all.push_back(&request);
  for (const Group& group : groups_of(all)) {
    announce_("woven with other requests");
    run_group(group);
  }
}

void Trial::run_in_device_memory() {
  if (watch_.real->memory() != PLAIT_MEMORY_EITHER) return;
  announce_("with buffers in the device's memory");
  watch_.in_device_memory = true;
  for (const Group& group : groups_of(few())) run_group(group);
  watch_.in_device_memory = false;
}

void Trial::run_at_once() {
  if (small_.empty()) return;
  announce_("while other streams run other shapes");
  const std::int64_t enough = watch_.overlaps + kOverlaps * (case_.concurrent ? 8 : 1);
  const auto limit = std::chrono::steady_clock::now() + kLongestChase;
  std::atomic<bool> failed = false;
  const auto run_from = [&](std::size_t next) {
    // A submit to another device waits for it, and leaves the core to other threads anyway.
    std::optional<Jitter> jitter;
    if (watch_.real->memory() == PLAIT_MEMORY_HOST) jitter.emplace();
    try {
      do {
        const Request& request = *small_[next++ % small_.size()];
        expect_as_alone(request, outcome_of([&] { return model_.infer(request.run.inputs); }));
      } while (!failed && watch_.overlaps < enough && std::chrono::steady_clock::now() < limit);
    } catch (...) {
      failed = true;
      throw;
    }
  };
  std::vector<std::future<void>> others;
  const std::size_t streams = model_.streams();
  for (std::size_t i = 1; i < streams; ++i)
    others.push_back(std::async(std::launch::async, run_from, i * small_.size() / streams));
  run_from(0);
  for (std::future<void>& other : others) other.get();
}

void Trial::cancel() {
  if (small_.empty()) return;
  announce_("when one request of a group is cancelled");
  const Group group = groups_of(few())[0];
  run_group(group, &watch_.on_submit, 0);
  run_group(group, &watch_.on_step, group.size() / 2);
  announce_("after a request was cancelled");
  run_group({group[0]});
}

void Trial::tear_down(const std::function<Model()>& compile) {
  if (small_.empty()) return;
  announce_("while another model is compiled, restored and dropped");
  const auto submit_to = [&](const Model& model) {
    std::vector<Pending> pending;
    for (const Request* request : few()) pending.push_back(model.submit(request->run.inputs));
    return pending;
  };
  const auto expect_undisturbed = [&](const std::vector<Pending>& pending) {
    for (std::size_t i = 0; i < pending.size(); ++i)
      expect_as_alone(*few()[i], outcome_of([&] { return pending[i].get(); }));
  };
  const std::vector<Pending> while_compiling = submit_to(model_);
  watch_.restores = true;
  std::optional<Model> other = compile();
  watch_.restores = false;
  const std::vector<Pending> orphans = submit_to(*other);
  const std::vector<Pending> while_dropping = submit_to(model_);
  orphans.back().cancel();
  other.reset();
  expect_undisturbed(while_compiling);
  expect_undisturbed(while_dropping);
  run_group({few()[0]});
  // Each compilation may choose other algorithms, so these are held to the reference.
  for (std::size_t i = 0; i < orphans.size(); ++i) {
    const Outcome outcome = outcome_of([&] { return orphans[i].get(); });
    if (i + 1 == orphans.size() && is_cancelled(outcome)) continue;
    if (const auto found = mismatch(outcome, few()[i]->expected, case_.tolerance))
      wrong("the dropped model's request with ", few()[i]->run.sizes, " is wrong: ", *found);
  }
}

}  // namespace plait::conform
