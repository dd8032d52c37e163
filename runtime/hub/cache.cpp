#include "runtime/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <system_error>

namespace plait::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinished = ".incomplete";

/// Holds the lock that `huggingface_hub` takes too. It only saves a second download, so a file
/// system without locks is no error.
class FileLock {
 public:
  explicit FileLock(const fs::path& path)
      : descriptor_(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664)) {
    do {
      held_ = ::flock(descriptor_, LOCK_EX) == 0;
    } while (!held_ && errno == EINTR);
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  bool held() const { return held_; }

 private:
  int descriptor_;
  bool held_ = false;
};

/// Has `create` make the entry under a name of its own, and then renames it to `path`.
void publish(const fs::path& path, const std::function<void(const fs::path&)>& create) {
  fs::create_directories(path.parent_path());
  const fs::path draft =
      path.string() + "." + std::to_string(std::random_device()()) + std::string(kUnfinished);
  try {
    create(draft);
    fs::rename(draft, path);
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
}

/// Removes what killed downloads of `blob` have left under names of their own. The caller holds its
/// lock.
void remove_drafts(const fs::path& blob, const fs::path& kept) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(blob.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(blob.filename().string() + ".") && name.ends_with(kUnfinished) &&
        entry.path() != kept) {
      fs::remove(entry, ignored);
    }
  }
}

std::string folder_name(std::string repository) {
  return "models--" + repository.replace(repository.find('/'), 1, "--");
}

}  // namespace

Cache::Cache(const fs::path& root, const std::string& repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_name(repository)) {}

std::string Cache::commit_of(const std::string& revision) const {
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  return commit.empty() ? revision : commit;
}

void Cache::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit == commit_of(revision)) return;
  publish(folder_ / "refs" / revision, [&](const fs::path& draft) {
    if (std::ofstream(draft) << commit << std::flush) return;
    throw std::system_error(errno, std::generic_category(), "cannot write " + draft.string());
  });
}

std::optional<fs::path> Cache::find(const std::string& commit, const std::string& file) const {
  fs::path path = folder_ / "snapshots" / commit / file;
  if (!fs::is_regular_file(path)) return std::nullopt;
  return path;
}

bool Cache::is_known_missing(const std::string& commit, const std::string& file) const {
  if (fs::is_regular_file(folder_ / ".no_exist" / commit / file)) return true;
  const auto tree =
      nlohmann::json::parse(std::ifstream(folder_ / "trees" / (commit + ".json")), nullptr, false);
  const auto version = tree.find("format_version");
  const auto files = tree.find("files");
  return version != tree.end() && *version == 1 && files != tree.end() && files->is_object() &&
         !files->contains(file);
}

void Cache::set_missing(const std::string& commit, const std::string& file) const {
  // Only a hint: a cache that cannot be written must still serve what it has.
  const fs::path marker = folder_ / ".no_exist" / commit / file;
  std::error_code ignored;
  fs::create_directories(marker.parent_path(), ignored);
  std::ofstream(marker).close();
}

fs::path Cache::add(const std::string& commit, const std::string& file, const std::string& etag,
                    const std::function<void(const fs::path&)>& write) const {
  const fs::path blob = folder_ / "blobs" / etag;
  if (!fs::exists(blob)) {
    fs::create_directories(locks_);
    const FileLock lock(locks_ / (etag + ".lock"));
    if (!lock.held()) {
      publish(blob, write);
    } else if (!fs::exists(blob)) {
      const fs::path draft = blob.string() + std::string(kUnfinished);
      fs::create_directories(blob.parent_path());
      remove_drafts(blob, draft);
      write(draft);
      fs::rename(draft, blob);
    }
  }
  fs::path link = folder_ / "snapshots" / commit / file;
  publish(link, [&](const fs::path& draft) {
    fs::create_symlink(blob.lexically_relative(link.parent_path()), draft);
  });
  return link;
}

}  // namespace plait::hub
