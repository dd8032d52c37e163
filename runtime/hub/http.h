#pragma once

#include <cstdint>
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

// These calls throw `plait::Error`, and send the token to the endpoint's own origin only.

/// Asks the hub about a file at a branch or a commit. Nothing if the repository lacks the file.
std::optional<RemoteFile> look_up(const Settings& settings, const std::string& repository,
                                  const std::string& revision, const std::string& name);

/// The names of a revision's files. Nothing if the hub does not tell, as a mirror may not.
std::optional<std::vector<std::string>> list_files(const Settings& settings,
                                                   const std::string& repository,
                                                   const std::string& revision);

/// Hands the file's bytes to `receive`, in order, and checks their number and digest. What
/// `receive` throws ends the download and passes through.
void download(const Settings& settings, const RemoteFile& file,
              const std::function<void(std::string_view)>& receive);

}  // namespace plait::hub
