#include "plugins/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "plugins/cuda/entries.h"
#include "plugins/cuda/toolkit.h"
#include "plugins/gpu/driver.h"

namespace plait::cuda {
namespace {

constexpr int kLeastCapability = 70;
constexpr std::array kOptions{"--std=c++17", "--fmad=false", "--disable-warnings"};

const nvrtc::Api& api() {
  static const nvrtc::Api kApi;
  return kApi;
}

/// NVRTC opens this library by its bare name, which fails if their folder is off the loader's path.
void load_builtins() {
  int major = 0;
  int minor = 0;
  api().nvrtcVersion(&major, &minor);
  if (Dl_info own{}; dladdr(reinterpret_cast<void*>(api().nvrtcVersion.unchecked), &own) != 0) {
    const std::string name = base::str("libnvrtc-builtins.so.", major, ".", minor);
    dlopen(std::filesystem::path(own.dli_fname).replace_filename(name).c_str(), RTLD_LAZY);
  }
}

template <class Size, class Get>
std::string fetch(Handle program, const Size& size_of, const Get& get) {
  std::size_t size = 0;
  size_of(program, &size);
  std::string bytes(size, '\0');
  get(program, bytes.data());
  return bytes;
}

}  // namespace

void nvrtc::check(const char* function, int status) {
  if (status == 0) return;
  if (status == kOutOfMemory)
    base::fail(base::Code::out_of_memory, "out of memory (in ", function, ")");
  base::fail(base::Code::internal, function, " gave NVRTC error ", status);
}

Compiler::Compiler(int capability) {
  load_builtins();
  int count = 0;
  api().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  api().nvrtcGetSupportedArchs(known.data());
  int best = 0;
  for (const int one : known) best = one <= capability ? std::max(best, one) : best;
  if (best < kLeastCapability) {
    base::fail(base::Code::unavailable, "its compute capability is ", capability,
               ", but the kernels need ", kLeastCapability, " and NVRTC knows ", known,
               capability >= kLeastCapability ? ": install NVRTC 12" : "");
  }
  is_exact_ = best == capability;
  target_ = base::str("--gpu-architecture=", is_exact_ ? "sm_" : "compute_", best);
}

std::string Compiler::identity() const {
  int major = 0;
  int minor = 0;
  api().nvrtcVersion(&major, &minor);
  return base::str("NVRTC ", major, ".", minor, " ", target_, " ", kOptions, "\n",
                   with_entries({}));
}

std::string Compiler::compile(const gpu::Source& source) const {
  Handle program = nullptr;
  api().nvrtcCreateProgram(&program, with_entries(source).c_str(), source.entry.c_str(), 0, nullptr,
                           nullptr);
  const auto owned =
      gpu::own(program, [](Handle held) { api().nvrtcDestroyProgram.unchecked(&held); });
  std::vector<const char*> options(kOptions.begin(), kOptions.end());
  options.push_back(target_.c_str());
  const int status = api().nvrtcCompileProgram.unchecked(program, static_cast<int>(options.size()),
                                                         options.data());
  if (status != 0 && status != nvrtc::kOutOfMemory) {
    gpu::fail_build(source, fetch(program, api().nvrtcGetProgramLogSize, api().nvrtcGetProgramLog));
  }
  nvrtc::check(api().nvrtcCompileProgram.name, status);
  return is_exact_ ? fetch(program, api().nvrtcGetCUBINSize, api().nvrtcGetCUBIN)
                   : fetch(program, api().nvrtcGetPTXSize, api().nvrtcGetPTX);
}

}  // namespace plait::cuda
