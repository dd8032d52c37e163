#pragma once

#include <cstdint>
#include <string>

namespace plait::conform {

struct Verdict {
  enum Kind : std::uint8_t { passed, declined, wrong, not_run };

  Kind kind = passed;
  /// Whether the device took any part of the case.
  bool taken = false;
  /// The cause, unless it passed.
  std::string why;
};

}  // namespace plait::conform
