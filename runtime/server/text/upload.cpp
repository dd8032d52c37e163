#include "runtime/server/text/upload.h"

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "runtime/server/protocol/failure.h"
#include "runtime/server/protocol/json_value.h"
#include "runtime/server/protocol/multipart.h"
#include "runtime/server/protocol/text.h"

namespace plait::server {
namespace {

constexpr std::size_t kLargestField = 64 << 10;

/// A form has only text. What is not of its field's type stays text, and is refused by name.
Json value_of(const FormPart& part) {
  const auto& [name, content] = part;
  if (name == "priority" || name == "timeout" || name == "temperature") {
    if (const auto whole = parse_number<std::int64_t>(content)) return *whole;
    const auto number = parse_number<double>(content);
    if (number && std::isfinite(*number)) return *number;
  }
  if (name == "stream" && (content == "true" || content == "True")) return true;
  if (name == "stream" && (content == "false" || content == "False")) return false;
  return as_utf8(content);
}

}  // namespace

Upload decode_upload(std::string_view content_type, std::string body) {
  const auto owner = std::make_shared<const std::string>(std::move(body));
  std::optional<std::string_view> file;
  Json fields = Json::object();
  for (const FormPart& part : decode_multipart(content_type, *owner)) {
    if (part.name == "file") {
      if (std::exchange(file, part.content))
        throw Failure(Status::invalid, "the form has more than one 'file'", {.field = "file"});
    } else if (part.content.size() > kLargestField) {
      fail(Status::too_large, "the field ", quote(part.name), " has over ", kLargestField,
           " bytes; the audio goes in 'file'");
    } else if (part.name.ends_with("[]")) {
      Json& list = fields[as_utf8(part.name.substr(0, part.name.size() - 2))];
      if (!list.is_array()) list = Json::array();
      list.push_back(value_of(part));
    } else {
      fields[as_utf8(part.name)] = value_of(part);
    }
  }
  if (!file) throw Failure(Status::invalid, "the form has no 'file'", {.field = "file"});
  Upload upload{.fields = json_text(fields)};
  upload.file.add({*file, owner});
  const Json& form = fields["response_format"];
  upload.wants_plain_text = form == "text" || form == "srt" || form == "vtt";
  return upload;
}

}  // namespace plait::server
