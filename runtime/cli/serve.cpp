#include <dlfcn.h>

#include <array>
#include <string_view>

#include "plait/error.h"
#include "runtime/cli/commands.h"
#include "runtime/server/entry.h"

namespace plait::cli {

int serve(const char* const* arguments) {
  if (*arguments != nullptr && *arguments == std::string_view("--for-text")) {
    hand_over_to_python("plait._routes.process", arguments + 1);
  }
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path library =
      program.parent_path().parent_path() / "lib/libplait_server.so";
  if (!exists(library)) {
    throw Error(ErrorCode::not_found, "this build has no server: there is no " + library.native());
  }
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle == nullptr ? nullptr : dlsym(handle, "plait_server_main");
  if (entry == nullptr) throw Error(ErrorCode::unavailable, dlerror());
  const std::array<const char*, 3> launcher{program.c_str(), "serve", nullptr};
  return reinterpret_cast<decltype(&plait_server_main)>(entry)(launcher.data(), arguments);
}

}  // namespace plait::cli
