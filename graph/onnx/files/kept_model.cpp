#include "graph/onnx/files/kept_model.h"

#include <algorithm>

#include "base/fault.h"

namespace plait::onnx {

namespace fs = std::filesystem;

std::shared_ptr<KeptModel> KeptModel::of_file(const fs::path& path) {
  auto kept = std::make_shared<KeptModel>();
  try {
    kept->file_ = std::make_shared<const base::File>(path);
  } catch (const base::Fault&) {
    return kept;
  }
  kept->path_ = fs::absolute(path);
  if (kept->file_->is_sealed()) return kept;
  const std::vector<fs::path> files = files_of_model(kept->path_);
  for (const fs::path& file : std::span(files).subspan(1))
    kept->external_stamps_[file] = base::file_stamp(file);
  return kept;
}

std::shared_ptr<KeptModel> KeptModel::of_bytes(std::string_view bytes) {
  constexpr std::size_t kWorthAFile = 4 << 20;
  auto kept = std::make_shared<KeptModel>();
  if (bytes.size() < kWorthAFile) {
    kept->bytes_ = std::make_shared<const std::string>(bytes);
  } else {
    kept->file_ = std::make_shared<const base::File>(base::temporary_file({&bytes, 1}));
  }
  return kept;
}

void KeptModel::confirm() {
  if (file_ && !path_.empty() && base::file_stamp(path_) != file_->stamp()) file_.reset();
}

void KeptModel::check_unchanged() const {
  const auto is_unchanged = [](const auto& entry) {
    return base::file_stamp(entry.first) == entry.second;
  };
  if (file_ && !file_->has_changed(path_) && std::ranges::all_of(external_stamps_, is_unchanged))
    return;
  base::fail(base::Code::unavailable,
             "the model's files have changed since it was loaded: load it again");
}

void KeptModel::read(const Reader& reader) const {
  if (bytes_) return reader(*bytes_, bytes_, nullptr);
  check_unchanged();
  try {
    ModelFiles files(path_, file_);
    reader(files.image()->bytes(), files.image(), &files);
  } catch (const std::exception&) {
    check_unchanged();
    throw;
  }
  check_unchanged();
}

}  // namespace plait::onnx
