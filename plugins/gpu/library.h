// Vendors' libraries, which are loaded at run time so that one build starts on any machine.
#pragma once

#include <unistd.h>

#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "base/fault.h"

namespace plait::gpu {

/// A library that cannot be loaded, or lacks a function.
struct MissingLibrary : base::Fault {
  explicit MissingLibrary(const std::string& cause) : Fault(base::Code::unavailable, cause) {}
};

/// Never unloaded: a driver's threads and exit handlers outlive its users.
class Library {
 public:
  /// The first of `files` that loads. Throws `MissingLibrary` if none does.
  explicit Library(const std::vector<std::string>& files);
  explicit Library(const char* file) : Library(std::vector<std::string>{file}) {}

  /// Throws `MissingLibrary` if the library lacks it.
  void* find(const char* symbol) const;

 private:
  void* handle_ = nullptr;
  std::string file_;
};

/// A library's function. `kCheck` turns what it returns into a fault.
template <class Signature, auto kCheck>
struct Function {
  Function(const Library& library, const char* symbol)
      : unchecked(reinterpret_cast<Signature*>(library.find(symbol))), name(symbol) {}

  template <class... Args>
  void operator()(Args... args) const {
    kCheck(name, unchecked(args...));
  }

  Signature* unchecked;
  const char* name;
};

/// Declares a member for a function, in a struct that has a `library` and sees a `check`. Headers
/// that rename a function to its latest version rename the symbol too.
#define PLAIT_GPU_FUNCTION(function) PLAIT_GPU_RENAMED_FUNCTION(function)
#define PLAIT_GPU_RENAMED_FUNCTION(function) \
  gpu::Function<decltype(::function), check> function { library, #function }

/// Throws in a process that was forked after this plugin first called it. A driver's threads and
/// its connection to the device stay with the parent, and a call in the child could hang.
void refuse_after_fork();

/// Shares a driver's handle. A forked child leaves it alone.
template <class Object, class Release>
std::shared_ptr<Object> own(Object* handle, Release release) {
  return {handle, [release = std::move(release), owner = getpid()](Object* held) {
            if (getpid() == owner) release(held);
          }};
}

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

}  // namespace plait::gpu
