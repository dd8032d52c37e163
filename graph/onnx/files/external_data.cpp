#include "graph/onnx/files/external_data.h"

#include <algorithm>
#include <charconv>

#include "base/fault.h"
#include "graph/onnx/proto/tensor_search.h"

namespace plait::onnx {
namespace {

namespace fs = std::filesystem;
using base::Code;

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

/// In the Hugging Face cache, CACHE/models--X/snapshots/REVISION/ holds only links. They lead to
/// the repository's `blobs`, or to those that the whole cache shares.
bool is_blob_of_snapshot(const fs::path& file, const fs::path& folder) {
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    const fs::path repository = above.parent_path();
    if (above.filename() == "snapshots" && repository.filename().string().starts_with("models--")) {
      return is_inside(file, repository / "blobs") ||
             is_inside(file, repository.parent_path() / "blobs");
    }
  }
  return false;
}

std::uint64_t number_at(const TensorMessage& tensor, std::string_view key, std::uint64_t missing) {
  const auto entry = tensor.external_data.find(key);
  if (entry == tensor.external_data.end()) return missing;
  const std::string_view text = entry->second;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    base::fail(Code::invalid_model, "the ", key, " '", text, "' is not a number of bytes");
  }
  return number;
}

}  // namespace

ExternalFiles external_data_files(const ModelImage& model) try {
  ExternalFiles files;
  files.complete = for_each_tensor(parse_model(model.bytes()), [&](const TensorMessage& tensor) {
    const auto entry = tensor.external_data.find("location");
    if (tensor.is_external && entry != tensor.external_data.end())
      files.names.emplace(entry->second);
  });
  return files;
} catch (const base::Fault&) {
  return {.complete = false};
}

ExternalFiles external_data_files(const fs::path& model) try {
  return external_data_files(*ModelFiles(model).image());
} catch (const base::Fault&) {
  return {.complete = false};
}

bool stays_in_folder(std::string_view location) {
  const fs::path relative(location);
  return !relative.is_absolute() && std::ranges::find(relative, "..") == relative.end() &&
         location.find('\0') == std::string_view::npos;
}

fs::path resolve_external(const fs::path& model, std::string_view location) {
  if (!stays_in_folder(location))
    base::fail(Code::invalid_model, "it must be a relative path inside the model's folder");
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model).parent_path(), error);
  fs::path file = error ? fs::path() : fs::canonical(folder / location, error);
  if (error == std::errc::no_such_file_or_directory) {
    base::fail(Code::not_found, "there is no such file; it belongs beside the model");
  }
  if (error) base::fail(Code::unavailable, error.message());
  if (!is_inside(file, folder) && !is_blob_of_snapshot(file, folder)) {
    base::fail(Code::invalid_model, "it is a link that leads out of the model's folder");
  }
  return file;
}

ir::Bytes load_external(ModelFiles& files, const TensorMessage& tensor, std::size_t size,
                        std::size_t alignment) {
  const auto entry = tensor.external_data.find("location");
  if (entry == tensor.external_data.end()) {
    base::fail(Code::invalid_model, "its external data has no location");
  }
  const std::string_view location = entry->second;
  try {
    const Extent file = files.external(location);
    const std::uint64_t offset = number_at(tensor, "offset", 0);
    const std::uint64_t length = number_at(tensor, "length", size);
    if (length != size) {
      base::fail(Code::invalid_model, "the length is ", length, ", but the shape needs ", size);
    }
    if (offset > file.size || size > file.size - offset) {
      base::fail(Code::invalid_model, "the file is cut off: it has ", file.size, " bytes, and ",
                 size, " are needed from offset ", offset);
    }
    return file.part(offset, size).load(alignment);
  } catch (const base::Fault& fault) {
    base::fail(fault.code(), "external data '", location, "': ", fault.what());
  }
}

}  // namespace plait::onnx
