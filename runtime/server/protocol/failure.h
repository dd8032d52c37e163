#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/fault.h"
#include "runtime/frames/status.h"

namespace plait::server {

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
  /// What the text routes' errors say besides. Either may be empty.
  struct Details {
    std::string field;
    /// "context_length_exceeded", "too_many_inputs" or "no_inputs"
    std::string reason;
  };

  Failure(Status status, std::string_view message);
  Failure(Status status, std::string_view message, Details details);

  Status status() const noexcept { return status_; }
  Details details() const { return details_ ? *details_ : Details(); }

 private:
  Status status_;
  std::shared_ptr<const Details> details_;
};

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, const Parts&... parts) {
  throw Failure(status, base::str(parts...));
}

/// The exception being handled, as a failure. Call it only inside a `catch`.
Failure current_failure();

}  // namespace plait::server
