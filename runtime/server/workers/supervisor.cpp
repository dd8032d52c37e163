#include "runtime/server/workers/supervisor.h"

#include <malloc.h>

#include <algorithm>

#include "runtime/server/log.h"

namespace plait::server {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kPingInterval = 200ms;
/// For a model that a replacement could not load: its memory, or its device, may come back.
constexpr std::chrono::seconds kRetryInterval = 2s;

}  // namespace

Supervisor::Supervisor(Settings settings, std::function<void()> on_change)
    : settings_(std::move(settings)), on_change_(std::move(on_change)), workers_(settings_.count) {}

void Supervisor::start() {
  supervisor_.post([this] {
    for (int number = 0; number < std::ssize(workers_); ++number) launch(number);
    watch();
  });
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return closed_ || replaced_ > 0 || std::ranges::all_of(workers_, &Worker::is_ready);
  });
  if (replaced_ > 0) fail(Status::unavailable, "at start-up, ", last_end_);
}

void Supervisor::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  std::vector<std::shared_ptr<Link>> links;
  for (Worker& worker : workers_) links.push_back(std::exchange(worker, {}).link);
  lock.unlock();
  changed_.notify_all();
  for (const auto& link : links) {
    if (link) link->end();
  }
  supervisor_.finish();
  on_change_();
}

void Supervisor::launch(int number) {
  std::vector<std::string> command = settings_.command;
  command.push_back(std::to_string(number));
  std::unique_lock lock(mutex_);
  if (closed_) return;
  Worker& worker = workers_[number];
  try {
    worker.link =
        std::make_shared<Link>(base::str(settings_.noun, " ", number), command,
                               [this, number](const Link& link, const std::string& cause) {
                                 replace(number, &link, cause);
                               });
  } catch (const std::exception& error) {
    lock.unlock();
    return replace(number, nullptr, error.what());
  }
  const std::shared_ptr<Link> link = worker.link;
  const auto models = models_;
  for (const auto& [model, loaded] : models) worker.models[model] = State::loading;
  worker.owes_ping = true;
  lock.unlock();
  log("info", settings_.role + "_started", {{"worker", number}, {"pid", link->pid()}});
  send_ping(number, link);
  for (const auto& [model, loaded] : models) send_load(number, link, model, loaded.source);
}

void Supervisor::replace(int number, const Link* ended, const std::string& cause) {
  update(number, ended, [&](Worker& worker) {
    log("error", settings_.role + "_ended", {{"worker", number}, {"error", cause}});
    for (const auto& [model, state] : worker.models) {
      if (state == State::loading) models_.at(model).failure.emplace(Status::unavailable, cause);
    }
    last_end_ = cause;
    ++replaced_;
    const int strikes = worker.is_ready ? 0 : worker.strikes + 1;
    // A link cannot wait for its own thread.
    supervisor_.after(0s, [link = std::move(worker.link)] {
      if (link) link->end();
    });
    worker = {.strikes = strikes};
    supervisor_.after(strikes == 0 ? 0ms : 50ms * (1 << std::min(strikes, 8)),
                      [this, number] { launch(number); });
  });
}

void Supervisor::update(int number, const Link* link, const std::function<void(Worker&)>& change) {
  std::unique_lock lock(mutex_);
  Worker& worker = workers_[number];
  if (closed_ || worker.link.get() != link) return;
  change(worker);
  const auto is_loading = [](const auto& model) { return model.second == State::loading; };
  if (worker.has_answered && std::ranges::none_of(worker.models, is_loading)) {
    worker.is_ready = true;
    worker.strikes = 0;
  }
  lock.unlock();
  changed_.notify_all();
  on_change_();
}

