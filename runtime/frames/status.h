#pragma once

#include <cstddef>
#include <cstdint>

#include "plait/error.h"

namespace plait::server {

/// How a call ended, whatever carried it.
enum class Status : std::uint8_t {
  ok,
  invalid,
  unsupported,
  unauthenticated,
  forbidden,
  not_found,
  wrong_method,
  too_slow,
  too_large,
  queue_full,
  cancelled,
  deadline,
  unavailable,
  internal,
};
inline constexpr std::size_t kStatusCount = static_cast<std::size_t>(Status::internal) + 1;

constexpr Status status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_argument:
    case ErrorCode::invalid_model: return Status::invalid;
    case ErrorCode::not_found: return Status::not_found;
    case ErrorCode::unsupported: return Status::unsupported;
    case ErrorCode::out_of_memory: return Status::too_large;
    case ErrorCode::queue_full: return Status::queue_full;
    case ErrorCode::cancelled: return Status::cancelled;
    case ErrorCode::unavailable: return Status::unavailable;
    case ErrorCode::internal: break;
  }
  return Status::internal;
}

}  // namespace plait::server
