#include <string>
#include <vector>

#include "base/fault.h"
#include "runtime/cli/commands.h"

namespace plait::cli {

void run_text_command(const char* module, const TextOptions& options) {
  const CompileOptions& compile = options.model.compile;
  std::vector<std::string> words{base::str("model=", options.model.name),
                                 base::str("device=", compile.device),
                                 base::str("fallback=", int{compile.fallback}),
                                 base::str("threads=", compile.threads),
                                 base::str("precision=", static_cast<int>(compile.precision)),
                                 base::str("cache-dir=", compile.cache_dir),
                                 base::str("cache-dir-bytes=", compile.cache_dir_bytes)};
  words.insert(words.end(), options.request.begin(), options.request.end());
  std::vector<const char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].c_str();
  hand_over_to_python(module, arguments.data());
}

}  // namespace plait::cli