void Supervisor::send_load(int number, const std::shared_ptr<Link>& link, std::uint64_t model,
                           const Source& source) {
  const auto done = [this, number, model, asked = link.get()](const Link::Answer& answer) {
    if (answer.lost) return;
    update(number, asked, [&](Worker& worker) {
      // It was unloaded meanwhile, and the worker may have been told that first.
      if (!models_.contains(model))
        return worker.link->tell({.kind = Frame::unload, .model = model});
      Loaded& loaded = models_.at(model);
      const bool is_retry = worker.models[model] == State::retrying;
      worker.models[model] = answer.failure ? State::failed : State::loaded;
      if (!answer.failure) {
        loaded.answer = answer.payload;
        return;
      }
      loaded.failure = answer.failure;
      supervisor_.after(kRetryInterval, [=, this] { send_load_again(number, asked, model); });
      if (is_retry) return;
      log("error", settings_.role + "_load_failed",
          {{"worker", number}, {"error", answer.failure->what()}});
    });
  };
  link->ask({.kind = Frame::load, .id = next_id(), .model = model}, source.spec, done,
            source.snapshot);
}

void Supervisor::send_load_again(int number, const Link* link, std::uint64_t model) {
  std::unique_lock lock(mutex_);
  Worker& worker = workers_[number];
  const auto state = worker.models.find(model);
  if (worker.link.get() != link || state == worker.models.end() || state->second != State::failed)
    return;
  state->second = State::retrying;
  const std::shared_ptr<Link> current = worker.link;
  const Source source = models_.at(model).source;
  lock.unlock();
  send_load(number, current, model, source);
}

void Supervisor::send_ping(int number, const std::shared_ptr<Link>& link) {
  const auto done = [this, number, asked = link.get()](const Link::Answer& answer) {
    if (answer.lost) return;
    update(number, asked, [&](Worker& worker) {
      worker.has_answered = true;
      worker.owes_ping = false;
      worker.report = decode_report(answer.payload);
    });
  };
  link->ask({.kind = Frame::ping, .id = next_id(), .model = memory_limit_}, {}, done);
}

void Supervisor::watch() {
  for (int number = 0; number < std::ssize(workers_); ++number) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Link> link = workers_[number].link;
    if (!link) continue;
    const bool owed_ping = std::exchange(workers_[number].owes_ping, true);
    lock.unlock();
    link->check_progress(kPingInterval, settings_.timeout, settings_.times_requests);
    if (!owed_ping) send_ping(number, link);
  }
  supervisor_.after(kPingInterval, [this] { watch(); });
}

std::string Supervisor::load(std::uint64_t model, const Source& source) {
  std::unique_lock lock(mutex_);
  const Loaded& loaded = models_[model] = {source};
  std::map<int, std::shared_ptr<Link>> links;
  for (int number = 0; number < std::ssize(workers_); ++number) {
    if (!workers_[number].link) continue;
    workers_[number].models[model] = State::loading;
    links[number] = workers_[number].link;
  }
  lock.unlock();
  for (const auto& [number, link] : links) send_load(number, link, model, source);
  const auto is_loading = [&](const Worker& worker) {
    return worker.models.contains(model) && worker.models.at(model) == State::loading;
  };
  lock.lock();
  try {
    changed_.wait(lock, [&] {
      if (loaded.failure) throw Failure(*loaded.failure);
      return choose_locked(model) && std::ranges::none_of(workers_, is_loading);
    });
  } catch (...) {
    lock.unlock();
    unload(model);
    throw;
  }
  return loaded.answer;
}

void Supervisor::unload(std::uint64_t model) {
  const std::lock_guard lock(mutex_);
  // Freeing a large snapshot takes a while, and this may be the thread of all HTTP connections.
  if (const auto loaded = models_.extract(model)) {
    supervisor_.after(0s, [source = std::move(loaded.mapped().source)]() mutable {
      source = {};
#ifdef __GLIBC__
      // The heap of each link's thread would keep the most that it has ever held.
      malloc_trim(0);
#endif
    });
  }
  for (Worker& worker : workers_) {
    if (worker.models.erase(model) > 0) worker.link->tell({.kind = Frame::unload, .model = model});
  }
}

}  // namespace plait::server
