#include "runtime/hub/model_name.h"

#include <algorithm>
#include <cctype>

#include "plait/error.h"

namespace plait::hub {
namespace {

bool is_name(std::string_view text) {
  return is_plain_path(text) && std::ranges::all_of(text, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
         });
}

}  // namespace

bool is_commit(std::string_view revision) {
  return revision.size() == 40 &&
         revision.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_plain_path(std::string_view path) {
  const std::string enclosed = "/" + std::string(path) + "/";
  const auto has = [&](std::string_view part) { return enclosed.find(part) != std::string::npos; };
  return !has("//") && !has("/./") && !has("/../") && path.find('\0') == std::string_view::npos;
}

std::optional<ModelName> parse_model_name(std::string_view model) {
  constexpr std::string_view kScheme = "hf:";
  if (!model.starts_with(kScheme)) return std::nullopt;

  const std::string_view path = model.substr(kScheme.size());
  const std::size_t owner_end = path.find('/');
  if (owner_end != std::string_view::npos && is_plain_path(path)) {
    const std::string_view head = path.substr(0, path.find('/', owner_end + 1));
    const std::string_view file = path.substr(std::min(head.size() + 1, path.size()));
    const std::size_t at = head.find('@', owner_end);
    const std::string_view repository = head.substr(0, at);
    const std::string_view revision = at == std::string_view::npos ? "main" : head.substr(at + 1);
    if (is_name(repository) && is_name(revision)) {
      return ModelName{std::string(repository), std::string(revision), std::string(file)};
    }
  }
  throw Error(ErrorCode::invalid_argument,
              "'" + std::string(model) +
                  "' is not of the form hf:OWNER/REPO[/FILE] or hf:OWNER/REPO@REVISION[/FILE]");
}

}  // namespace plait::hub
