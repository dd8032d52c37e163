// What the pinned toolchain and libraries need of libstdc++ beyond GCC 12's. Installed files link
// to this in its place, and it links to the system's. So a process has one C++ library, which the
// user's program, plugins, drivers and PyTorch all share.

#include <cxxabi.h>

#include <cstddef>
#include <exception>
#include <ios>
#include <string>

#if _GLIBCXX_RELEASE >= 13
template void std::string::_M_replace_cold(char*, std::size_t, const char*, std::size_t,
                                           std::size_t);
#endif

namespace plait::cxx {

/// Since GCC 13 the library makes the standard streams, and <iostream> only names this function.
void streams_exist() __asm__("_ZSt21ios_base_library_initv");
void streams_exist() {}
const std::ios_base::Init kStreams;

/// Since GCC 14, where an exception that meets `noexcept` ends.
[[noreturn]] void end_with(void* exception) noexcept __asm__("__cxa_call_terminate");
void end_with(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}

}  // namespace plait::cxx
