#include "runtime/server/service.h"

#include <algorithm>
#include <limits>

#include "runtime/server/log.h"
#include "runtime/server/protocol/text.h"
#include "runtime/server/token.h"

namespace plait::server {
namespace {

constexpr std::uint64_t kLowestRank = std::numeric_limits<int>::max();
/// In microseconds: a year, which a clock can still add.
constexpr std::uint64_t kLongestTimeout = 365ULL * 24 * 3600 * 1'000'000;
/// Requests this small are let in when large ones have taken the memory for inputs.
constexpr std::size_t kSmallRequest = 64 << 10;

int rank_of(std::uint64_t level) {
  return static_cast<int>(level > 0 ? std::min(level, kLowestRank) : kLowestRank);
}

/// Of inputs or outputs.
std::size_t bytes_of(const auto& tensors) {
  std::size_t bytes = 0;
  for (const auto& named : tensors) {
    bytes += named.tensor.byte_size();
    for (const std::string& text : named.tensor.texts()) bytes += sizeof text + text.size();
  }
  return bytes;
}

}  // namespace

struct Service::Call {
  const Clock::time_point start = Clock::now();
  InferRequest request;
  Done done;
  std::shared_ptr<const Version> version;
  std::int64_t batch_size = 0;
  std::size_t bytes = 0;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;

