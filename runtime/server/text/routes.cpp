#include "runtime/server/text/routes.h"

#include <algorithm>
#include <functional>
#include <future>
#include <optional>
#include <utility>

#include "plait/error.h"
#include "runtime/server/log.h"
#include "runtime/server/protocol/json_value.h"
#include "runtime/server/workers/link.h"

namespace plait::server {
namespace {

/// Python parses a body while all streams wait.
constexpr std::size_t kLargestBody = 16 << 20;

/// Takes the process's part of a limit that the user has set from the other models. 0: the default.
std::size_t divide_memory(const Service& service) {
  const Options& options = service.options();
  const auto decoders =
      std::ranges::count_if(service.repository().text_models(), &TextModel::is_decoder);
  if (options.memory_limit == 0 || decoders == std::ssize(options.models))
    return options.memory_limit;
  service.executor().limit_memory(options.memory_limit / 2);
  return options.memory_limit / 2;
}

std::string settings_of(const Service& service, std::size_t memory_limit) {
  const Options& options = service.options();
  std::vector<Json> models;
  const bool follows_files = options.allow_load || options.poll.count() > 0;
  for (const auto& [name, source, is_decoder, checksum] : service.repository().text_models()) {
    models.push_back({{"name", name},
                      {"source", source},
                      {"decoder", is_decoder},
                      {"checksum", follows_files ? "" : checksum}});
  }
  const Json settings{{"models", models},
                      {"logits_processors", options.logits_processors},
                      {"devices", options.devices},
                      {"precision", static_cast<int>(options.compile.precision)},
                      {"threads", options.compile.threads},
                      {"cache_dir", options.compile.cache_dir},
                      {"cache_dir_bytes", options.compile.cache_dir_bytes},
                      {"queue_limit", options.queue_limit},
                      {"kv_cache_bytes", options.kv_cache_bytes},
                      {"memory_limit", memory_limit}};
  return json_text(settings);
}

std::optional<Failure> failure_of(const Link::Answer& answer) try {
  if (answer.lost || !answer.failure) return answer.failure;
  throw Error(static_cast<ErrorCode>(answer.frame.status), answer.payload);
} catch (const Error&) {
  return current_failure();
}

}  // namespace

/// It answers `load`, and then each `infer` once, cancelled or not, perhaps after some `part`s. The
/// status of an answer is 0 or an `ErrorCode`.
class TextRoutes::Process {
 public:
  Process(Service& service, const std::vector<std::string>& command)
      : service_(service), link_("the process for text", command, [](auto&, auto&) {}) {
    log("info", "text_started", {{"pid", link_.pid()}});
    link_.ask({.kind = Frame::load}, Body(settings_of(service, divide_memory(service))),
              [this](const Link::Answer& answer) {
                const std::optional<Failure> failure = failure_of(answer);
                if (failure) give_up(failure->what());
                loaded_.set_value(failure);
              });
  }

  void wait_until_loaded() {
    if (const std::optional<Failure> failure = loaded_.get_future().get()) throw Failure(*failure);
  }

  bool has_ended() const { return !link_.open_requests(); }

  void end() {
    give_up("the server shut down before the request ended");
    link_.end();
  }

  void ask(std::string_view route, std::string body, const std::stop_token& stop,
           const HttpRoutes::Reply& reply) {
    const auto call = std::make_shared<Call>(reply, body.size());
    const Frame frame{.kind = Frame::infer, .id = admit(*call)};
    Body payload(std::string(route) + '\0');
    payload.add(Body(std::move(body)));
    link_.ask(frame, payload, [this, call](Link::Answer answer) {
      if (answer.frame.kind != Frame::part) return finish(*call, std::move(answer));
      pass_on(*call, Body(std::move(answer.payload)), true);
    });
    call->on_stop.emplace(stop,
                          [this, id = frame.id] { link_.tell({.kind = Frame::cancel, .id = id}); });
  }

