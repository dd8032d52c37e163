#include "graph/onnx/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "graph/ir/fault.h"

namespace plait::onnx {
namespace {

using ir::Code;

[[noreturn]] void fail_with(int error) {
  if (error == ENOENT || error == ENOTDIR) ir::fail(Code::not_found, "there is no such file");
  ir::fail(error == ENOMEM ? Code::out_of_memory : Code::unavailable,
           std::generic_category().message(error));
}

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  explicit Descriptor(const std::filesystem::path& path)
      : number_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number_ < 0) fail_with(errno);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  const Descriptor file(path);
  struct stat status{};
  if (::fstat(file.number(), &status) != 0) fail_with(errno);
  if (S_ISDIR(status.st_mode)) ir::fail(Code::invalid_model, "it is a directory, not a file");
  if (!S_ISREG(status.st_mode)) ir::fail(Code::invalid_model, "it is not a regular file");
  size_ = static_cast<std::size_t>(status.st_size);
  if (size_ == 0) return;
  address_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address_ == MAP_FAILED) fail_with(errno);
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

}  // namespace plait::onnx
