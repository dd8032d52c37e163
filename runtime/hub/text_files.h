#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "plait/error.h"
#include "runtime/hub/hub.h"

// The files that a text model has besides its ONNX file, on the hub or in a folder.
namespace plait::hub {

struct ModelPlace {
  /// For messages: the folder as it was named, or "OWNER/REPO".
  std::string label;
  /// An absolute path, or an `hf:` name with its commit.
  std::string onnx;
  /// Without links, which may be moved to another model between two files. Empty on the hub.
  std::filesystem::path folder;
};

/// The folder's onnx/model.onnx, else its model.onnx.
std::optional<std::filesystem::path> onnx_file_in(const std::filesystem::path& folder);

/// `model` is a folder, an ONNX file in it or in its onnx/, or an `hf:` name. Throws `Error`.
ModelPlace locate(const std::string& model);

/// As `find_file`. A link that leads nowhere is a file that is damaged, not one that is absent.
std::optional<std::filesystem::path> find_text_file(const ModelPlace& place,
                                                    const std::string& name,
                                                    const Progress& progress = {});

struct TextFile {
  std::string name;
  std::optional<std::filesystem::path> path;
  /// Why it is not known whether the model has it.
  std::optional<Error> error;
};

/// Each file that its text routes may read, there or not, after any download. Empty if the model is
/// known to have no tokenizer.
std::vector<TextFile> text_files(const ModelPlace& place, const Progress& progress = {});

}  // namespace plait::hub
