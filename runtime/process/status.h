#pragma once

#include <cstdint>
#include <string>

#include "base/fault.h"
#include "plait/error.h"
#include "plait/plugin.h"

/// What a plugin reports through `PlaitHost::set_status`.
struct PlaitStatus {
  std::int32_t code = PLAIT_OK;
  std::string message;
};

namespace plait::core {

const PlaitHost& host();

/// Throws the status as an `base::Fault`, unless it is PLAIT_OK.
void check(const PlaitStatus& status);

/// Runs a call into a plugin. If that throws, which it must not, the result is an `base::Fault`.
template <class Call>
auto guarded(const Call& call) {
  try {
    return call();
  } catch (...) {
    throw base::current_fault();
  }
}

/// Calls a plugin's function with `args`, whose size and status it fills in. Returns `args` with
/// their results, or throws the plugin's failure.
template <class Args>
Args call(void (*function)(Args*), Args args) {
  PlaitStatus status;
  args.size = sizeof(Args);
  args.status = &status;
  guarded([&] { function(&args); });
  args.status = nullptr;
  check(status);
  return args;
}

/// The exception being handled, as the public API's error. Call it only inside a `catch`.
Error current_error() noexcept;

/// Runs `body`, so that whatever it throws is an `Error`.
template <class Body>
auto translating(const Body& body) {
  try {
    return body();
  } catch (...) {
    throw current_error();
  }
}

}  // namespace plait::core
