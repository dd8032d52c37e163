// The files start on cache lines. After them come the index, its size and a mark.
#include "graph/onnx/files/snapshot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/fault.h"
#include "graph/ir/archive.h"
#include "graph/onnx/files/external_data.h"
#include "graph/onnx/files/model_files.h"

namespace plait::onnx {
namespace {

/// "PlaitSn1"
constexpr std::uint64_t kMark = 0x316e537469616c50;
using Trailer = std::array<std::uint64_t, 2>;

class Writer {
 public:
  Writer() : memory_(::memfd_create("plait-model", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {}

  /// Returns the offset.
  std::uint64_t add(const Extent& file) {
    const std::uint64_t offset = size_ = base::align_up(size_);
    file.for_each_piece([&](std::string_view piece) { write(piece); });
    return offset;
  }

  base::Descriptor seal(const SnapshotIndex& index) && {
    ir::ArchiveWriter archive;
    const auto number = [&](std::uint64_t value) {
      archive.number(static_cast<std::int64_t>(value));
    };
    archive.text(index.origin);
    number(index.model_size);
    archive.list(index.external, [&](const SnapshotIndex::External& file) {
      archive.text(file.location);
      number(file.offset);
      number(file.size);
    });
    number(archive.bytes().size());
    number(kMark);
    write(archive.bytes());
    constexpr int kSeals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
    if (::fcntl(memory_.number(), F_ADD_SEALS, kSeals) != 0) base::fail_with_errno(errno);
    return std::move(memory_);
  }

 private:
  void write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count =
          ::pwrite(memory_.number(), bytes.data(), bytes.size(), static_cast<off_t>(size_));
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) base::fail_with_errno(errno);
      size_ += static_cast<std::uint64_t>(count);
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
  }

  base::Descriptor memory_;
  std::uint64_t size_ = 0;
};

/// No node may need it, and the importer says so if one does.
std::optional<Extent> find_external(ModelFiles& files, const std::string& location) {
  try {
    return files.external(location);
  } catch (const base::Fault& fault) {
    if (fault.code() == base::Code::not_found || fault.code() == base::Code::invalid_model)
      return {};
    base::fail(fault.code(), "external data '", location, "': ", fault.what());
  }
}

base::Descriptor copy_and_seal(ModelFiles& files) {
  Writer writer;
  SnapshotIndex index{.origin = files.origin(), .model_size = files.model().size};
  writer.add(files.model());
  for (const std::string& location : external_data_files(*files.image()).names) {
    if (const std::optional<Extent> file = find_external(files, location))
      index.external.push_back({location, writer.add(*file), file->size});
  }
  return std::move(writer).seal(index);
}

}  // namespace

base::Descriptor take_snapshot(const std::filesystem::path& model) try {
  std::vector<base::Descriptor> taken;
  read_unchanged(model, [&](ModelFiles& files) {
    taken.clear();
    taken.push_back(copy_and_seal(files));
  });
  return std::move(taken.front());
} catch (const base::Fault& fault) {
  base::fail(fault.code(), "cannot load '", model.string(), "': ", fault.what());
}

std::string snapshot_path(int descriptor) { return base::str("/proc/self/fd/", descriptor); }

std::optional<SnapshotIndex> read_snapshot_index(const base::File& file) {
  Trailer trailer{};
  if (!file.is_sealed() || file.size() < sizeof(trailer)) return std::nullopt;
  const std::uint64_t end = file.size() - sizeof(trailer);
  file.read(end, std::as_writable_bytes(std::span(trailer)));
  const auto [size, mark] = trailer;
  if (mark != kMark || size > end) return std::nullopt;
  std::string bytes(size, '\0');
  file.read(end - size, std::as_writable_bytes(std::span(bytes)));

  ir::ArchiveReader archive(bytes);
  const auto number_up_to = [&](std::uint64_t most) {
    const auto value = static_cast<std::uint64_t>(archive.number());
    if (value > most) base::fail(base::Code::invalid_model, "the snapshot's index is damaged");
    return value;
  };
  SnapshotIndex index{std::string(archive.text()), number_up_to(end)};
  index.external = archive.list([&] {
    SnapshotIndex::External external{std::string(archive.text()), number_up_to(end)};
    external.size = number_up_to(end - external.offset);
    return external;
  });
  return index;
}

}  // namespace plait::onnx
