#include "runtime/cli/tensor_files.h"

#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "plait/error.h"
#include "runtime/cli/npy.h"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

Error file_error(ErrorCode code, const std::string& action, const fs::path& file,
                 const std::string& cause) {
  return {code, "cannot " + action + " '" + file.string() + "': " + cause};
}

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace

Tensor read_tensor(const fs::path& file) {
  // In blocks, since a pipe has no size.
  std::ifstream in(file, std::ios::binary);
  std::string bytes;
  for (std::array<char, 1 << 16> block; in.read(block.data(), block.size()) || in.gcount() > 0;) {
    bytes.append(block.data(), in.gcount());
  }
  if (!in.eof()) throw file_error(ErrorCode::not_found, "read", file, last_system_error());
  try {
    return decode_npy(bytes);
  } catch (const Error& error) {
    throw file_error(error.code(), "read", file, error.what());
  }
}

fs::path tensor_file(const fs::path& folder, std::string_view name) {
  std::string escaped;
  for (const char c : name) {
    switch (c) {
      case '/': escaped += "%2F"; break;
      case '%': escaped += "%25"; break;
      case '\0': escaped += "%00"; break;
      default: escaped += c;
    }
  }
  return folder / (escaped + ".npy");
}

void write_tensors(const Tensors& tensors, const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw file_error(ErrorCode::unavailable, "create", folder, error.message());
  for (const auto& [name, tensor] : tensors) {
    const fs::path file = tensor_file(folder, name);
    if (tensor.type() == DataType::string)
      throw file_error(ErrorCode::unsupported, "write", file, "strings cannot be saved");
    std::ofstream out(file, std::ios::binary);
    encode_npy(tensor, out);
    out.close();
    if (!out) throw file_error(ErrorCode::unavailable, "write", file, last_system_error());
  }
}

}  // namespace plait::cli
