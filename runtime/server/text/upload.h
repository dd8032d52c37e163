#pragma once

#include <string>
#include <string_view>

#include "runtime/server/protocol/body.h"

namespace plait::server {

/// A form with a file, as the routes for audio take it.
struct Upload {
  /// The other fields, as the JSON object that any other text route would have been sent.
  std::string fields;
  Body file;
  /// Whether `response_format` asks for a reply that is not JSON.
  bool wants_plain_text = false;
};

Upload decode_upload(std::string_view content_type, std::string body);

}  // namespace plait::server
