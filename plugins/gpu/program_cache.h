#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace plait::gpu {

/// Binaries on disk, which processes share. It never fails: what cannot be read is built again.
class ProgramCache {
 public:
  /// `programs` in PLAIT_KERNEL_CACHE_DIR, or else in the user's cache. Empty if that variable is
  /// empty.
  static std::filesystem::path default_folder();

  /// An empty folder keeps nothing. Past `most_bytes`, the files that were used longest ago go.
  explicit ProgramCache(std::filesystem::path folder = default_folder(),
                        std::uintmax_t most_bytes = 256 << 20)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  std::optional<std::string> find(const std::string& key) const;
  void keep(const std::string& key, const std::string& binary) const;

 private:
  std::filesystem::path file_of(const std::string& key) const;
  void trim() const;

  std::filesystem::path folder_;
  std::uintmax_t most_bytes_;
};

}  // namespace plait::gpu
