// Any bytes are either refused, or are a tensor that survives being written and read again.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include "plait/error.h"
#include "runtime/cli/npy.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  plait::Tensor tensor;
  try {
    tensor = plait::cli::decode_npy({reinterpret_cast<const char*>(data), size});
  } catch (const plait::Error&) {
    return 0;
  }
  std::ostringstream file;
  plait::cli::encode_npy(tensor, file);
  const plait::Tensor again = plait::cli::decode_npy(file.view());
  const std::size_t bytes = tensor.byte_size();
  const bool same = again.type() == tensor.type() && again.shape() == tensor.shape() &&
                    (bytes == 0 || std::memcmp(again.data(), tensor.data(), bytes) == 0);
  if (!same || bytes > size) std::abort();
  return 0;
}
