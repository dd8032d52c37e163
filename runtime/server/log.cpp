#include "runtime/server/log.h"

#include <absl/time/clock.h>

#include <cstdio>

#include "runtime/server/protocol/json_value.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {

void log(std::string_view level, std::string_view event, std::initializer_list<LogField> fields) {
  const std::string now = absl::FormatTime("%FT%R:%E3SZ", absl::Now(), absl::UTCTimeZone());
  Json line{{"time", now}, {"level", level}, {"event", event}};
  for (const auto& [name, value] : fields) {
    const auto* text = std::get_if<std::string_view>(&value);
    line[name] = text ? Json(shortened(*text, 1000)) : Json(std::get<std::int64_t>(value));
  }
  std::fputs((json_text(line) + '\n').c_str(), stderr);
}

}  // namespace plait::server
