#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/execute/variants.h"
#include "runtime/schedule/job.h"
#include "runtime/schedule/thread_pool.h"

namespace plait::core {

inline constexpr std::size_t kLargestGroup = 256;

/// What one group at a time needs to run a model: its runners, and threads to lend them. It has no
/// thread of its own; whoever holds it runs it.
class Stream {
 public:
  /// `number` is its place in each variant's `runners`. The variants must end before it does.
  Stream(Variants& variants, std::size_t device, int number, int threads, bool profile);

  /// Which of the model's devices the variants are for.
  std::size_t device() const { return device_; }
  int number() const { return number_; }
  const Timeline& timeline() const { return timeline_; }

  /// Leaves the outputs or an error in each job's work.
  void run(std::span<const std::shared_ptr<Job>> group) noexcept;

  void forget_threads() { pool_.forget_threads(); }

 private:
  Runner& runner_of(Variant& variant);
  static void fit(const Program& program, Frame& frame);
  void run_to_the_end(Work& work);
  /// Drops its runners, and so their activations, for all but the latest variants.
  void keep_warm(const std::shared_ptr<Variant>& variant);

  Variants& variants_;
  std::size_t device_;
  int number_;
  bool profile_;
  ThreadPool pool_;
  Timeline timeline_;
  std::vector<Member> members_;
  /// The variants past the first that it has runners for, the latest first.
  std::vector<std::weak_ptr<Variant>> warm_;
};

}  // namespace plait::core
