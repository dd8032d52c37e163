#pragma once

#include <string_view>
#include <vector>

// Bodies of the type multipart/form-data (RFC 7578).
namespace plait::server {

/// Both lie in the body.
struct FormPart {
  std::string_view name;
  std::string_view content;
};

/// In their order. Throws if the type is another, or the body is not well-formed or has over 64.
std::vector<FormPart> decode_multipart(std::string_view content_type, std::string_view body);

}  // namespace plait::server
