#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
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

/// Its model.onnx, else the decoder of an encoder-decoder; each in onnx/ or in the folder itself.
std::optional<std::filesystem::path> onnx_file_in(const std::filesystem::path& folder);

/// `model` is a folder, an ONNX file in it or in its onnx/, or an `hf:` name. Throws `Error`.
ModelPlace locate(const std::string& model);

/// Whether one of an ONNX file's inputs has `part` in its name. False if the file is damaged.
bool has_input(const std::filesystem::path& file, std::string_view part);

/// The local paths of the graphs that generate, after any download. The first is the decoder with a
/// KV cache, and any others are its `encoder_decoder_files`. `place` may name any one of them.
std::vector<std::filesystem::path> generator_files(const ModelPlace& place,
                                                   const Progress& progress = {});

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
