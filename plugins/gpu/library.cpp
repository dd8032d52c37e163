#include "plugins/gpu/library.h"

#include <dlfcn.h>

#include "base/fault.h"

namespace plait::gpu {

Library::Library(const std::vector<std::string>& files) {
  std::string first_error;
  for (const std::string& file : files) {
    file_ = file;
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_error.empty()) first_error = dlerror();
  }
  throw MissingLibrary("cannot load " + first_error);
}

void* Library::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) throw MissingLibrary(file_ + " is too old: it lacks " + symbol);
  return address;
}

void refuse_after_fork() {
  static const pid_t kFirst = getpid();
  if (getpid() == kFirst) return;
  base::fail(
      base::Code::unavailable,
      "the driver was started before this process forked, and works only in the parent: fork "
      "before the first use of a GPU, or start the child afresh (in Python, with 'spawn')");
}

}  // namespace plait::gpu
