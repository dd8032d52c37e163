#include "runtime/server/protocol/failure.h"

#include <array>
#include <new>

#include "plait/error.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

constexpr std::array<StatusCodes, kStatusCount> kCodes{{
    {"ok", 200, 0},
    {"invalid", 400, 3},
    {"unsupported", 400, 12},
    {"unauthenticated", 401, 16},
    {"forbidden", 403, 7},
    {"not_found", 404, 5},
    {"wrong_method", 405, 12},
    {"too_slow", 408, 4},
    {"too_large", 413, 8},
    {"queue_full", 429, 8},
    {"cancelled", 499, 1},
    {"deadline", 504, 4},
    {"unavailable", 503, 14},
    {"internal", 500, 13},
}};

}  // namespace

const StatusCodes& codes_of(Status status) { return kCodes.at(static_cast<std::size_t>(status)); }

Failure::Failure(Status status, std::string_view message)
    : std::runtime_error(as_utf8(shortened(message, 800))), status_(status) {}

Failure::Failure(Status status, std::string_view message, Details details)
    : Failure(status, message) {
  details_ = std::make_shared<const Details>(std::move(details));
}

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const Error& error) {
    return {status_of(error.code()), error.what()};
  } catch (const base::Fault& fault) {
    return {status_of(static_cast<ErrorCode>(fault.code())), fault.what()};
  } catch (const std::bad_alloc&) {
    return {Status::unavailable, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {Status::internal, error.what()};
  }
}

}  // namespace plait::server
