#include "graph/onnx/files/model_files.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/digest.h"
#include "base/fault.h"
#include "base/memory.h"
#include "graph/onnx/files/external_data.h"
#include "graph/onnx/files/snapshot.h"

namespace plait::onnx {

namespace fs = std::filesystem;

ir::Bytes Extent::load(std::size_t alignment) const {
  if (mapping && size > 0 && offset % alignment == 0) {
    const std::string_view bytes = mapping->bytes().substr(offset, size);
    // Weights that have been packed should no longer count as this process's memory.
    return {reinterpret_cast<const std::byte*>(bytes.data()),
            [owner = mapping, bytes](const std::byte*) { owner->release(bytes); }};
  }
  const std::shared_ptr<std::byte> copy = base::allocate(size);
  file->read(offset, {copy.get(), size});
  return copy;
}

void Extent::for_each_piece(const std::function<void(std::string_view)>& visit) const {
  constexpr std::uint64_t kPiece = 256 << 10;
  std::string piece;
  for (std::uint64_t done = 0; done < size; done += kPiece) {
    piece.resize(std::min(kPiece, size - done));
    file->read(offset + done, std::as_writable_bytes(std::span(piece)));
    visit(piece);
  }
}

ModelFiles::ModelFiles(const fs::path& model, std::shared_ptr<const base::File> opened)
    : path_(model.empty() ? model : fs::absolute(model)), origin_(model) {
  const std::shared_ptr<const base::File> file = opened ? std::move(opened) : open(path_);
  model_ = {.file = file, .size = file->size()};
  if (const std::optional<SnapshotIndex> index = read_snapshot_index(*file)) {
    const Extent whole{file, std::make_shared<const base::MappedFile>(*file), 0, file->size()};
    is_snapshot_ = true;
    origin_ = index->origin;
    model_ = whole.part(0, index->model_size);
    for (const auto& [location, offset, size] : index->external)
      external_.emplace(location, whole.part(offset, size));
  }
  image_ = std::make_shared<const ModelImage>(*file, model_.size);
}

std::shared_ptr<const base::File> ModelFiles::open(const fs::path& path) {
  auto file = std::make_shared<const base::File>(path);
  if (!file->is_sealed()) stamps_.try_emplace(path, file->stamp());
  return file;
}

Extent ModelFiles::external(std::string_view location) {
  if (const auto found = external_.find(location); found != external_.end()) return found->second;
  if (is_snapshot_) {
    base::fail(base::Code::not_found,
               "there is no such file, or it cannot be read; it belongs beside the model");
  }
  const std::shared_ptr<const base::File> file = open(resolve_external(path_, location));
  external_ = {{std::string(location), {.file = file, .size = file->size()}}};
  return external_.begin()->second;
}

bool ModelFiles::have_changed() const {
  return std::ranges::any_of(
      stamps_, [](const auto& opened) { return base::file_stamp(opened.first) != opened.second; });
}

void read_unchanged(const fs::path& model, const std::function<void(ModelFiles&)>& read) {
  constexpr int kTries = 3;
  for (int tries = 0; tries < kTries; ++tries) {
    std::this_thread::sleep_for(tries * std::chrono::milliseconds(100));
    ModelFiles files(model);
    try {
      read(files);
      if (!files.have_changed()) return;
    } catch (const std::exception&) {
      if (!files.have_changed()) throw;
    }
  }
  base::fail(base::Code::unavailable, "its files keep changing while they are read");
}

std::vector<fs::path> files_of_model(const fs::path& model) {
  std::vector<fs::path> files{model};
  for (const std::string& location : external_data_files(model).names) {
    if (stays_in_folder(location)) files.push_back(model.parent_path() / location);
  }
  return files;
}

std::string model_stamp(const fs::path& model) {
  std::string stamp;
  for (const fs::path& file : files_of_model(model)) stamp += base::file_stamp(file);
  return stamp;
}

std::string model_checksum(const std::filesystem::path& model) {
  base::Digest digest;
  const auto add_file = [&](const Extent& file) {
    digest.add_field(std::to_string(file.size));
    file.for_each_piece([&](std::string_view piece) { digest.add(piece); });
  };
  read_unchanged(model, [&](ModelFiles& files) {
    digest = base::Digest();
    add_file(files.model());
    const auto [names, complete] = external_data_files(*files.image());
    if (!complete) base::fail(base::Code::invalid_model, "the model is damaged");
    for (const std::string& name : names) add_file(files.external(name));
  });
  return digest.hex();
}

}  // namespace plait::onnx
