#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "graph/onnx/mapped_file.h"
#include "graph/onnx/messages.h"

namespace plait::onnx {

/// The files beside a model that hold its weights. Each is mapped once.
class ExternalData {
 public:
  explicit ExternalData(const std::filesystem::path& model);

  struct Part {
    std::shared_ptr<const MappedFile> file;
    std::string_view bytes;
  };

  /// The `size` bytes of an external tensor. A model must not be able to read any file that the
  /// process can, so this refuses a file outside the model's folder.
  Part find(const TensorMessage& tensor, std::size_t size);

  /// The file at `location`, under that rule.
  std::filesystem::path resolve(std::string_view location) const;

 private:
  std::filesystem::path folder_;
  std::map<std::string_view, std::shared_ptr<const MappedFile>> files_;
};

struct ExternalFiles {
  /// Relative to the model's folder, and unchecked.
  std::set<std::string> names;
  /// False for a damaged model. It may still load, if the damage is in a node that nothing uses.
  bool complete = true;
};

/// The files in which a model says that it keeps tensors.
ExternalFiles external_data_files(const std::filesystem::path& model);

}  // namespace plait::onnx
