#include "base/cache_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <system_error>
#include <tuple>

#include "base/fault.h"
#include "base/file.h"
#include "base/memory.h"

namespace plait::base {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDraft = ".plait-draft";

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

/// Takes a value off the end of `bytes`.
template <class T>
T take_last(std::string_view& bytes) {
  if (bytes.size() < sizeof(T)) fail(Code::invalid_model, "the entry is cut off");
  T value{};
  std::memcpy(&value, bytes.data() + bytes.size() - sizeof(T), sizeof(T));
  bytes.remove_suffix(sizeof(T));
  return value;
}

std::string last_error() { return std::generic_category().message(errno); }

/// Writing over an entry would change the weights of every process that maps it.
void make_read_only(int descriptor) {
  if (struct stat status{}; ::fstat(descriptor, &status) == 0 && (status.st_mode & 0222) != 0)
    ::fchmod(descriptor, status.st_mode & 0444);
}

/// A writer holds a lock on its draft for as long as it lives.
void remove_if_abandoned(const fs::path& draft) {
  // NFS locks only what is open for writing, but a draft that is whole is read-only.
  int descriptor = ::open(draft.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) descriptor = ::open(draft.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return;
  if (::flock(descriptor, LOCK_EX | LOCK_NB) == 0) ::unlink(draft.c_str());
  ::close(descriptor);
}

}  // namespace

fs::path CacheFolder::file_of(const std::string& key) const {
  return folder_ / str(key, extension_);
}

std::optional<CacheEntry> CacheFolder::find(const std::string& key) const {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = ::open(file_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  struct stat status{};
  const bool is_file = ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  // A copy of a folder may have lost the entries' modes.
  if (is_file) make_read_only(descriptor);
  const auto length = static_cast<std::size_t>(is_file ? status.st_size : 0);
  void* start = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor, 0);
  ::close(descriptor);
  if (length == 0) remove(key);
  if (start == MAP_FAILED) return std::nullopt;
  const std::shared_ptr<const void> file(start, [length](void* at) { ::munmap(at, length); });
  try {
    std::string_view bytes(static_cast<const char*>(start), length);
    const auto sum = take_last<Digest::Sum>(bytes);
    Digest digest;
    digest.add(key);
    digest.add(bytes);
    if (digest.sum() != sum) fail(Code::invalid_model, "the entry is damaged");
    CacheEntry entry{file, std::vector<std::string_view>(take_last<std::uint64_t>(bytes))};
    for (auto part = entry.parts.rbegin(); part != entry.parts.rend(); ++part) {
      const auto [offset, size] = take_last<std::array<std::uint64_t, 2>>(bytes);
      *part = {bytes.data() + offset, size};
    }
    // What a plugin copies or never reads should not count as this process's memory.
    ::madvise(start, length, MADV_DONTNEED);
    ::utimensat(AT_FDCWD, file_of(key).c_str(), nullptr, 0);
    return entry;
  } catch (const Fault&) {
    remove(key);
    return std::nullopt;
  }
}

void CacheFolder::remove(const std::string& key) const { ::unlink(file_of(key).c_str()); }

void CacheFolder::trim() const {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error), end; file != end; file.increment(error)) {
    if (file->path().extension() == kDraft) remove_if_abandoned(file->path());
    if (file->path().extension() != extension_) continue;
    const std::uintmax_t bytes = file->file_size(error);
    if (!error) entries.emplace_back(file->last_write_time(error), bytes, file->path());
  }
  std::ranges::sort(entries, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [time, bytes, file] : entries) {
    total += bytes;
    if (total > most_bytes_) fs::remove(file, error);
  }
}

CacheFolder::Draft::Draft(const CacheFolder& folder, const std::string& key)
    : folder_(folder), entry_(folder.file_of(key)) {
  std::error_code error;
  if (fs::create_directories(folder.folder_, error) && folder.is_private_)
    fs::permissions(folder.folder_, fs::perms::owner_all, error);
  folder.trim();
  // Until it is locked, another writer may take a draft for abandoned.
  struct stat status{};
  int tries = 8;
  do {
    if (descriptor_ >= 0) ::close(descriptor_);
    file_ = folder.folder_ / str(key, "-", std::random_device()(), kDraft);
    descriptor_ = ::open(file_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         folder.is_private_ ? 0600 : 0644);
    if (descriptor_ < 0) {
      failure_ = error ? error.message() : last_error();
      return;
    }
    ::flock(descriptor_, LOCK_EX);
  } while (::fstat(descriptor_, &status) == 0 && status.st_nlink == 0 && --tries > 0);
  digest_.add(key);
}

CacheFolder::Draft::~Draft() {
  if (descriptor_ < 0) return;
  ::unlink(file_.c_str());
  ::close(descriptor_);
}

void CacheFolder::Draft::write(std::string_view bytes) {
  size_ += bytes.size();
  if (failure_.empty() && size_ > folder_.most_bytes_)
    failure_ = str("it needs more than the folder's limit of ", folder_.most_bytes_, " bytes");
  if (failure_.empty()) digest_.add(bytes);
  try {
    if (failure_.empty()) write_all(descriptor_, bytes);
  } catch (const Fault& fault) {
    failure_ = fault.what();
  }
}

std::int64_t CacheFolder::Draft::add(const void* data, std::size_t bytes) noexcept {
  const std::string_view part(static_cast<const char*>(data), bytes);
  Digest content;
  content.add(part);
  const auto [offset, is_new] = offsets_.try_emplace(content.sum(), size_);
  places_.push_back({offset->second, bytes});
  if (is_new) {
    write(part);
    write(std::string(align_up(size_) - size_, '\0'));
  }
  return part_count() - 1;
}

void CacheFolder::Draft::publish() {
  for (const auto& place : places_) write(bytes_of(place));
  write(bytes_of<std::uint64_t>(places_.size()));
  write(bytes_of(digest_.sum()));
  make_read_only(descriptor_);
  // There is no fsync: what a power cut leaves of the file fails its checksum. Some file systems
  // have no links.
  if (failure_.empty() && ::link(file_.c_str(), entry_.c_str()) != 0 && errno != EEXIST &&
      ::rename(file_.c_str(), entry_.c_str()) != 0) {
    failure_ = last_error();
  }
  if (!failure_.empty()) fail(Code::unavailable, failure_);
  ::unlink(file_.c_str());
  folder_.trim();
}

}  // namespace plait::base
