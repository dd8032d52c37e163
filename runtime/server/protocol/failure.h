#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string_view>

#include "base/fault.h"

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

struct StatusCodes {
  std::string_view name;
  int http;
  int grpc;
};
const StatusCodes& codes_of(Status status);

/// What the server throws, and tells clients. The message is valid UTF-8, and short enough for a
/// gRPC trailer, whatever a client put into it.
class Failure : public std::runtime_error {
 public:
  Failure(Status status, std::string_view message);

  Status status() const noexcept { return status_; }

 private:
  Status status_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, const Parts&... parts) {
  throw Failure(status, base::str(parts...));
}

/// The exception being handled, as a failure. Call it only inside a `catch`.
Failure current_failure();

}  // namespace plait::server
