// NVRTC: the host's compiler makes a shared library of the source.
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "plugins/cuda/toolkit.h"
#include "tests/plugins/drivers/mocks/cuda.h"

namespace {

using namespace plait::mock;
using plait::cuda::Handle;
namespace fs = std::filesystem;
namespace nvrtc = plait::cuda::nvrtc;

struct Program : Object {
  explicit Program(std::string source) : Object("an NVRTC program"), text(std::move(source)) {}
  std::string text;
  std::string log;
  std::string image;
};

template <class Body>
int call(const char* name, const Body& body, bool always = false) {
  constexpr int kInternalError = 11;
  return cuda::guard(std::array{0, nvrtc::kOutOfMemory, kInternalError, kInternalError}, name,
                     always, body);
}

std::string content_of(const fs::path& file) {
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

int compile(Program& program) {
  std::string folder = fs::temp_directory_path() / "plait-nvrtc-XXXXXX";
  require(mkdtemp(folder.data()) != nullptr, "the mock needs a temporary folder");
  std::ofstream(folder + "/kernel.cpp")
      << program.text << "MOCK_ENTRY(plait_one, GROUP_SIZE)\nMOCK_ENTRY(plait_many, GROUP_SIZE)\n";
  const std::string command =
      "cd '" + folder + "' && " MOCK_COMPILE " kernel.cpp -o kernel.so 2>log";
  const bool built = std::system(command.c_str()) == 0;
  program.log = content_of(folder + "/log");
  const std::string library = content_of(folder + "/kernel.so");
  const std::size_t bytes = library.size();
  program.image = std::string(reinterpret_cast<const char*>(&bytes), sizeof(bytes)) + library;
  fs::remove_all(folder);
  return built ? 0 : nvrtc::kCompilationError;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvrtcVersion(int* major, int* minor) {
  return call(__func__, [&] {
    *major = 13;
    *minor = 0;
  });
}

int nvrtcGetNumSupportedArchs(int* count) {
  return call(__func__, [&] { *count = 1; });
}
int nvrtcGetSupportedArchs(int* capabilities) {
  return call(__func__, [&] { *capabilities = cuda::capability(); });
}

int nvrtcCreateProgram(Handle* program, const char* text, const char* /*name*/, int /*headers*/,
                       const char* const* /*contents*/, const char* const* /*names*/) {
  return call(__func__, [&] { create<Program>(program, source_of(text)); });
}

int nvrtcDestroyProgram(Handle* program) {
  return call(__func__, [&] { destroy<Program>(*program); }, true);
}

int nvrtcCompileProgram(Handle program, int count, const char* const* options) {
  const std::set<std::string> given(options, options + count);
  require(given.contains("--gpu-architecture=sm_" + std::to_string(cuda::capability())),
          "machine code needs the device's own architecture");
  Program* own = nullptr;
  if (const int status = call(__func__, [&] { own = &as<Program>(program); })) return status;
  // Without the mocks' lock, since NVRTC compiles different programs at once.
  const auto count_build = [](int change) {
    const std::lock_guard lock(control().mutex);
    control().most_builds = std::max(control().most_builds, control().builds += change);
  };
  count_build(1);
  const int status = compile(*own);
  count_build(-1);
  return status;
}

int nvrtcGetProgramLogSize(Handle program, std::size_t* size) {
  return call(__func__, [&] { *size = as<Program>(program).log.size() + 1; });
}
int nvrtcGetProgramLog(Handle program, char* log) {
  return call(__func__, [&] { std::strcpy(log, as<Program>(program).log.c_str()); });
}
int nvrtcGetCUBINSize(Handle program, std::size_t* size) {
  return call(__func__, [&] { *size = as<Program>(program).image.size(); });
}
int nvrtcGetCUBIN(Handle program, char* image) {
  return call(__func__, [&] { as<Program>(program).image.copy(image, std::string::npos); });
}
int nvrtcGetPTXSize(Handle /*program*/, std::size_t* /*size*/) {
  violation("the mock makes no PTX");
}
int nvrtcGetPTX(Handle /*program*/, char* /*text*/) { violation("the mock makes no PTX"); }
}
#pragma GCC visibility pop
