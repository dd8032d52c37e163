// A snapshot is one sealed file in memory (a memfd) with all the files of a model as they were at
// one moment. Whatever takes a model's path, `Core::compile` included, takes `snapshot_path` too,
// in any process that holds the descriptor. External data is then mapped, and so shared, and the
// key in the cache is that of the model itself.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace plait::onnx {

/// The descriptor is closed on exec. Throws a fault that names the model if it cannot be read, or
/// keeps changing. Damage to a model, and external data that is missing, show when it is loaded.
base::Descriptor take_snapshot(const std::filesystem::path& model);

/// Valid in this process while `descriptor` is open. A loaded model does not need that one any
/// more.
std::string snapshot_path(int descriptor);

/// Where a snapshot has its files. The ONNX file comes first.
struct SnapshotIndex {
  struct External {
    std::string location;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  std::string origin;
  std::uint64_t model_size = 0;
  std::vector<External> external;
};

/// Nothing if the file is not a snapshot.
std::optional<SnapshotIndex> read_snapshot_index(const base::File& file);

}  // namespace plait::onnx
