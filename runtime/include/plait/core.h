#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plait/export.h"
#include "plait/model.h"

namespace plait {

namespace core {
class Plugins;
}  // namespace core

enum class Hint {
  latency,     ///< A lone request gets all cores.
  throughput,  ///< Each request keeps to one core.
};

/// What a device may round the operands of a model's f32 matmuls and convolutions to. Their sums,
/// and the model's inputs and outputs, keep their types. A device that gains nothing ignores it.
enum class Precision {
  f32,   ///< Nothing is rounded: the model runs in its own precision.
  tf32,  ///< The range of f32, with 11 significant bits.
  f16,   ///< 11 significant bits, up to 65,504.
  bf16,  ///< The range of f32, with 8 significant bits.
};

/// The sizes that a dynamic dimension may have, both ends included.
struct DimensionRange {
  std::int64_t least = 0;
  std::int64_t most = std::numeric_limits<std::int64_t>::max();
};

struct CompileOptions {
  /// A name from `Core::devices`, or "auto" for the best one. Several, with commas between them,
  /// each get the whole model and share the requests by load.
  std::string device = "auto";
  /// Whether nodes that the device declines run on `cpu`, with a warning. If not, they are an
  /// error.
  bool fallback = true;
  Hint hint = Hint::latency;
  Precision precision = Precision::f32;
  /// The most threads that the model takes of the process's pool. 0: one per physical core, within
  /// the affinity mask and the cgroup's quota.
  int threads = 0;
  /// The most requests or groups that run at once, dividing the threads. 0: one for each thread.
  int streams = 0;
  /// How many requests may wait for a stream.
  int queue_limit = 1024;
  /// With `Hint::throughput`: how long a request may wait for others to fill its woven group.
  std::chrono::microseconds group_wait{0};
  /// Bounds for dynamic dimensions of the inputs, by the names in `Model::inputs`. A request
  /// outside them fails at once. Equal ends fix the dimension.
  std::map<std::string, DimensionRange> dimensions{};
  /// The outputs to compute, in this order; a value inside the graph may be named too. Empty: all.
  std::vector<std::string> outputs{};
  /// A folder that keeps compiled models, so that the next `compile` of the same content and
  /// options is quick, and processes share its weights. Empty: none.
  std::string cache_dir{};
  /// The most bytes in that folder. The models that were used longest ago make room.
  std::int64_t cache_dir_bytes = std::int64_t{32} << 30;
  /// Time every step, for `Model::profile` and `Model::trace`.
  bool profile = false;
  /// Optimisations to leave out, by the names in `Model::describe`, or "all". For finding faults.
  std::vector<std::string> disabled_passes{};
  /// Whether outputs may be zero at the positions that an attention mask hides, which spares
  /// computing the padding of a batch.
  bool skip_padding = false;
};

struct DeviceInfo {
  std::string name;  ///< As `CompileOptions::device` takes it.
  /// The hardware, or why the device cannot be used.
  std::string description;
  bool available = false;
};

/// Finds plugins and compiles models. Any thread may use it. Models outlive it.
class PLAIT_API Core {
 public:
  /// Looks for plugins in the folders of `PLAIT_PLUGIN_PATH`, then beside the runtime.
  Core();

  std::vector<DeviceInfo> devices() const;

  /// `model` is the path of an ONNX file, or `hf:OWNER/REPO[/FILE]` on the Hugging Face hub.
  Model compile(const std::string& model, const CompileOptions& options = {}) const;

  /// The same for the content of an ONNX file without external data. It is not used afterwards.
  Model compile_bytes(std::span<const std::byte> model, const CompileOptions& options = {}) const;

  /// A copy of a dense tensor in the memory of a GPU, or with "cpu" in the host's.
  Tensor copy(const Tensor& tensor, const std::string& device) const;

 private:
  friend class Generator;

  std::shared_ptr<core::Plugins> plugins_;
};

/// Plait's version, as "MAJOR.MINOR.PATCH".
PLAIT_API std::string_view version() noexcept;

}  // namespace plait
