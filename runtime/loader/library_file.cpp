#include "runtime/loader/library_file.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <fstream>

#include "base/fault.h"

namespace plait::core {
namespace {

using Header = ElfW(Ehdr);

const Header& own_header() {
  Dl_info info{};
  dladdr(reinterpret_cast<const void*>(&own_header), &info);
  return *static_cast<const Header*>(info.dli_fbase);
}

template <class Record>
bool read_at(std::ifstream& in, std::uintmax_t offset, Record& record) {
  in.seekg(static_cast<std::streamoff>(offset));
  return !in.read(reinterpret_cast<char*>(&record), sizeof record).fail();
}

}  // namespace

void check_library_file(const std::filesystem::path& file) {
  const auto reject = [](const auto&... parts) { base::fail(base::Code::unavailable, parts...); };
  std::error_code error;
  if (!is_regular_file(file, error)) reject(error ? error.message() : "it is not a file");
  const std::uintmax_t size = file_size(file, error);
  std::ifstream in(file, std::ios::binary);
  if (!in) reject(std::strerror(errno));
  Header header{};
  if (!read_at(in, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    reject("it is not a shared library");
  const Header& own = own_header();
  if (header.e_machine != own.e_machine || header.e_ident[EI_CLASS] != own.e_ident[EI_CLASS])
    reject("it was built for another kind of CPU");
  for (std::size_t i = 0; i < header.e_phnum; ++i) {
    ElfW(Phdr) segment{};
    if (!read_at(in, header.e_phoff + i * sizeof segment, segment) ||
        (segment.p_type == PT_LOAD && segment.p_offset + segment.p_filesz > size)) {
      reject("it is cut short, at ", size, " bytes");
    }
  }
}

}  // namespace plait::core
