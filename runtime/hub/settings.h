#pragma once

#include <filesystem>
#include <string>

namespace plait::hub {

/// What the environment says about the hub, read as the `huggingface_hub` package reads it.
struct Settings {
  std::filesystem::path cache;
  std::string endpoint;  ///< Without a final slash.
  std::string token;     ///< Empty for anonymous access.
  bool offline = false;
  /// Trusted certificates. Where empty, libcurl's own default holds.
  std::string certificate_file;
  std::string certificate_folder;
  /// How long a server may send nothing.
  long timeout_seconds = 0;
};

/// Throws if the environment gives no place for the cache.
Settings read_settings();

}  // namespace plait::hub
