// Where a model keeps the tensors that are not in its ONNX file.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "graph/onnx/files/model_files.h"
#include "graph/onnx/proto/messages.h"

namespace plait::onnx {

/// Whether `location`, links aside, is a path inside a model's folder.
bool stays_in_folder(std::string_view location);

/// The file that the model at `model` calls `location`. A model must not be able to read any file
/// that the process can, so this refuses a file outside the model's folder.
std::filesystem::path resolve_external(const std::filesystem::path& model,
                                       std::string_view location);

/// The `size` bytes of an external tensor, as `Extent::load` gives them.
ir::Bytes load_external(ModelFiles& files, const TensorMessage& tensor, std::size_t size,
                        std::size_t alignment);

struct ExternalFiles {
  /// Relative to the model's folder, and unchecked.
  std::set<std::string> names;
  /// False for a damaged model. It may still load, if the damage is in a node that nothing uses.
  bool complete = true;
};

/// The files in which a model says that it keeps tensors.
ExternalFiles external_data_files(const std::filesystem::path& model);
ExternalFiles external_data_files(const ModelImage& model);

}  // namespace plait::onnx
