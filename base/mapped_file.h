#pragma once

#include <filesystem>
#include <string_view>

#include "base/file.h"

namespace plait::base {

/// A file, mapped read-only. Reading it after someone has shortened it ends the process, so this is
/// for sealed and read-only files, and not for a user's model: see `ModelFiles`.
class MappedFile {
 public:
  /// Throws a fault that gives the cause but not the path.
  explicit MappedFile(const File& file);
  explicit MappedFile(const std::filesystem::path& path) : MappedFile(File(path)) {}
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

  /// Takes a part of `bytes()` out of resident memory. It stays readable.
  void release(std::string_view part) const;

 private:
  void* address_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace plait::base
