#include "runtime/server/text/call.h"

#include <limits>
#include <map>
#include <mutex>

namespace plait::server {
namespace {

class TextCall : public std::enable_shared_from_this<TextCall> {
 public:
  TextCall(std::shared_ptr<const Version> version, int priority, HttpReply reply, ErrorForm form)
      : version_(std::move(version)), priority_(priority), form_(form), reply_(std::move(reply)) {}

  Runnable::Cancel start(const Body& payload, std::optional<std::size_t> affinity,
                         const Runnable::Done& done) {
    const auto self = shared_from_this();
    const auto emit = [self](std::string event) { self->emit(std::move(event)); };
    const auto run = [self, done](std::string_view inputs,
                                  std::function<void(const Body&)> answer) {
      try {
        self->run(inputs, std::move(answer), done);
      } catch (...) {
        done({current_failure()});
      }
    };
    return version_->text->submit({payload, priority_, emit, run, affinity},
                                  [self, done](Outcome outcome) {
                                    outcome.timing = self->timing();
                                    done(std::move(outcome));
                                  });
  }

  void finish(InferResponse result) {
    HttpResponse response{.body = Body(std::move(result.text))};
    if (result.failure) response = form_(*result.failure);
    std::unique_lock lock(mutex_);
    if (result.failure && streams_) {
      Body event("data: ");
      event.add(response.body);
      event.add(Body("\n\n"));
      response = {.body = std::move(event)};
    }
    const HttpReply reply = std::exchange(reply_, nullptr);
    const auto runs = std::exchange(runs_, {});
    lock.unlock();
    // The newest first, so that those which wait do not start when the running ones stop.
    for (auto run = runs.rbegin(); run != runs.rend(); ++run) {
      if (run->second) run->second();
    }
    reply(std::move(response));
  }

 private:
  void emit(std::string event) {
    HttpResponse response{.body = Body(std::move(event)), .more = true};
    // Held throughout, so that no part follows the end.
    const std::lock_guard lock(mutex_);
    if (!reply_) return;
    if (!std::exchange(streams_, true)) {
      response.content_type = "text/event-stream";
      response.headers = "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n";
    }
    reply_(std::move(response));
  }

  /// A failure ends the whole call.
  void run(std::string_view payload, std::function<void(const Body&)> answer,
           const Runnable::Done& end) {
    const std::size_t json_size = payload.find('\0');
    InferRequest request =
        decode_json_request(payload.substr(0, json_size), payload.substr(json_size + 1),
                            std::numeric_limits<std::size_t>::max());
    const Tensors inputs = version_->interface.accept(request);
    request.inputs.clear();
    std::unique_lock lock(mutex_);
    if (!reply_) return;
    const std::uint64_t number = ++last_run_;
    runs_[number];
    lock.unlock();
    const auto done = [self = shared_from_this(), number, request = std::move(request),
                       answer = std::move(answer), end](const Outcome& outcome) {
      self->note_end(number, outcome.timing);
      if (outcome.failure) return end({outcome.failure});
      try {
        answer(self->encode(request, outcome.outputs));
      } catch (...) {
        end({current_failure()});
      }
    };
    Runnable::Cancel cancel = version_->runnable->submit(inputs, priority_, done);
    lock.lock();
    if (runs_.contains(number))
      runs_[number] = std::move(cancel);
    else if (!reply_) {
      lock.unlock();
      cancel();
    }
  }

  Body encode(const InferRequest& request, const Tensors& outputs) const {
    const Body whole =
        encode_json_response({.outputs = version_->interface.select(request, outputs)}).body;
    Body payload;
    for (const Body::Piece& piece : whole.pieces()) {
      payload.add(piece);
      if (&piece == whole.pieces().data()) payload.add(Body(std::string(1, '\0')));
    }
    return payload;
  }

  void note_end(std::uint64_t number, const Timing& timing) {
    const std::lock_guard lock(mutex_);
    runs_.erase(number);
    if (!first_run_) first_run_ = timing;
  }

  /// The wait and the group are those of its first text.
  Timing timing() {
    const std::lock_guard lock(mutex_);
    Timing timing = first_run_.value_or(Timing{.group_size = 1});
    timing.running = Clock::now() - start_ - timing.queued;
    return timing;
  }

  const std::shared_ptr<const Version> version_;
  const int priority_;
  const ErrorForm form_;
  const Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  /// Null once the call has ended.
  HttpReply reply_;
  bool streams_ = false;
  std::map<std::uint64_t, Runnable::Cancel> runs_;
  std::uint64_t last_run_ = 0;
  std::optional<Timing> first_run_;
};

}  // namespace

void call_text_model(Service& service, const std::shared_ptr<const Version>& version,
                     const TextRequestHead& head, const Body& payload, const std::stop_token& stop,
                     HttpReply reply, ErrorForm form) {
  const auto call = std::make_shared<TextCall>(version, head.priority, std::move(reply), form);
  service.serve(
      {version, head.priority, head.timeout, payload.size(),
       [&](const Runnable::Done& done) { return call->start(payload, head.affinity, done); }},
      stop, [call](InferResponse result) { call->finish(std::move(result)); });
}

}  // namespace plait::server
