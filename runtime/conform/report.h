#pragma once

#include <chrono>
#include <fstream>
#include <string>
#include <vector>

#include "runtime/conform/conform.h"
#include "runtime/conform/verdict.h"

namespace plait::conform {

/// Prints each failure at once, and the rest at the end.
class Report {
 public:
  /// Throws if `options.junit` cannot be written.
  Report(const Options& options, std::ostream& out);

  void add(const std::string& name, const Verdict& verdict);
  /// One that belongs to no case.
  void add_device_failure(const std::string& name, const std::string& why);

  Counts finish();

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    std::string name;
    Verdict verdict;
    /// The command, for a failure.
    std::string rerun;
    double seconds = 0;
  };

  void record(Entry entry);
  void print_declined() const;
  void write_junit(const Counts& counts);
  void check_junit() const;

  const Options& options_;
  std::ostream& out_;
  std::ofstream junit_;
  std::vector<Entry> entries_;
  Clock::time_point last_ = Clock::now();
};

}  // namespace plait::conform
