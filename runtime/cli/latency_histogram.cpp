#include "runtime/cli/latency_histogram.h"

#include <algorithm>
#include <cmath>

namespace plait::cli {
namespace {

// Each bucket is 0.2% wider than the one before, from a nanosecond to some hours.
constexpr double kShortest = 1e-9;
constexpr double kLogGrowth = 0.002;
constexpr int kBuckets = 15'000;

}  // namespace

LatencyHistogram::LatencyHistogram() : buckets_(kBuckets) {}

void LatencyHistogram::add(double seconds) {
  const double bucket = std::log(std::max(seconds / kShortest, 1.0)) / kLogGrowth;
  ++buckets_[std::min(std::lround(bucket), kBuckets - 1L)];
  ++count_;
}

double LatencyHistogram::percentile(double percent) const {
  const double wanted = std::max(1.0, static_cast<double>(count_) * percent / 100);
  std::int64_t seen = 0;
  for (int bucket = 0; bucket < kBuckets; ++bucket) {
    seen += buckets_[bucket];
    if (static_cast<double>(seen) >= wanted) return kShortest * std::exp(bucket * kLogGrowth);
  }
  return 0;
}

}  // namespace plait::cli
