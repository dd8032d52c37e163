#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "runtime/execute/variants.h"
#include "runtime/schedule/job.h"
#include "runtime/schedule/stream_threads.h"

namespace plait::core {

/// What one group at a time needs to run a model: its runners, and threads to lend them. It has no
/// thread of its own; whoever holds it runs it.
class Stream {
 public:
  /// `number` is its place in each variant's `runners`. The variants must end before it does.
  Stream(Variants& variants, std::size_t device, int number, int threads, bool profile);

  /// Which of the model's devices the variants are for.
  std::size_t device() const { return device_; }
  const Timeline& timeline() const { return timeline_; }

  StreamThreads& threads() { return threads_; }

  /// Its first group would do this.
  void make_runner() { runner_of(variants_.first()); }

  /// Leaves the outputs or an error in each job's work. A batch stays half done if it finds
  /// `gives_way` set between its slices.
  void run(Jobs group, const std::atomic<bool>& gives_way) noexcept;

  /// Whether it has run since its arenas were last freed, and what they hold at least.
  bool holds_memory() const { return holds_memory_; }
  const Need& kept() const { return kept_; }
  void release_memory(bool host_only = false) noexcept;

  void resume_in_child(bool on_host);

  std::chrono::steady_clock::time_point idle_since;

 private:
  Runner& runner_of(Variant& variant);
  void run_declared(Jobs group, const std::atomic<bool>& gives_way);
  void run_departing(Work& work);
  void run_whole(Jobs group, Runner& runner);
  static void fit(const Program& program, Frame& frame);
  void run_to_the_end(const Variant& start, Work& work);
  /// Drops its runners, and so their activations, for all but the latest variants.
  void keep_warm(const std::shared_ptr<Variant>& variant);

  Variants& variants_;
  std::size_t device_;
  int number_;
  bool profile_;
  bool has_run_ = false;
  bool holds_memory_ = false;
  Need kept_;
  StreamThreads threads_;
  Timeline timeline_;
  std::vector<Member> members_;
  /// The variants past the first that it has runners for, the latest first.
  std::vector<std::weak_ptr<Variant>> warm_;
};

}  // namespace plait::core
