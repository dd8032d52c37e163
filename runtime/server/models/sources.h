#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "runtime/server/models/config.h"

namespace plait::server {

/// A small file's content. Throws a failure that names it.
std::string read_file(const std::filesystem::path& file);

/// Whether an ONNX file takes token ids with past keys and values, and no encoder's output unless
/// its name tells where the encoder is.
bool is_decoder(const std::filesystem::path& file);

struct Place {
  /// An ONNX file, a folder with one and a tokenizer, or a folder of versions.
  std::filesystem::path path;
  /// Of a model on the hub: its name with the commit, and whether that may have a tokenizer.
  std::string pinned;
  bool has_text = false;
};

/// What the disk holds of one model now.
struct Inventory {
  struct Version {
    std::filesystem::path file;
    /// Covers the version's files, and what config.pbtxt says.
    std::string stamp;
    /// As `hub::locate` takes it. Empty without a tokenizer.
    std::string text_source;
    /// It is in a folder of versions.
    bool is_numbered = false;
  };

  ModelConfig config;
  /// Those that the version policy selects; at least one.
  std::map<std::int64_t, Version> versions;
};

Inventory take_inventory(const Place& place);

/// The files and the model folders that the server was started with. Models are only ever found by
/// listing these, so no name from a client becomes a path.
class Sources {
 public:
  /// Each is `[NAME=]MODEL`. Downloads those on the hub.
  explicit Sources(const std::vector<std::string>& arguments);

  /// The place of each model now, by name.
  std::map<std::string, Place> list() const;

 private:
  std::map<std::string, Place> named_;
  std::vector<std::filesystem::path> folders_;
};

}  // namespace plait::server
