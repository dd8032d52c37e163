#include "runtime/process/status.h"

#include "runtime/process/budget.h"
#include "runtime/process/log.h"

namespace plait::core {
namespace {

void set_status(PlaitStatus* status, std::int32_t code, const char* message) noexcept {
  status->code = code >= PLAIT_OK && code <= PLAIT_INTERNAL ? code : PLAIT_INTERNAL;
  try {
    status->message = message != nullptr ? message : "";
  } catch (const std::bad_alloc&) {
    status->message = "out of memory";  // Short enough to need none.
  }
}

// Made in advance, since a copy of it needs no memory.
const Error kOutOfMemory(ErrorCode::out_of_memory, "out of memory");

constexpr PlaitHost kHost{sizeof(PlaitHost), &Budget::kExtension.header, PLAIT_ABI_VERSION,
                          set_status, warn};

}  // namespace

const PlaitHost& host() { return kHost; }

void check(const PlaitStatus& status) {
  if (status.code != PLAIT_OK)
    throw base::Fault(static_cast<base::Code>(status.code), status.message);
}

Error current_error() noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (...) {
    const base::Fault fault = base::current_fault();
    return {static_cast<ErrorCode>(fault.code()), fault.what()};
  }
} catch (const std::bad_alloc&) {
  return kOutOfMemory;
}

}  // namespace plait::core
