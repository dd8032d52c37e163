#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "runtime/server/models/config.h"
#include "runtime/server/text/models.h"

namespace plait::server {

/// A small file's content. Throws a failure that names it.
std::string read_file(const std::filesystem::path& file);

/// What the disk holds of one model now.
struct Inventory {
  struct Version {
    std::filesystem::path file;
    /// Covers the version's files, and what config.pbtxt says.
    std::string stamp;
  };

  ModelConfig config;
  /// Those that the version policy selects; at least one.
  std::map<std::int64_t, Version> versions;
};

/// `place` is an ONNX file, or a folder of versions.
Inventory take_inventory(const std::filesystem::path& place);

/// The files and the model folders that the server was started with. Models are only ever found by
/// listing these, so no name from a client becomes a path.
class Sources {
 public:
  /// Each is `[NAME=]MODEL`. Downloads those on the hub.
  explicit Sources(const std::vector<std::string>& arguments);

  /// The place of each model now, by name.
  std::map<std::string, std::filesystem::path> list() const;
  const std::vector<TextModel>& text_models() const { return text_models_; }

 private:
  std::map<std::string, std::filesystem::path> named_;
  std::vector<std::filesystem::path> folders_;
  std::vector<TextModel> text_models_;
};

}  // namespace plait::server
