#pragma once

#include <ctime>

namespace plait::conform {

/// While it lives, a signal makes its thread pause every fraction of a millisecond, wherever it is.
/// So other threads get to run in the middle of its kernels, even on one busy core.
class Jitter {
 public:
  Jitter();
  ~Jitter();
  Jitter(const Jitter&) = delete;
  Jitter& operator=(const Jitter&) = delete;

 private:
  static void pause(int signal);
  void wind();

  timer_t timer_{};
  int pauses_ = 0;
};

}  // namespace plait::conform
