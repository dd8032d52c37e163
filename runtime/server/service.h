#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <string_view>

#include "runtime/server/models/repository.h"
#include "runtime/server/options.h"
#include "runtime/server/reply_budget.h"
#include "runtime/server/timer_queue.h"

namespace plait::server {

/// What the server does, whichever way a call came: it admits requests, sees that each is answered
/// once, and counts them. Any thread may use it.
class Service {
 public:
  using Done = std::function<void(InferResponse)>;

  /// A request that is not one of tensors.
  struct Work {
    std::shared_ptr<const Version> version;
    int priority = 0;           ///< The highest goes first, and 0 is the model's default.
    std::uint64_t timeout = 0;  ///< In microseconds; 0 for none.
    std::size_t bytes = 0;
    /// Called within `serve`, if the request is admitted. Of its outcomes, the first counts.
    std::function<Runnable::Cancel(const Runnable::Done&)> start;
  };

  Service(Options options, std::unique_ptr<Executor> executor,
          std::unique_ptr<TextHost> text = std::make_unique<TextHost>());
  ~Service() { close(); }

  /// Loads the models, or throws.
  void start();
  /// From now on it is not ready, but still serves.
  void begin_drain() { ready_ = false; }
  /// Fails what is in flight and all that follows. It waits for no kernel and no load.
  void refuse_all();
  /// The same, and then waits for those. When it returns, no `Done` is running.
  void close();

  bool is_ready() const;
  /// Throws unless the header `Authorization` will do.
  void authorize(std::string_view header) const;

  /// Never waits. `done` is called exactly once, on any thread, perhaps within this call or within
  /// a request to stop, and must not throw.
  void infer(InferRequest request, const std::stop_token& stop, Done done);
  /// The same, in the same queue.
  void serve(const Work& work, const std::stop_token& stop, Done done);

  /// For clients, who may only do this with `--allow-load`, and can bring nothing of their own.
  void load(const std::string& model, const std::vector<std::string>& parameters,
            Repository::Done done);
  void unload(const std::string& model, Repository::Done done);

  /// Counts a call that failed before it reached a model.
  void count_refusal(const Failure& failure);
  std::int64_t refusals(Status status) const { return refusals_[static_cast<std::size_t>(status)]; }
  int in_flight(const Version& version) const;

  const Options& options() const { return options_; }
  const ReplyBudget& replies() const { return replies_; }
  const Repository& repository() const { return repository_; }
  Executor& executor() const { return *executor_; }
  const TextHost& text() const { return *text_; }

 private:
  struct Call;
  using Calls = std::vector<std::shared_ptr<Call>>;

  /// A version's calls in the order that they run in.
  struct Place {
    std::int64_t rank = 0;  ///< The lowest goes first.
    std::uint64_t arrival = 0;

    auto operator<=>(const Place&) const = default;
  };

  void run(const std::shared_ptr<Call>& call, const Work& work, const std::stop_token& stop);
  /// Returns the call that must give way for it, if any. Throws if there is no room.
  std::shared_ptr<Call> admit(const std::shared_ptr<Call>& call);
  /// Takes the call out of its queue. Hold the lock.
  void release(Call& call);
  /// Does nothing if the call has been answered. Hold no lock.
  void answer(Call& call, Outcome outcome);
  void check_loading_allowed() const;

  const Options options_;
  const std::string token_;
  const ReplyBudget replies_{options_};
  const std::unique_ptr<Executor> executor_;
  const std::unique_ptr<TextHost> text_;
  Repository repository_;
  std::atomic<bool> ready_ = false;
  std::array<std::atomic<std::int64_t>, kStatusCount> refusals_{};

  mutable std::mutex mutex_;
  std::map<const Version*, std::map<Place, std::shared_ptr<Call>>> admitted_;
  std::size_t admitted_bytes_ = 0;
  std::uint64_t arrivals_ = 0;
  bool closed_ = false;

  TimerQueue deadlines_;
};

}  // namespace plait::server
