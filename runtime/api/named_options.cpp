#include "runtime/api/named_options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "base/fault.h"
#include "plait/error.h"

namespace plait::core {
namespace {

struct Given {
  std::string_view name;
  std::string_view value;

  [[noreturn]] void reject(const auto&... wanted) const {
    throw Error(ErrorCode::invalid_argument,
                base::str("option '", name, "' is '", value, "', but must be ", wanted...));
  }

  /// The choices are in the order of the enumeration.
  template <class Enum>
  Enum choice(const std::vector<std::string_view>& choices) const {
    const auto found = std::ranges::find(choices, value);
    if (found == choices.end()) reject("one of ", choices);
    return static_cast<Enum>(found - choices.begin());
  }

  void store(std::string& to) const { to = value; }
  void store(Hint& to) const { to = choice<Hint>({"latency", "throughput"}); }
  void store(Precision& to) const { to = choice<Precision>({"f32", "tf32", "f16", "bf16"}); }
  void store(bool& to) const {
    to = choice<int>({"0", "1", "false", "true", "False", "True"}) % 2 == 1;
  }
  void store(std::integral auto& to) const {
    const auto [end, error] = std::from_chars(value.begin(), value.end(), to);
    if (error != std::errc() || end != value.end() || to < 0) reject("a whole number from 0");
  }
};

struct Option {
  std::string_view name;
  void (*set)(CompileOptions&, const Given&);
};

template <auto kField>
void set(CompileOptions& options, const Given& given) {
  given.store(options.*kField);
}

constexpr auto kOptions = std::to_array<Option>({
    {"device", set<&CompileOptions::device>},
    {"hint", set<&CompileOptions::hint>},
    {"precision", set<&CompileOptions::precision>},
    {"threads", set<&CompileOptions::threads>},
    {"streams", set<&CompileOptions::streams>},
    {"cache_dir", set<&CompileOptions::cache_dir>},
    {"cache_dir_bytes", set<&CompileOptions::cache_dir_bytes>},
    {"skip_padding", set<&CompileOptions::skip_padding>},
});

}  // namespace

void set_option(CompileOptions& options, std::string_view name, std::string_view value) {
  const auto* option = std::ranges::find(kOptions, name, &Option::name);
  if (option != kOptions.end()) return option->set(options, {name, value});
  std::vector<std::string_view> names;
  for (const Option& known : kOptions) names.push_back(known.name);
  throw Error(ErrorCode::invalid_argument,
              base::str("there is no option '", name, "'; the options are ", names));
}

}  // namespace plait::core
