// A model is an ONNX file and the files beside it that hold its external data. Anyone may overwrite
// or shorten those at any time, so they are read and never mapped, and a load ends by checking that
// none has changed. Only a snapshot (graph/onnx/files/snapshot.h), which cannot change, is mapped.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/mapped_file.h"
#include "graph/ir/bytes.h"
#include "graph/onnx/files/model_image.h"

namespace plait::onnx {

/// A run of bytes in a file.
struct Extent {
  std::shared_ptr<const base::File> file;
  /// Of all of `file`. Null unless that is sealed.
  std::shared_ptr<const base::MappedFile> mapping;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  Extent part(std::uint64_t start, std::uint64_t count) const {
    return {file, mapping, offset + start, count};
  }
  /// The bytes, which stay as they are whatever becomes of the file: mapped if it is sealed and
  /// they have that alignment there, else a copy.
  ir::Bytes load(std::size_t alignment) const;
  /// Shows all the bytes in order, few enough at a time to stay in the CPU's cache.
  void for_each_piece(const std::function<void(std::string_view)>& visit) const;
};

/// The files of a model, or of its snapshot, while one thread loads it. Faults give the cause but
/// not the model's path.
class ModelFiles {
 public:
  /// `opened` is the ONNX file, if it is open already.
  explicit ModelFiles(const std::filesystem::path& model,
                      std::shared_ptr<const base::File> opened = {});

  /// For messages: the path, or for a snapshot the one that it was taken from.
  const std::string& origin() const { return origin_; }
  /// The ONNX file.
  const Extent& model() const { return model_; }
  /// The same for the parser. It may outlive this.
  const std::shared_ptr<const ModelImage>& image() const { return image_; }

  /// The file that the model calls `location`, under the rules of `resolve_external`.
  Extent external(std::string_view location);

  /// Whether a file that has been opened has since been written to or replaced.
  bool have_changed() const;

 private:
  std::shared_ptr<const base::File> open(const std::filesystem::path& path);

  std::filesystem::path path_;
  std::string origin_;
  std::map<std::filesystem::path, std::string> stamps_;
  Extent model_;
  std::shared_ptr<const ModelImage> image_;
  bool is_snapshot_ = false;
  /// By location: all of a snapshot's, or the last that was opened, as there may be thousands.
  std::map<std::string, Extent, std::less<>> external_;
};

/// Calls `read` on the model's files, and again if they change meanwhile, so that what it last read
/// is of one model. Throws what that call threw, or a fault if they keep changing.
void read_unchanged(const std::filesystem::path& model,
                    const std::function<void(ModelFiles&)>& read);

/// The ONNX file, and then each file of external data that it names and may use, there or not.
std::vector<std::filesystem::path> files_of_model(const std::filesystem::path& model);

/// Differs once any of those has been written to, replaced, made or removed.
std::string model_stamp(const std::filesystem::path& model);

/// Of the content of all those files. Throws if one cannot be read.
std::string model_checksum(const std::filesystem::path& model);

}  // namespace plait::onnx
