#include "runtime/cli/load.h"

#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>

namespace plait::cli {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

class Loop {
 public:
  Loop(const Model& model, const std::vector<Tensors>& requests, const Load& load)
      : model_(model), requests_(requests), load_(load) {}

  LoadResult run() {
    if (load_.in_flight == 1) {
      run_one_by_one();
    } else {
      run_from_callbacks();
    }
    result_.seconds = seconds_since(start_);
    return std::move(result_);
  }

 private:
  /// Null once the load has ended.
  const Tensors* next_request() {
    const bool over = error_ || sent_ >= load_.requests || seconds_since(start_) >= load_.seconds;
    return over && sent_ > 0 ? nullptr : &requests_[sent_++ % requests_.size()];
  }

  void run_one_by_one() {
    while (const Tensors* request = next_request()) {
      const Clock::time_point sent = Clock::now();
      model_.infer(*request);
      result_.latencies.add(seconds_since(sent));
    }
  }

  // This thread sleeps meanwhile, so that the streams have the cores to themselves.
  void run_from_callbacks() {
    chains_ = load_.in_flight;
    for (int i = 0; i < load_.in_flight; ++i) continue_chain();
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return chains_ == 0; });
    if (error_) std::rethrow_exception(error_);
  }

  /// Sends a chain's next request, or ends the chain.
  void continue_chain() {
    std::unique_lock lock(mutex_);
    if (const Tensors* request = next_request()) {
      lock.unlock();
      try {
        model_.submit(*request, {.on_done = [this, sent = Clock::now()](const Pending& pending) {
          record(pending, seconds_since(sent));
          continue_chain();
        }});
        return;
      } catch (...) {
        lock.lock();
        error_ = std::current_exception();
      }
    }
    if (--chains_ == 0) ended_.notify_one();
  }

  void record(const Pending& pending, double seconds) {
    const std::scoped_lock lock(mutex_);
    try {
      pending.get();
      result_.latencies.add(seconds);
    } catch (...) {
      if (!error_) error_ = std::current_exception();
    }
  }

  const Model& model_;
  const std::vector<Tensors>& requests_;
  const Load load_;

  std::mutex mutex_;  ///< Guards all below while callbacks run.
  std::condition_variable ended_;
  LoadResult result_;
  std::int64_t sent_ = 0;
  int chains_ = 0;
  std::exception_ptr error_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace

LoadResult apply_load(const Model& model, const std::vector<Tensors>& requests, const Load& load) {
  return Loop(model, requests, load).run();
}

}  // namespace plait::cli
