#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <array>
#include <cstdlib>
#include <functional>
#include <utility>

#include "tests/plugins/drivers/mocks/control.h"

namespace plait::mock::cuda {

struct Command {
  std::function<void()> run;
  /// The memory that it touches: addresses and sizes.
  std::vector<std::pair<std::uintptr_t, std::size_t>> touches;
  /// Or null.
  const void* module = nullptr;
  /// 0 for a kernel or a routine.
  std::size_t copied = 0;
};

struct Context : Object {
  explicit Context(int number) : Object("a context"), device(number) {}
  int device;
  int holds = 0;
};

/// Of the devices: 90, or what MOCK_CAPABILITY says.
inline int capability() {
  const char* given = std::getenv("MOCK_CAPABILITY");
  return given != nullptr ? std::stoi(given) : 90;
}

void require_init();
bool& thread_is_capturing();
Context& current_context();
/// The device whose context is current, or -1.
int current_device();
int require_context();
void enqueue(CUstream stream, Command command);

/// The body of a function. `errors` are its library's, in the order of `Fault`. With `always`, the
/// work is done even if the call fails, as when something is released.
template <class Status, class Body>
Status guard(const std::array<Status, 4>& errors, const char* name, bool always, const Body& body) {
  const std::lock_guard lock(control().mutex);
  const Fault fault = fault_of(name, current_device());
  Status status = errors[0];
  if (fault == Fault::none || always) {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else {
      status = static_cast<Status>(body());
    }
  }
  return fault == Fault::none ? status : errors[static_cast<int>(fault)];
}

inline constexpr std::array kErrors{CUDA_SUCCESS, CUDA_ERROR_OUT_OF_MEMORY,
                                    CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_LAUNCH_FAILED};

template <class Body>
CUresult call(const char* name, const Body& body, bool always = false) {
  require_init();
  return guard(kErrors, name, always, body);
}

/// A module's `<entry>_launcher`. See cuda_prelude.h.
struct Launcher {
  std::size_t parameter_bytes;
  unsigned most_threads;
  void (*run)(const void* parameter);
  /// Of blockIdx.x and threadIdx.x.
  unsigned* indices;
  void (**barrier)(bool of_warp);
};

/// Runs each block's threads as fibers, a warp at a time from barrier to barrier.
void run_grid(const Launcher& launcher, const void* parameter, unsigned blocks, unsigned threads);

/// Elements of `kF32` or `kF16`, as vendors' routines read and write them.
std::vector<float> load(int type, const void* address, std::size_t count, bool as_tf32 = false);
void store(int type, const void* address, const std::vector<float>& values);

}  // namespace plait::mock::cuda
