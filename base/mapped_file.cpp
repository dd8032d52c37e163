#include "base/mapped_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

namespace plait::base {

MappedFile::MappedFile(const File& file) : size_(file.size()) {
  if (size_ == 0) return;
  address_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address_ == MAP_FAILED) fail_with_errno(errno);
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) ::munmap(address_, size_);
}

void MappedFile::release(std::string_view part) const {
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  if (part.size() < page) return;
  const auto offset = static_cast<std::size_t>(part.data() - bytes().data());
  const std::size_t first = offset / page * page;
  ::madvise(static_cast<char*>(address_) + first, offset + part.size() - first, MADV_DONTNEED);
}

}  // namespace plait::base
