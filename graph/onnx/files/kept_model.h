#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "graph/onnx/files/model_files.h"

namespace plait::onnx {

/// The way back to a model for the few requests that need it imported anew, without a second copy
/// of its weights in memory. Any thread may use it.
class KeptModel {
 public:
  /// Holds the ONNX file open, so that it may be deleted or replaced. Make it before the model is
  /// loaded, and call `confirm` after. A file that cannot be opened shows only in `read`.
  static std::shared_ptr<KeptModel> of_file(const std::filesystem::path& path);
  /// A large model goes to a temporary file.
  static std::shared_ptr<KeptModel> of_bytes(std::string_view bytes);

  /// Lets go of the file if another has been loaded in its place.
  void confirm();

  /// `files` is null for a model in memory.
  using Reader = std::function<void(std::string_view bytes, std::shared_ptr<const void> owner,
                                    ModelFiles* files)>;
  /// Throws if a file has been written to, or one of external data has gone.
  void read(const Reader& reader) const;

 private:
  void check_unchanged() const;

  std::shared_ptr<const std::string> bytes_;
  std::filesystem::path path_;
  std::shared_ptr<const base::File> file_;
  std::map<std::filesystem::path, std::string> external_stamps_;
};

}  // namespace plait::onnx
