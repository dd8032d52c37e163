#pragma once

#include <cstdint>
#include <string>

#include "runtime/conform/case.h"
#include "runtime/conform/trial.h"
#include "runtime/conform/verdict.h"
#include "runtime/conform/watch.h"
#include "runtime/loader/plugins.h"

namespace plait::conform {

/// Runs cases on one device, in this process.
class Judge {
 public:
  /// Throws `Error` if the device or `reference` cannot be used.
  Judge(const std::string& device, Announce announce);

  /// Only a `thorough` run has the checks with several streams, cancellation and teardown.
  Verdict judge(const Case& c, std::uint64_t seed, bool thorough);

 private:
  Model compile(const Case& c) const;

  Announce announce_;
  core::Plugins plugins_;
  Watch watch_;
};

}  // namespace plait::conform
