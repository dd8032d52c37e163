#include "runtime/hub/model_name.h"

#include <algorithm>
#include <cctype>

#include "plait/error.h"

namespace plait::hub {
namespace {

bool is_repository_character(unsigned char c) {
  return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
}

}  // namespace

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
    const std::string_view repository = path.substr(0, path.find('/', owner_end + 1));
    const std::string_view file = path.substr(std::min(repository.size() + 1, path.size()));
    if (std::ranges::all_of(repository, is_repository_character)) {
      return ModelName{std::string(repository), std::string(file)};
    }
  }
  throw Error(ErrorCode::invalid_argument,
              "'" + std::string(model) + "' is not of the form hf:OWNER/REPO[/FILE]");
}

}  // namespace plait::hub
