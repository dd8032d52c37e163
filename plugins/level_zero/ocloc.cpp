#include <array>
#include <cstdio>

#include "plugins/level_zero/api.h"

namespace plait::level_zero {
namespace {

using Bytes = std::uint8_t*;
using ConstBytes = const std::uint8_t*;

void ignore(const char* /*function*/, int /*status*/) {}

/// As in ocloc_api.h, which few systems have. Files are lists of contents, sizes and names.
struct Ocloc {
  gpu::Library library{"libocloc.so"};
  gpu::Function<int(unsigned, const char**, std::uint32_t, ConstBytes*, const std::uint64_t*,
                    const char**, std::uint32_t, ConstBytes*, const std::uint64_t*, const char**,
                    std::uint32_t*, Bytes**, std::uint64_t**, char***),
                ignore>
      invoke{library, "oclocInvoke"};
  gpu::Function<int(std::uint32_t*, Bytes**, std::uint64_t**, char***), ignore> free{
      library, "oclocFreeOutput"};
};

const Ocloc& ocloc() {
  static const Ocloc kOcloc;
  return kOcloc;
}

}  // namespace

void require_compiler() { ocloc(); }

std::string to_spirv(const gpu::Source& source, std::uint32_t device_id,
                     const std::string& options) {
  const std::string text = gpu::in_dialect(gpu::Dialect::intel, source.body);
  const auto* content = reinterpret_cast<ConstBytes>(text.c_str());
  const std::uint64_t size = text.size() + 1;
  const char* file = "kernel.cl";
  std::array<char, 16> device{};
  std::snprintf(device.data(), device.size(), "0x%04x", device_id);
  std::array arguments{
      "ocloc",    "compile",      "-q",      "-spv_only",
      "-file",    file,           "-device", static_cast<const char*>(device.data()),
      "-options", options.c_str()};
  std::uint32_t count = 0;
  Bytes* outputs = nullptr;
  std::uint64_t* sizes = nullptr;
  char** names = nullptr;
  const int status =
      ocloc().invoke.unchecked(arguments.size(), arguments.data(), 1, &content, &size, &file, 0,
                               nullptr, nullptr, nullptr, &count, &outputs, &sizes, &names);
  std::string spirv;
  std::string log;
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::string_view name = names[i];
    const std::string_view output(reinterpret_cast<const char*>(outputs[i]), sizes[i]);
    if (name.ends_with(".spv")) spirv = output;
    if (name.ends_with(".log")) log += output;
  }
  ocloc().free(&count, &outputs, &sizes, &names);
  if (status != 0 || spirv.empty()) gpu::fail_build(source, log);
  return spirv;
}

}  // namespace plait::level_zero
