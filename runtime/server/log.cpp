#include "runtime/server/log.h"

#include <array>
#include <cstdio>
#include <ctime>

#include "runtime/server/protocol/json_value.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

std::string time_now() {
  std::timespec now{};
  std::timespec_get(&now, TIME_UTC);
  std::tm parts{};
  gmtime_r(&now.tv_sec, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T.", &parts);
  return text.data() + std::to_string(1000 + now.tv_nsec / 1'000'000).substr(1) + 'Z';
}

}  // namespace

void log(std::string_view level, std::string_view event, std::initializer_list<LogField> fields) {
  Json line{{"time", time_now()}, {"level", level}, {"event", event}};
  for (const auto& [name, value] : fields) {
    const auto* text = std::get_if<std::string_view>(&value);
    line[name] = text ? Json(shortened(*text, 1000)) : Json(std::get<std::int64_t>(value));
  }
  std::fputs((json_text(line) + '\n').c_str(), stderr);
}

}  // namespace plait::server
