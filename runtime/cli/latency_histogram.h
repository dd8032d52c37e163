#pragma once

#include <cstdint>
#include <vector>

namespace plait::cli {

/// Percentiles of any number of durations, within 0.1%, in constant memory.
class LatencyHistogram {
 public:
  LatencyHistogram();

  void add(double seconds);

  std::int64_t count() const { return count_; }

  /// The least duration that `percent` of them do not exceed; 0 if there are none.
  double percentile(double percent) const;

 private:
  std::vector<std::int64_t> buckets_;
  std::int64_t count_ = 0;
};

}  // namespace plait::cli
