#include "runtime/server/protocol/text.h"

#include <simdjson.h>

#include "runtime/server/protocol/json_value.h"

namespace plait::server {

std::string as_utf8(std::string_view text) {
  if (simdjson::validate_utf8(text)) return std::string(text);
  return Json::parse(json_text(text)).get<std::string>();
}

std::string shortened(std::string_view text, std::size_t most) {
  return std::string(text.substr(0, most)) + (text.size() > most ? "..." : "");
}

std::string quote(std::string_view name) {
  std::string text = '\'' + shortened(name, 120) + '\'';
  // An exception's message would end there.
  for (char& c : text) c = c == '\0' ? '?' : c;
  return text;
}

}  // namespace plait::server
