#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace plait::server {

/// A model that may have a tokenizer, and so a place in OpenAI's routes.
struct TextModel {
  std::string name;
  /// Its `hf:` name with a commit, or the absolute path of its ONNX file.
  std::string source;
  /// A decoder is served there alone, so that its weights are in memory once.
  bool is_decoder = false;
  /// Of a path's files when the server started. A commit on the hub cannot change, and has none.
  std::string checksum{};
};

/// The ONNX file of a folder that has one and a tokenizer. Anything else is returned as it is.
std::string text_model_file(const std::string& model);

/// `file` is where `model` is on this machine.
std::optional<TextModel> as_text_model(const std::string& name, const std::string& model,
                                       const std::filesystem::path& file);

}  // namespace plait::server
