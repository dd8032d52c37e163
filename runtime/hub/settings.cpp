#include "runtime/hub/settings.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <sstream>

#include "plait/error.h"

namespace plait::hub {
namespace {

namespace fs = std::filesystem;

/// The value of the first of `names` that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

fs::path path_variable(std::initializer_list<const char*> names) {
  const std::string value = variable(names);
  return value.starts_with("~/") ? variable({"HOME"}) + value.substr(1) : value;
}

bool flag_variable(const char* name) {
  std::string value = variable({name});
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// Empty if the user has no home.
fs::path hub_home() {
  if (fs::path home = path_variable({"HF_HOME"}); !home.empty()) return home;
  if (const fs::path caches = path_variable({"XDG_CACHE_HOME"}); !caches.empty()) {
    return caches / "huggingface";
  }
  const fs::path user = path_variable({"HOME"});
  return user.empty() ? user : user / ".cache/huggingface";
}

fs::path cache_folder() {
  fs::path cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  if (!cache.empty()) return cache;
  if (const fs::path home = hub_home(); !home.empty()) return home / "hub";
  throw Error(ErrorCode::unavailable, "there is no place for the model cache: set HOME or HF_HOME");
}

std::string access_token() {
  if (flag_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  // Reading one word keeps line breaks out of the request's header.
  std::string token;
  if (std::istringstream(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) >> token) return token;
  fs::path file = path_variable({"HF_TOKEN_PATH"});
  if (file.empty() && !hub_home().empty()) file = hub_home() / "token";
  std::ifstream(file) >> token;
  return token;
}

/// A libcurl from conda brings its own list, which lacks what an administrator has added.
std::string certificate_file() {
  std::string chosen = variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"});
  if (!chosen.empty()) return chosen;
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    std::error_code ignored;
    if (fs::exists(file, ignored)) return file;
  }
  return {};
}

long timeout_seconds() {
  constexpr long kDefault = 30;
  constexpr long kLongest = 3600;
  const long chosen = std::strtol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10);
  return chosen > 0 ? std::min(chosen, kLongest) : kDefault;
}

}  // namespace

Settings read_settings() {
  std::string endpoint = variable({"HF_ENDPOINT"});
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return {.cache = cache_folder(),
          .endpoint = endpoint.empty() ? "https://huggingface.co" : endpoint,
          .token = access_token(),
          .offline = flag_variable("HF_HUB_OFFLINE"),
          .certificate_file = certificate_file(),
          .certificate_folder = variable({"SSL_CERT_DIR"}),
          .timeout_seconds = timeout_seconds()};
}

}  // namespace plait::hub
