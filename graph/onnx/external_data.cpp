#include "graph/onnx/external_data.h"

#include <algorithm>
#include <charconv>

#include "graph/ir/fault.h"

namespace plait::onnx {
namespace {

namespace fs = std::filesystem;
using ir::Code;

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
    ir::fail(Code::invalid_model, "the ", key, " '", text, "' is not a number of bytes");
  }
  return number;
}

/// Finds external tensors at any depth of subgraphs.
class Search {
 public:
  explicit Search(std::set<std::string>& files) : files_(files) {}

  void through(const ModelMessage& model) {
    visit(model.graph);
    for (const FunctionMessage& function : model.functions) {
      visit(function.body);
      for (const AttributeMessage& attribute : function.defaults) visit(attribute);
    }
    while (!subgraphs_.empty()) {
      const GraphMessage graph = parse_graph(subgraphs_.back());
      subgraphs_.pop_back();
      visit(graph);
    }
  }

 private:
  void visit(const TensorMessage& tensor) {
    const auto entry = tensor.external_data.find("location");
    if (tensor.is_external && entry != tensor.external_data.end()) files_.emplace(entry->second);
  }

  void visit(const AttributeMessage& attribute) {
    if (attribute.kind == AttributeKind::tensor) visit(parse_tensor(attribute.bytes));
    if (attribute.kind == AttributeKind::graph) subgraphs_.push_back(attribute.bytes);
  }

  void visit(const GraphMessage& graph) {
    for (const TensorMessage& tensor : graph.initializers) visit(tensor);
    for (const NodeMessage& node : graph.nodes) {
      for (const AttributeMessage& attribute : node.attributes) visit(attribute);
    }
  }

  std::set<std::string>& files_;
  std::vector<std::string_view> subgraphs_;
};

}  // namespace

ExternalFiles external_data_files(const fs::path& model) {
  ExternalFiles files;
  try {
    const MappedFile file(model);
    Search(files.names).through(parse_model(file.bytes()));
  } catch (const ir::Fault&) {
    files.complete = false;
  }
  return files;
}

ExternalData::ExternalData(const fs::path& model) : folder_(fs::absolute(model).parent_path()) {}

fs::path ExternalData::resolve(std::string_view location) const {
  const fs::path relative(location);
  if (relative.is_absolute() || std::ranges::find(relative, "..") != relative.end() ||
      location.find('\0') != std::string_view::npos) {
    ir::fail(Code::invalid_model, "it must be a relative path inside the model's folder");
  }
  std::error_code error;
  const fs::path folder = fs::canonical(folder_, error);
  fs::path file = error ? fs::path() : fs::canonical(folder / relative, error);
  if (error == std::errc::no_such_file_or_directory) {
    ir::fail(Code::not_found, "there is no such file; it belongs beside the model");
  }
  if (error) ir::fail(Code::unavailable, error.message());
  if (!is_inside(file, folder) && !is_blob_of_snapshot(file, folder)) {
    ir::fail(Code::invalid_model, "it is a link that leads out of the model's folder");
  }
  return file;
}

ExternalData::Part ExternalData::find(const TensorMessage& tensor, std::size_t size) {
  const auto entry = tensor.external_data.find("location");
  if (entry == tensor.external_data.end()) {
    ir::fail(Code::invalid_model, "its external data has no location");
  }
  const std::string_view location = entry->second;
  try {
    auto& file = files_[location];
    if (!file) file = std::make_shared<const MappedFile>(resolve(location));
    const std::string_view bytes = file->bytes();
    const std::uint64_t offset = number_at(tensor, "offset", 0);
    const std::uint64_t length = number_at(tensor, "length", size);
    if (length != size) {
      ir::fail(Code::invalid_model, "the length is ", length, ", but the shape needs ", size);
    }
    if (offset > bytes.size() || size > bytes.size() - offset) {
      ir::fail(Code::invalid_model, "the file is cut off: it has ", bytes.size(), " bytes, and ",
               size, " are needed from offset ", offset);
    }
    return {file, bytes.substr(offset, size)};
  } catch (const ir::Fault& fault) {
    ir::fail(fault.code(), "external data '", location, "': ", fault.what());
  }
}

}  // namespace plait::onnx
