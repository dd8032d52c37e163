#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "runtime/server/protocol/failure.h"

namespace plait::server {

/// "status: message", or "ok".
inline std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Failure& failure) {
    return base::str(codes_of(failure.status()).name, ": ", failure.what());
  }
  return "ok";
}

}  // namespace plait::server
