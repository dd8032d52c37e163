#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace plait::server {

using Json = nlohmann::ordered_json;

/// On one line, with U+FFFD in place of bytes that are not UTF-8.
inline std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plait::server
