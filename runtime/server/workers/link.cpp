#include "runtime/server/workers/link.h"

#include <algorithm>
#include <utility>

namespace plait::server {
namespace {

/// Compiling may take this many times as long as a request.
constexpr int kLoadFactor = 10;

std::string_view task_of(Frame::Kind kind) {
  if (kind == Frame::load) return "load a model";
  return kind == Frame::infer ? "finish a request" : "answer a ping";
}

}  // namespace

Link::Link(int number, const std::vector<std::string>& command,
           std::function<void(const Link&, const std::string&)> on_end)
    : number_(number),
      on_end_(std::move(on_end)),
      process_(command),
      channel_(process_.socket()),
      reader_([this] { read(); }) {}

void Link::ask(const Frame& frame, const Body& payload, Done done) {
  std::unique_lock lock(mutex_);
  if (end_) {
    lock.unlock();
    return done({.failure = end_, .lost = true});
  }
  questions_.emplace(frame.id, Question{frame, std::move(done)});
  lock.unlock();
  channel_.send(frame, payload);
}

void Link::check_progress(std::chrono::milliseconds passed, std::chrono::milliseconds limit) {
  const std::lock_guard lock(mutex_);
  const auto advanced = std::exchange(advanced_, {});
  // The others may just be waiting for their turn. Loads go one at a time, whatever their model.
  std::map<std::pair<Frame::Kind, std::uint64_t>, Question*> firsts;
  for (auto& [id, question] : questions_) {
    const Frame& frame = question.frame;
    Question*& first = firsts[{frame.kind, frame.kind == Frame::infer ? frame.model : 0}];
    if (first == nullptr || frame.priority > first->frame.priority) first = &question;
    if (frame.kind != Frame::infer) continue;
    // Urgent requests that come and time out must not hide an older one that is stuck.
    question.stuck_for =
        advanced.contains(frame.model) ? std::chrono::milliseconds() : question.stuck_for + passed;
  }
  for (const auto& [line, first] : firsts) first->first_for += passed;

  for (const auto& [id, question] : questions_) {
    const Frame::Kind kind = question.frame.kind;
    const auto allowed = kind == Frame::load ? kLoadFactor * limit : limit;
    if (std::max(question.first_for, question.stuck_for) <= allowed || !hang_.empty()) continue;
    hang_ = ir::str("hung: it took over ", std::chrono::duration<double>(allowed).count(), " s to ",
                    task_of(kind), " (see --worker-timeout)");
    channel_.shut_down();
  }
}

void Link::end() {
  channel_.shut_down();
  if (reader_.joinable()) reader_.join();
}

std::optional<std::size_t> Link::open_questions() const {
  const std::lock_guard lock(mutex_);
  return end_ ? std::nullopt : std::optional(questions_.size());
}

void Link::read() {
  while (auto message = channel_.receive()) {
    Answer answer{.frame = message->first, .payload = std::move(message->second)};
    const auto status = static_cast<std::uint32_t>(answer.frame.status);
    if (status >= kStatusCount) break;
    if (status != 0) answer.failure.emplace(static_cast<Status>(status), answer.payload);
    std::unique_lock lock(mutex_);
    const auto question = questions_.extract(answer.frame.id);
    if (question && status == 0 && question.mapped().frame.kind == Frame::infer)
      advanced_.insert(question.mapped().frame.model);
    lock.unlock();
    if (question) question.mapped().done(std::move(answer));
  }
  const std::string how = process_.end();
  std::unique_lock lock(mutex_);
  end_.emplace(Status::unavailable, ir::str("worker ", number_, " ", hang_.empty() ? how : hang_));
  const auto open = std::exchange(questions_, {});
  lock.unlock();
  on_end_(*this, end_->what());
  for (const auto& [id, question] : open) question.done({.failure = end_, .lost = true});
}

}  // namespace plait::server
