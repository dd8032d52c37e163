#include "runtime/server/workers/link.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace plait::server {
namespace {

/// Compiling may take this many times as long as a request.
constexpr int kLoadFactor = 10;
/// How long a recalled request may take to leave its kernel.
constexpr std::chrono::milliseconds kTimeToStop = std::chrono::seconds(5);

std::string_view task_of(Frame::Kind kind) {
  if (kind == Frame::load) return "load a model";
  return kind == Frame::infer ? "finish a request" : "answer a ping";
}

Failure failure_of(Status status, std::string_view payload) {
  const auto next = [&] {
    const std::string_view field = payload.substr(0, payload.find('\0'));
    payload.remove_prefix(std::min(field.size() + 1, payload.size()));
    return std::string(field);
  };
  return {status, next(), {next(), next()}};
}

}  // namespace

std::string describe_delay(Frame::Kind kind, std::chrono::milliseconds allowed) {
  return base::str("took over ", std::chrono::duration<double>(allowed).count(), " s to ",
                   task_of(kind), " (see --worker-timeout)");
}

Link::Link(std::string name, const std::vector<std::string>& command,
           std::function<void(const Link&, const std::string&)> on_end)
    : name_(std::move(name)),
      on_end_(std::move(on_end)),
      process_(command),
      channel_(process_.socket()),
      reader_([this] { read(); }) {}

void Link::ask(const Frame& frame, const Body& payload, Done done, SharedFile file) {
  std::unique_lock lock(mutex_);
  if (end_) {
    lock.unlock();
    return done({.failure = end_, .lost = true});
  }
  open_calls_.emplace(frame.id, OpenCall{frame, std::move(done)});
  if (frame.kind == Frame::infer) ++open_requests_;
  lock.unlock();
  channel_.send(frame, payload, std::move(file));
}

void Link::count_time(std::chrono::milliseconds passed) {
  const auto advanced = std::exchange(advanced_, {});
  const bool has_answered = std::exchange(has_answered_, false);
  // The others may just be waiting for their turn. Loads go one at a time, whatever their model.
  std::map<std::pair<Frame::Kind, std::uint64_t>, OpenCall*> firsts;
  for (auto& [id, call] : open_calls_) {
    const Frame& frame = call.frame;
    OpenCall*& first = firsts[{frame.kind, frame.kind == Frame::infer ? frame.model : 0}];
    if (first == nullptr || frame.priority > first->frame.priority) first = &call;
    if (frame.kind != Frame::infer) continue;
    // Urgent requests that come and time out must not hide an older one that is stuck.
    call.stuck_for =
        advanced.contains(frame.model) ? std::chrono::milliseconds() : call.stuck_for + passed;
    // A worker that is frozen as a whole says nothing about its requests.
    if (call.recall != Recall::none && has_answered) call.ignored_for += passed;
  }
  for (const auto& [line, first] : firsts) {
    // Until then it may have been waiting for a stream.
    const bool begins = line.first == Frame::infer && advanced.contains(line.second) &&
                        !std::exchange(first->has_begun, true);
    first->first_for = begins ? std::chrono::milliseconds() : first->first_for + passed;
  }
}

void Link::recall(std::uint64_t model, std::chrono::milliseconds limit) {
  // The newest first, so that those which wait do not start when the running ones stop.
  for (auto& [id, call] : std::views::reverse(open_calls_)) {
    const Frame& frame = call.frame;
    if (frame.kind != Frame::infer || frame.model != model || call.recall != Recall::none) continue;
    const bool is_overdue = std::max(call.first_for, call.stuck_for) > limit;
    call.recall = is_overdue ? Recall::overdue : Recall::with_others;
    channel_.send({.kind = Frame::cancel, .id = id});
  }
}

void Link::check_progress(std::chrono::milliseconds passed, std::chrono::milliseconds limit,
                          bool times_requests) {
  const std::lock_guard lock(mutex_);
  if (hang_) return;
  count_time(passed);
  for (const auto& [id, call] : open_calls_) {
    const Frame::Kind kind = call.frame.kind;
    if (kind == Frame::infer && !times_requests) continue;
    const auto allowed = kind == Frame::load ? kLoadFactor * limit : limit;
    const bool is_late = call.recall == Recall::none
                             ? std::max(call.first_for, call.stuck_for) > allowed
                             : call.ignored_for > std::min(limit, kTimeToStop);
    if (!is_late) continue;
    if (kind == Frame::infer && call.recall == Recall::none) {
      recall(call.frame.model, limit);
      continue;
    }
    hang_ = {kind, allowed};
    return channel_.shut_down();
  }
}

void Link::end() {
  channel_.shut_down();
  if (reader_.joinable()) reader_.join();
}

std::optional<std::size_t> Link::open_requests() const {
  const std::lock_guard lock(mutex_);
  return end_ ? std::nullopt : std::optional(open_requests_);
}

void Link::read() {
  while (auto message = channel_.receive()) {
    Answer answer{.frame = message->first, .payload = std::move(message->second)};
    const auto status = static_cast<std::uint32_t>(answer.frame.status);
    if (status >= kStatusCount) break;
    if (status != 0) answer.failure = failure_of(static_cast<Status>(status), answer.payload);
    std::unique_lock lock(mutex_);
    const auto found = open_calls_.find(answer.frame.id);
    if (found == open_calls_.end()) continue;
    if (answer.frame.kind >= Frame::part) {
      // Only this thread removes calls.
      lock.unlock();
      found->second.done(std::move(answer));
      continue;
    }
    const auto call = open_calls_.extract(found);
    has_answered_ = true;
    answer.recall = call.mapped().recall;
    if (const Frame& asked = call.mapped().frame; asked.kind == Frame::infer) {
      --open_requests_;
      if (answer.frame.group_size > 0) advanced_.insert(asked.model);
    }
    lock.unlock();
    call.mapped().done(std::move(answer));
  }
  fail_open_calls();
}

bool Link::is_suspect(const OpenCall& call) const {
  if (call.frame.kind != Frame::infer) return false;
  if (!hang_ || hang_->kind == Frame::ping) return true;
  return hang_->kind == Frame::infer && call.recall != Recall::none;
}

void Link::fail_open_calls() {
  std::string how = process_.end();
  std::unique_lock lock(mutex_);
  if (hang_) how = "hung: it " + describe_delay(hang_->kind, hang_->allowed);
  end_.emplace(Status::unavailable, name_ + " " + how);
  const auto suspects = static_cast<std::size_t>(std::ranges::count_if(
      open_calls_, [this](const auto& entry) { return is_suspect(entry.second); }));
  const bool ignored_recall = hang_ && hang_->kind == Frame::infer;
  std::vector<std::pair<Done, Answer>> answers;
  for (auto& [id, call] : std::exchange(open_calls_, {})) {
    answers.emplace_back(std::move(call.done),
                         Answer{.failure = end_,
                                .lost = true,
                                .suspects = is_suspect(call) ? suspects : 0,
                                .recall = ignored_recall ? call.recall : Recall::none});
  }
  lock.unlock();
  on_end_(*this, end_->what());
  for (auto& [done, answer] : answers) done(std::move(answer));
}

}  // namespace plait::server
