#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace plait::base {

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Takes the result of a call that opens one, and throws the call's error if it is negative.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

/// A regular file that is open for reading, and that others may change meanwhile. Its faults give
/// the cause but not the path.
class File {
 public:
  explicit File(const std::filesystem::path& path);
  explicit File(Descriptor opened);

  int descriptor() const { return descriptor_.number(); }
  /// These two are as of the opening.
  std::uint64_t size() const { return size_; }
  const std::string& stamp() const { return stamp_; }
  /// Whether it may have been written to since. Deleting, replacing or renaming the file at `path`
  /// changes nothing.
  bool has_changed(const std::filesystem::path& path) const;
  /// Whether the kernel keeps everyone from changing it.
  bool is_sealed() const;

  /// Throws if the file has become too short.
  void read(std::uint64_t offset, std::span<std::byte> to) const;

 private:
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
  std::string stamp_;
};

/// A file without a name that holds the pieces, end to end. It is in `TMPDIR`, or else in
/// /var/tmp, which unlike /tmp is seldom in memory. It is in memory where those have no room.
Descriptor temporary_file(std::span<const std::string_view> pieces);

void write_all(int descriptor, std::string_view bytes);

/// Differs once the file at `path` has been written to or replaced. Empty if there is none.
std::string file_stamp(const std::filesystem::path& path);

/// Throws the fault for an `errno`.
[[noreturn]] void fail_with_errno(int error);

}  // namespace plait::base
