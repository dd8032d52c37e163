#pragma once

#include <cfenv>

namespace plait::base {

/// While it lives, this thread and those that it starts round to nearest, keep subnormal numbers
/// and trap nothing. Afterwards the thread has its own mode back, whatever was set meanwhile.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    fegetmode(&own_);
    fesetmode(FE_DFL_MODE);
  }
  ~DefaultFloatMode() { fesetmode(&own_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  femode_t own_{};
};

}  // namespace plait::base
