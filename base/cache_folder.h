// A cache on disk, for compiled models and GPU programs. An entry is a list of parts, each aligned
// to a cache line, then where each lies, their count, and a checksum of its key and of all that.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/digest.h"

namespace plait::base {

/// An entry whose checksum was right.
struct CacheEntry {
  /// Keeps the parts mapped.
  std::shared_ptr<const void> owner;
  std::vector<std::string_view> parts;
};

/// Any number of threads and processes may use one folder.
class CacheFolder {
 public:
  /// An entry is the file KEY`extension`. It touches no others but drafts. `is_private` shuts other
  /// users out of the entries, and of the folder if it has to make that.
  CacheFolder(std::filesystem::path folder, std::int64_t most_bytes, std::string extension,
              bool is_private = false)
      : folder_(std::move(folder)),
        most_bytes_(static_cast<std::uint64_t>(most_bytes)),
        extension_(std::move(extension)),
        is_private_(is_private) {}

  std::filesystem::path file_of(const std::string& key) const;

  /// Nothing if there is no such entry. One that is damaged is removed.
  std::optional<CacheEntry> find(const std::string& key) const;
  void remove(const std::string& key) const;

  /// An entry on its way, which no reader sees before `publish`.
  class Draft {
   public:
    Draft(const CacheFolder& folder, const std::string& key);
    ~Draft();
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    /// Returns the part's number. Equal parts are written once. A failure to write waits for
    /// `publish`.
    std::int64_t add(const void* data, std::size_t bytes) noexcept;
    std::int64_t part_count() const { return std::ssize(places_); }

    /// Of two drafts with one key, the first stays, so that all processes map the same file. Throws
    /// a fault that says why there is no entry.
    void publish();

   private:
    void write(std::string_view bytes);

    const CacheFolder& folder_;
    std::filesystem::path entry_;
    std::filesystem::path file_;
    int descriptor_ = -1;
    std::string failure_;
    Digest digest_;
    std::uint64_t size_ = 0;
    /// The offset and the size of each part.
    std::vector<std::array<std::uint64_t, 2>> places_;
    std::map<Digest::Sum, std::uint64_t> offsets_;
  };

 private:
  /// Removes the drafts of writers that have died, and the oldest entries past the limit.
  void trim() const;

  std::filesystem::path folder_;
  std::uint64_t most_bytes_;
  std::string extension_;
  bool is_private_;
};

}  // namespace plait::base
