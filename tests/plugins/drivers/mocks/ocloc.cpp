// Intel's offline compiler. Its "SPIR-V" is the source, which the mock for Level Zero builds.
#include <cstring>

#include "tests/plugins/drivers/mocks/control.h"

namespace {

using namespace plait::mock;

struct Output : Object {
  explicit Output(std::string text) : Object("ocloc's output"), content(std::move(text)) {}
  std::string content;
  std::string name = "kernel.spv";
  std::uint8_t* start = reinterpret_cast<std::uint8_t*>(content.data());
  std::uint64_t size = content.size();
  char* name_start = name.data();
};

Output*& unfreed() {
  thread_local Output* output = nullptr;
  return output;
}

}  // namespace

extern "C" MOCK_API int oclocInvoke(unsigned count, const char** arguments, std::uint32_t sources,
                                    const std::uint8_t** texts, const std::uint64_t* sizes,
                                    const char** files, std::uint32_t /*headers*/,
                                    const std::uint8_t** /*contents*/,
                                    const std::uint64_t* /*sizes*/, const char** /*names*/,
                                    std::uint32_t* output_count, std::uint8_t*** outputs,
                                    std::uint64_t** output_sizes, char*** output_names) {
  const std::lock_guard lock(control().mutex);
  const std::set<std::string> given(arguments, arguments + count);
  require(sources == 1 && given.contains(files[0]) && texts[0][sizes[0] - 1] == 0,
          "the file must be among the sources, whose sizes count the final zero");
  require(given.contains("-spv_only") && given.contains("-device"), "SPIR-V is made for a device");
  require(std::strstr(arguments[count - 1], "-cl-fp32-correctly-rounded-divide-sqrt") != nullptr,
          "unless it is asked for, division multiplies by a reciprocal");
  void* handle = nullptr;
  Output& output = create<Output>(&handle, source_of(reinterpret_cast<const char*>(texts[0])));
  unfreed() = &output;
  *output_count = 1;
  *outputs = &output.start;
  *output_sizes = &output.size;
  *output_names = &output.name_start;
  return fault_of("oclocInvoke", -1) == Fault::none ? 0 : -1;
}

extern "C" MOCK_API int oclocFreeOutput(std::uint32_t* /*count*/, std::uint8_t*** outputs,
                                        std::uint64_t** /*sizes*/, char*** /*names*/) {
  const std::lock_guard lock(control().mutex);
  require(*outputs == &as<Output>(unfreed()).start, "only ocloc's own output can be freed");
  destroy<Output>(unfreed());
  return 0;
}
