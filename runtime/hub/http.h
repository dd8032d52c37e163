#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/hub/settings.h"

namespace plait::hub {

/// One version of a file on the hub.
struct RemoteFile {
  std::string repository;
  std::string name;
  /// These two are checked to be safe as file names.
  std::string commit;
  std::string etag;
  /// Whether `etag` is the SHA-256 of the contents, as the hub's is for large files.
  bool has_digest = false;
  std::int64_t size = -1;  ///< -1 where the server does not say.
};

// These calls throw `plait::Error`, and send the token to the endpoint's own origin only. They
// ask again after a 429 or a 5xx, as late as Retry-After says.

/// Asks the hub about a file at a branch or a commit. Nothing if the repository lacks the file.
std::optional<RemoteFile> look_up(const Settings& settings, const std::string& repository,
                                  const std::string& revision, const std::string& name);

/// The names of a revision's files. Nothing if the hub does not tell, as a mirror may not.
std::optional<std::vector<std::string>> list_files(const Settings& settings,
                                                   const std::string& repository,
                                                   const std::string& revision);

/// Writes the file to `draft`, and checks its size and digest. It goes on where a transfer broke
/// off, and after a failure leaves what a later call can go on from. `progress` gets the bytes so
/// far, and what it throws passes through.
void download(const Settings& settings, const RemoteFile& file, const std::filesystem::path& draft,
              const std::function<void(std::int64_t)>& progress);

}  // namespace plait::hub