  // The service's lock guards these.
  Place place;
  bool admitted = false;
  bool answered = false;
  Runnable::Cancel cancel;
  std::optional<TimerQueue::Ticket> deadline;
};

Service::Service(Options options, std::unique_ptr<Executor> executor,
                 std::unique_ptr<TextHost> text)
    : options_(std::move(options)),
      token_(options_.token_file.empty() ? "" : read_token(options_.token_file)),
      executor_(std::move(executor)),
      text_(std::move(text)),
      repository_(Sources(options_.models), *executor_, *text_) {}

void Service::start() {
  // Connections may have taken every descriptor when the first request with a timeout comes.
  deadlines_.after({}, [] {});
  repository_.start(options_.poll);
  const Versions versions = repository_.all();
  const bool is_fixed = !options_.allow_load && options_.poll.count() == 0;
  if (is_fixed && versions.empty()) {
    fail(Status::not_found, quote(options_.models[0]), " has no model, such as NAME/1/model.onnx");
  }
  if (is_fixed && !options_.logits_processors.empty() &&
      std::ranges::all_of(versions, [](const auto& version) { return !!version->runnable; })) {
    fail(Status::invalid, "--logits-processor needs a decoder with a tokenizer.json");
  }
  ready_ = true;
}

void Service::refuse_all() {
  ready_ = false;
  Calls calls;
  if (const std::lock_guard lock(mutex_); !std::exchange(closed_, true)) {
    for (const auto& [version, queue] : admitted_) {
      for (const auto& [place, call] : queue) calls.push_back(call);
    }
  }
  for (const auto& call : std::exchange(calls, {})) {
    answer(*call, {Failure(Status::unavailable, "the server shut down before the request ended")});
  }
  repository_.refuse_changes();
}

void Service::close() {
  refuse_all();
  deadlines_.finish();
  // A load may be waiting for a worker that has stalled.
  text_->close();
  if (executor_->workers()) executor_->close();
  repository_.close();
  executor_->close();
}

bool Service::is_ready() const try {
  const auto has_one = [](std::optional<WorkerCounts> counts) {
    return !counts || counts->ready > 0;
  };
  bool has_text = false;
  for (const auto& version : repository_.all()) {
    version->check_ready();
    has_text |= version->text != nullptr;
  }
  return ready_ && has_one(executor_->workers()) && (!has_text || has_one(text_->processes()));
} catch (const Failure&) {
  return false;
}

void Service::authorize(std::string_view header) const {
  if (token_.empty() || bears_token(header, token_)) return;
  fail(Status::unauthenticated, "send the server's token as 'Authorization: Bearer TOKEN'");
}

void Service::infer(InferRequest request, const std::stop_token& stop, Done done) {
  const auto call = std::make_shared<Call>();
  call->request = std::move(request);
  call->done = std::move(done);
  try {
    call->version = repository_.find(call->request.model, call->request.version).back();
    const Version& version = *call->version;
    if (!version.runnable) {
      fail(Status::invalid, "model ", quote(version.model),
           " generates text, and serves only the routes under /v1");
    }
    InferRequest& given = call->request;
    const Tensors inputs = version.interface.accept(given);
    call->batch_size = version.interface.batch_size(given);
    given.inputs.clear();
    // Levels are a model's own, so between models each one's default counts the same.
    const int priority =
        given.priority > 0 ? rank_of(version.config.default_priority) - rank_of(given.priority) : 0;
    const auto start = [&](const Runnable::Done& end) {
      return version.runnable->submit(inputs, priority, end);
    };
    run(call, {call->version, priority, given.timeout, bytes_of(inputs) + given.id.size(), start},
        stop);
  } catch (...) {
    answer(*call, {current_failure()});
  }
}

void Service::serve(const Work& work, const std::stop_token& stop, Done done) {
  const auto call = std::make_shared<Call>();
  call->request.model = work.version->model;
  call->done = std::move(done);
  call->version = work.version;
  call->batch_size = 1;
  try {
    run(call, work, stop);
  } catch (...) {
    answer(*call, {current_failure()});
  }
}

void Service::run(const std::shared_ptr<Call>& call, const Work& work,
                  const std::stop_token& stop) {
  call->bytes = work.bytes;
  call->place.rank = std::int64_t{rank_of(work.version->config.default_priority)} - work.priority;
  if (const std::shared_ptr<Call> displaced = admit(call)) {
    answer(*displaced, {Failure(Status::queue_full,
                                "the queue is full, and a request of higher priority has come")});
  }
  const auto ending = [this, weak = std::weak_ptr(call)](Status status, std::string_view message) {
    return [this, weak, status, message] {
      if (const auto alive = weak.lock()) answer(*alive, {Failure(status, message)});
    };
  };
  call->on_stop.emplace(stop, ending(Status::cancelled, "the client cancelled the request"));
  if (stop.stop_requested()) return;

  Runnable::Cancel cancel =
      work.start([this, call](Outcome outcome) { answer(*call, std::move(outcome)); });
  if (const std::lock_guard lock(mutex_); !call->answered) {
    call->cancel = std::move(cancel);
    if (work.timeout == 0) return;
    call->deadline =
        deadlines_.after(std::chrono::microseconds(std::min(work.timeout, kLongestTimeout)),
                         ending(Status::deadline, "the request's timeout expired"));
    return;
  }
  cancel();
}

std::shared_ptr<Service::Call> Service::admit(const std::shared_ptr<Call>& call) {
  const std::lock_guard lock(mutex_);
  if (closed_) fail(Status::unavailable, "the server is shutting down");
  const auto found = admitted_.find(call->version.get());
  const std::shared_ptr<Call> last =
      found == admitted_.end() ? nullptr : found->second.rbegin()->second;
  const bool outranks = last && last->place.rank > call->place.rank;
  const bool lacks_memory =
      call->bytes > kSmallRequest && admitted_bytes_ + call->bytes > options_.request_memory();
  const bool lacks_place = last && std::ssize(found->second) >= options_.queue_limit;
  if (lacks_memory && !(outranks && last->bytes >= call->bytes)) {
    fail(Status::queue_full, "the queue is full: its inputs have ", admitted_bytes_, " bytes");
  }
  if (lacks_place && !outranks) {
    fail(Status::queue_full, "the queue is full: model ", quote(call->version->model), " has ",
         found->second.size(), " requests in flight");
  }
  std::shared_ptr<Call> displaced = lacks_memory || lacks_place ? last : nullptr;
  auto& queue = admitted_[call->version.get()];
  call->place.arrival = ++arrivals_;
  queue.emplace(call->place, call);
  call->admitted = true;
  admitted_bytes_ += call->bytes;
  if (displaced) release(*displaced);
  return displaced;
}

void Service::release(Call& call) {
  if (!std::exchange(call.admitted, false)) return;
  admitted_bytes_ -= call.bytes;
  const auto queue = admitted_.find(call.version.get());
  queue->second.erase(call.place);
  if (queue->second.empty()) admitted_.erase(queue);
}

void Service::answer(Call& call, Outcome outcome) {
  std::unique_lock lock(mutex_);
  if (std::exchange(call.answered, true)) return;
  release(call);
  const Runnable::Cancel cancel = std::exchange(call.cancel, nullptr);
  lock.unlock();
  if (call.deadline) deadlines_.cancel(*call.deadline);
  if (cancel && outcome.failure) cancel();

  const InferRequest& request = call.request;
  InferResponse response{.failure = std::move(outcome.failure),
                         .model = request.model,
                         .id = request.id,
                         .text = std::move(outcome.text)};
  try {
    if (!response.failure) {
      response.outputs = call.version->interface.select(request, outcome.outputs);
      // Encoding them as JSON would take seconds, and several times their memory.
      replies_.check_room(bytes_of(response.outputs));
    }
  } catch (...) {
    response.outputs.clear();
    response.failure = current_failure();
  }
  if (!call.version) {
    count_refusal(*response.failure);
  } else {
    response.version = call.version->number;
    const Status status = response.failure ? response.failure->status() : Status::ok;
    const Clock::duration time = Clock::now() - call.start;
    call.version->statistics->record(status, time, outcome.timing, call.batch_size);
    if (const bool ours = status >= Status::unavailable; ours || options_.log_requests) {
      log(ours ? "error" : "info", "request",
          {{"model", response.model},
           {"version", response.version},
           {"id", response.id},
           {"status", codes_of(status).name},
           {"microseconds", time / std::chrono::microseconds(1)},
           {"error", response.failure ? response.failure->what() : ""}});
    }
  }
  std::exchange(call.done, nullptr)(std::move(response));
}

void Service::check_loading_allowed() const {
  if (options_.allow_load) return;
  fail(Status::forbidden, "loading and unloading are off: start the server with --allow-load");
}

void Service::load(const std::string& model, const std::vector<std::string>& parameters,
                   Repository::Done done) {
  check_loading_allowed();
  if (!parameters.empty()) {
    fail(Status::forbidden, "models load only from the model folder, so the parameter ",
         quote(parameters[0]), " is refused");
  }
  repository_.load(model, std::move(done));
}

void Service::unload(const std::string& model, Repository::Done done) {
  check_loading_allowed();
  repository_.unload(model, std::move(done));
}

void Service::count_refusal(const Failure& failure) {
  ++refusals_[static_cast<std::size_t>(failure.status())];
  if (!options_.log_requests) return;
  log("info", "refused", {{"status", codes_of(failure.status()).name}, {"error", failure.what()}});
}

int Service::in_flight(const Version& version) const {
  const std::lock_guard lock(mutex_);
  const auto queue = admitted_.find(&version);
  return queue == admitted_.end() ? 0 : static_cast<int>(queue->second.size());
}

}  // namespace plait::server
