#pragma once

#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

namespace plait::core {

class Scheduler;

/// While it lives, a fork pauses the scheduler and repairs it in the child.
class ForkWatch {
 public:
  explicit ForkWatch(Scheduler& scheduler);
  ~ForkWatch();
  ForkWatch(const ForkWatch&) = delete;
  ForkWatch& operator=(const ForkWatch&) = delete;

 private:
  Scheduler& scheduler_;
};

/// How many forks lie between this process and the one that loaded Plait.
std::uint32_t fork_depth();

/// Empties a list of threads that a fork left behind, which can be neither joined nor destroyed.
inline void forget_in_child(std::vector<std::thread>& threads) {
  for (std::thread& thread : threads) std::construct_at(&thread);
  threads.clear();
}

/// Keeps the process from finishing its exit while it lives. Threads that nobody will join hold
/// one, so that they do not run on while the plugins' libraries are torn down.
class ExitDelay {
 public:
  ExitDelay();
  ~ExitDelay();
  ExitDelay(const ExitDelay&) = delete;
  ExitDelay& operator=(const ExitDelay&) = delete;

 private:
  std::uint32_t fork_depth_;
};

}  // namespace plait::core