 private:
  struct Call {
    HttpRoutes::Reply reply;
    std::size_t bytes = 0;
    bool streams = false;
    Clock::time_point start = Clock::now();
    std::optional<std::stop_callback<std::function<void()>>> on_stop{};
  };

  /// The calls that the process leaves open fail with the first cause given.
  void give_up(std::string_view cause) {
    if (const std::lock_guard lock(mutex_); !end_) end_.emplace(Status::unavailable, cause);
    link_.hang_up();
  }

  std::uint64_t admit(const Call& call) {
    const Options& options = service_.options();
    const std::lock_guard lock(mutex_);
    if (calls_ >= options.queue_limit || bytes_ + call.bytes > options.request_memory()) {
      fail(Status::queue_full, "the queue is full: ", calls_, " requests of ", bytes_,
           " bytes are in flight");
    }
    ++calls_;
    bytes_ += call.bytes;
    return ++last_id_;
  }

  static void pass_on(Call& call, Body body, bool more) {
    HttpResponse response{.body = std::move(body), .more = more};
    if (more && !std::exchange(call.streams, true)) {
      response.content_type = "text/event-stream";
      response.headers = "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n";
    }
    call.reply(std::move(response));
  }

  void finish(Call& call, Link::Answer answer) {
    std::unique_lock lock(mutex_);
    --calls_;
    bytes_ -= call.bytes;
    const std::optional<Failure> failure = answer.lost && end_ ? end_ : failure_of(answer);
    lock.unlock();
    const Status status = failure ? failure->status() : Status::ok;
    if (const bool ours = status >= Status::unavailable; ours || service_.options().log_requests) {
      log(ours ? "error" : "info", "text_request",
          {{"status", codes_of(status).name},
           {"microseconds", (Clock::now() - call.start) / std::chrono::microseconds(1)},
           {"error", failure ? failure->what() : ""}});
    }
    if (!failure) return pass_on(call, Body(std::move(answer.payload)), false);
    HttpResponse response = openai_error(*failure);
    if (!call.streams) return call.reply(std::move(response));
    Body event("data: ");
    event.add(response.body);
    event.add(Body("\n\n"));
    pass_on(call, std::move(event), false);
  }

  Service& service_;
  std::promise<std::optional<Failure>> loaded_;
  std::mutex mutex_;
  int calls_ = 0;
  std::size_t bytes_ = 0;
  std::uint64_t last_id_ = 0;
  std::optional<Failure> end_;
  // Last, since its thread uses the rest.
  Link link_;
};

TextRoutes::TextRoutes(Service& service, std::vector<std::string> launcher)
    : service_(service), command_(std::move(launcher)) {
  command_.emplace_back("--for-text");
}

void TextRoutes::start() {
  const Options& options = service_.options();
  if (std::ranges::none_of(service_.repository().text_models(), &TextModel::is_decoder)) {
    if (options.logits_processors.empty()) return;
    fail(Status::invalid, "--logits-processor needs a decoder with a tokenizer.json");
  }
  if (options.workers > 0) {
    log("warning", "text_in_one_process",
        {{"advice", "--workers does not apply to generation, which has one process"}});
  }
  running()->wait_until_loaded();
}

void TextRoutes::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const std::shared_ptr<Process> last = std::exchange(process_, nullptr);
  lock.unlock();
  if (last) last->end();
}

std::shared_ptr<TextRoutes::Process> TextRoutes::running() {
  const std::lock_guard lock(mutex_);
  if (closed_) fail(Status::unavailable, "the server is shutting down");
  if (!process_ || process_->has_ended()) process_ = std::make_shared<Process>(service_, command_);
  return process_;
}

void TextRoutes::handle(std::string_view route, std::string body, const std::stop_token& stop,
                        const HttpRoutes::Reply& reply) {
  if (service_.repository().text_models().empty()) {
    fail(Status::not_found, "no model of this server has a tokenizer.json");
  }
  if (body.size() > kLargestBody) {
    fail(Status::too_large, "the body has over ", kLargestBody, " bytes");
  }
  running()->ask(route, std::move(body), stop, reply);
}

}  // namespace plait::server
