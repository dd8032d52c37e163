#pragma once

#include <stdexcept>
#include <string>

#include "plait/export.h"

namespace plait {

/// What kind of thing went wrong. Later releases may add codes.
enum class ErrorCode {
  invalid_argument = 1,  ///< An input or an option is wrong; the call may work once corrected.
  not_found = 2,         ///< A file, a model on the hub or a device does not exist.
  invalid_model = 3,     ///< The file is not a well-formed ONNX model.
  unsupported = 4,       ///< The model is well formed, but Plait cannot run it.
  out_of_memory = 5,
  queue_full = 6,
  cancelled = 7,
  unavailable = 8,  ///< A device, a plugin, the network or the file system failed.
  internal = 9,     ///< A fault in Plait or in a plugin.
};

/// Every error that Plait throws. `what()` names the cause.
class PLAIT_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace plait
