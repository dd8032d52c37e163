#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/fault.h"

namespace plait::base {
namespace {

/// With the time of the inode's last change, which unlike the other no program can set back.
std::string stamp_of(const struct stat& status) {
  return str(status.st_dev, " ", status.st_ino, " ", status.st_size, " ", status.st_mtim.tv_sec,
             ".", status.st_mtim.tv_nsec, " ", status.st_ctim.tv_sec, ".", status.st_ctim.tv_nsec,
             ";");
}

}  // namespace

void fail_with_errno(int error) {
  if (error == ENOENT || error == ENOTDIR) fail(Code::not_found, "there is no such file");
  fail(error == ENOMEM ? Code::out_of_memory : Code::unavailable,
       std::generic_category().message(error));
}

Descriptor::Descriptor(int number) : number_(number) {
  if (number_ < 0) fail_with_errno(errno);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File::File(const std::filesystem::path& path)
    : File(Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK))) {}

File::File(Descriptor opened) : descriptor_(std::move(opened)) {
  struct stat status{};
  if (::fstat(descriptor(), &status) != 0) fail_with_errno(errno);
  if (S_ISDIR(status.st_mode)) fail(Code::invalid_model, "it is a directory, not a file");
  if (!S_ISREG(status.st_mode)) fail(Code::invalid_model, "it is not a regular file");
  size_ = static_cast<std::uint64_t>(status.st_size);
  stamp_ = stamp_of(status);
}

bool File::has_changed(const std::filesystem::path& path) const {
  struct stat status{};
  if (::fstat(descriptor(), &status) != 0) return true;
  const std::string now = stamp_of(status);
  // Losing a name sets the time of the inode's change, which is the last field.
  const bool has_left = status.st_nlink == 0 || file_stamp(path) != now;
  const std::size_t compared = has_left ? now.rfind(' ') + 1 : now.size();
  return now.compare(0, compared, stamp_, 0, compared) != 0;
}

bool File::is_sealed() const {
  constexpr int kNeeded = F_SEAL_WRITE | F_SEAL_SHRINK;
  const int seals = ::fcntl(descriptor(), F_GET_SEALS);
  return seals >= 0 && (seals & kNeeded) == kNeeded;
}

void File::read(std::uint64_t offset, std::span<std::byte> to) const {
  while (!to.empty()) {
    const ssize_t count = ::pread(descriptor(), to.data(), to.size(), static_cast<off_t>(offset));
    if (count == 0) fail(Code::unavailable, "the file was cut short while it was being read");
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_with_errno(errno);
    offset += static_cast<std::uint64_t>(count);
    to = to.subspan(static_cast<std::size_t>(count));
  }
}

Descriptor temporary_file(std::span<const std::string_view> pieces) {
  const auto filled = [&](Descriptor file) {
    for (const std::string_view piece : pieces) write_all(file.number(), piece);
    return file;
  };
  const char* chosen = std::getenv("TMPDIR");
  const char* folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  try {
    return filled(Descriptor(::open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)));
  } catch (const Fault&) {
    return filled(Descriptor(::memfd_create("plait", MFD_CLOEXEC)));
  }
}

void write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with_errno(errno);
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string file_stamp(const std::filesystem::path& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? stamp_of(status) : std::string();
}

}  // namespace plait::base
