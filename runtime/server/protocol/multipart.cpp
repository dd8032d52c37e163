#include "runtime/server/protocol/multipart.h"

#include <strings.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "runtime/server/protocol/failure.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

constexpr std::size_t kMostParts = 64;
constexpr std::size_t kLargestHead = 16 << 10;
constexpr std::size_t kLongestBoundary = 70;
constexpr std::string_view kLineEnd = "\r\n";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

bool is(std::string_view text, std::string_view wanted) {
  text = trimmed(text);
  return text.size() == wanted.size() && strncasecmp(text.data(), wanted.data(), text.size()) == 0;
}

/// Removes all up to the end of the first separator, and returns what came before that.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + separator.size(), text.size()));
  return taken;
}

/// In a header such as `form-data; name="a"`. Empty if there is none.
std::string_view parameter(std::string_view header, std::string_view name) {
  for (take_until(header, ";"); !header.empty();) {
    const std::string_view key = take_until(header, "=");
    header = trimmed(header);
    const bool is_quoted = header.starts_with('"');
    if (is_quoted) header.remove_prefix(1);
    const std::string_view value = take_until(header, is_quoted ? "\"" : ";");
    if (is(key, name)) return is_quoted ? value : trimmed(value);
    if (is_quoted) take_until(header, ";");
  }
  return {};
}

/// `part` starts right after its boundary.
FormPart decode_part(std::string_view part) {
  const std::size_t end = part.substr(0, kLargestHead).find("\r\n\r\n");
  std::string_view head = end == part.npos ? "" : part.substr(0, end);
  while (!head.empty()) {
    std::string_view line = take_until(head, kLineEnd);
    if (!is(take_until(line, ":"), "content-disposition")) continue;
    const std::string_view name = parameter(line, "name");
    if (!name.empty()) return {name, part.substr(end + 2 * kLineEnd.size())};
  }
  fail(Status::invalid, "a part of the form has no Content-Disposition with a name");
}

/// In linear time, which `find` does not promise.
std::size_t position_of(std::string_view delimiter, std::string_view text) {
  const void* found = memmem(text.data(), text.size(), delimiter.data(), delimiter.size());
  if (found == nullptr) fail(Status::invalid, "the form ends before its last boundary");
  return static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
}

}  // namespace

std::vector<FormPart> decode_multipart(std::string_view content_type, std::string_view body) {
  const std::string_view boundary = parameter(content_type, "boundary");
  if (!is(content_type.substr(0, content_type.find(';')), "multipart/form-data") ||
      boundary.empty() || boundary.size() > kLongestBoundary) {
    fail(Status::invalid, "the Content-Type is ", quote(content_type),
         ", but must be multipart/form-data with a boundary");
  }
  const std::string delimiter = base::str(kLineEnd, "--", boundary);
  const std::string_view first = std::string_view(delimiter).substr(kLineEnd.size());
  body.remove_prefix(body.starts_with(first) ? first.size()
                                             : position_of(delimiter, body) + delimiter.size());
  std::vector<FormPart> parts;
  while (!body.starts_with("--")) {
    if (parts.size() == kMostParts)
      fail(Status::invalid, "the form has over ", kMostParts, " parts");
    const std::size_t end = position_of(delimiter, body);
    parts.push_back(decode_part(body.substr(0, end)));
    body.remove_prefix(end + delimiter.size());
  }
  return parts;
}

}  // namespace plait::server
