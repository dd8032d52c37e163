#include "runtime/server/text/routes.h"

#include <algorithm>
#include <functional>
#include <future>
#include <map>
#include <optional>
#include <thread>
#include <utility>

#include "plait/error.h"
#include "runtime/server/log.h"
#include "runtime/server/protocol/json_writer.h"
#include "runtime/server/workers/channel.h"
#include "runtime/server/workers/subprocess.h"

namespace plait::server {
namespace {

/// Python parses a body while all streams wait.
constexpr std::size_t kLargestBody = 16 << 20;

std::string settings_of(const Service& service) {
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
                      {"kv_cache_bytes", options.kv_cache_bytes}};
  return settings.text();
}

Failure failure_of(const Frame& answer, const std::string& message) try {
  throw Error(static_cast<ErrorCode>(answer.status), message);
} catch (const Error&) {
  return current_failure();
}

}  // namespace

/// It answers `load`, and then each `infer` once, cancelled or not, perhaps after some `part`s. The
/// status of an answer is 0 or an `ErrorCode`.
class TextRoutes::Process {
 public:
  Process(Service& service, const std::vector<std::string>& command)
      : service_(service), process_(command), channel_(process_.socket()) {
    log("info", "text_started", {{"pid", process_.pid()}});
    channel_.send({.kind = Frame::load}, Body(settings_of(service)));
    reader_ = std::thread([this] { read(); });
  }
  ~Process() { end(); }

  void wait_until_loaded() {
    if (const std::optional<Failure> failure = loaded_.get_future().get()) throw Failure(*failure);
  }

  bool has_ended() {
    const std::lock_guard lock(mutex_);
    return end_.has_value();
  }

  void end() {
    if (const std::lock_guard lock(mutex_); !end_) {
      end_.emplace(Status::unavailable, "the server shut down before the request ended");
    }
    channel_.shut_down();
    if (reader_.joinable()) reader_.join();
  }

  void ask(std::string_view route, std::string body, const std::stop_token& stop,
           const HttpRoutes::Reply& reply) {
    const auto call = std::make_shared<Call>(reply, body.size());
    const Frame frame{.kind = Frame::infer, .id = admit(call)};
    Body payload(std::string(route) + '\0');
    payload.add(Body(std::move(body)));
    channel_.send(frame, payload);
    call->on_stop.emplace(
        stop, [this, id = frame.id] { channel_.send({.kind = Frame::cancel, .id = id}); });
  }

 private:
  struct Call {
    HttpRoutes::Reply reply;
    std::size_t bytes = 0;
    bool streams = false;
    Clock::time_point start = Clock::now();
    std::optional<std::stop_callback<std::function<void()>>> on_stop{};
  };

  std::uint64_t admit(const std::shared_ptr<Call>& call) {
    const Options& options = service_.options();
    const std::lock_guard lock(mutex_);
    if (end_) throw Failure(*end_);
    if (std::ssize(calls_) >= options.queue_limit ||
        bytes_ + call->bytes > options.request_memory()) {
      fail(Status::queue_full, "the queue is full: ", calls_.size(), " requests of ", bytes_,
           " bytes are in flight");
    }
    bytes_ += call->bytes;
    calls_[++last_id_] = call;
    return last_id_;
  }

  std::shared_ptr<Call> call_of(const Frame& answer) {
    const std::lock_guard lock(mutex_);
    const auto found = calls_.find(answer.id);
    if (found == calls_.end()) return nullptr;
    if (answer.kind == Frame::part) return found->second;
    bytes_ -= found->second->bytes;
    return calls_.extract(found).mapped();
  }

  static void pass_on(Call& call, Body body, bool more) {
    HttpResponse response{.body = std::move(body), .more = more};
    if (more && !std::exchange(call.streams, true)) {
      response.content_type = "text/event-stream";
      response.headers = "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n";
    }
    call.reply(std::move(response));
  }

  void finish(Call& call, std::string body, const std::optional<Failure>& failure) const {
    const Status status = failure ? failure->status() : Status::ok;
    if (const bool ours = status >= Status::unavailable; ours || service_.options().log_requests) {
      log(ours ? "error" : "info", "text_request",
          {{"status", codes_of(status).name},
           {"microseconds", (Clock::now() - call.start) / std::chrono::microseconds(1)},
           {"error", failure ? failure->what() : ""}});
    }
    if (!failure) return pass_on(call, Body(std::move(body)), false);
    HttpResponse response = openai_error(*failure);
    if (!call.streams) return call.reply(std::move(response));
    Body event("data: ");
    event.add(response.body);
    event.add(Body("\n\n"));
    pass_on(call, std::move(event), false);
  }

  void read() {
    bool is_loaded = false;
    std::optional<Failure> cause;
    while (auto message = channel_.receive()) {
      auto& [frame, payload] = *message;
      std::optional<Failure> failure;
      if (frame.status != 0) failure = failure_of(frame, payload);
      if (frame.kind == Frame::load) {
        cause = failure;
        if (cause) break;
        if (!std::exchange(is_loaded, true)) loaded_.set_value({});
      } else if (const std::shared_ptr<Call> call = call_of(frame)) {
        frame.kind == Frame::part ? pass_on(*call, Body(std::move(payload)), true)
                                  : finish(*call, std::move(payload), failure);
      }
    }
    const std::string how = process_.end();
    std::unique_lock lock(mutex_);
    if (!end_) {
      end_.emplace(Status::unavailable, cause ? cause->what() : "the process for text " + how);
    }
    const Failure last = *end_;
    const auto open = std::exchange(calls_, {});
    lock.unlock();
    if (!is_loaded) loaded_.set_value(cause.value_or(last));
    for (const auto& [id, call] : open) finish(*call, {}, last);
  }

  Service& service_;
  Subprocess process_;
  Channel channel_;
  std::promise<std::optional<Failure>> loaded_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::shared_ptr<Call>> calls_;
  std::size_t bytes_ = 0;
  std::uint64_t last_id_ = 0;
  std::optional<Failure> end_;
  std::thread reader_;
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
