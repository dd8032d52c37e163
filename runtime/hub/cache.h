#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace plait::hub {

/// One repository's part of the Hugging Face cache, which other programs use at the same time:
///
///     models--OWNER--REPO/refs/BRANCH               the commit last seen
///                        /blobs/ETAG                the contents
///                        /snapshots/COMMIT/FILE     a link to a blob
///                        /.no_exist/COMMIT/FILE     a file that the commit is known to lack
///                        /trees/COMMIT.json         all its files, if `hf download` listed them
///
/// Every entry appears whole or not at all. Failures throw `std::system_error`.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& repository);

  /// The commit last seen at a branch or a tag. Any other revision stands for itself.
  std::string commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  std::optional<std::filesystem::path> find(const std::string& commit,
                                            const std::string& file) const;

  bool is_known_missing(const std::string& commit, const std::string& file) const;
  void set_missing(const std::string& commit, const std::string& file) const;

  /// Adds a file and returns its path. Unless the blob is there after waiting for anyone who is
  /// writing it, `write` makes it in a draft, which may hold what an earlier call has left. If
  /// `write` throws, nothing is added.
  std::filesystem::path add(const std::string& commit, const std::string& file,
                            const std::string& etag,
                            const std::function<void(const std::filesystem::path&)>& write) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace plait::hub
