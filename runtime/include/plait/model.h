#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "plait/export.h"
#include "plait/request.h"
#include "plait/tensor.h"

namespace plait {

namespace core {
class CompiledModel;
}  // namespace core

/// One axis of a model's input or output.
struct Dimension {
  /// The size, or -1 where it varies between requests.
  std::int64_t size = -1;
  /// Where it varies, a symbol such as "batch", or an expression over symbols. Empty for an
  /// output's size that the inputs' shapes do not decide.
  std::string name;
};

struct TensorInfo {
  std::string name;
  DataType type = DataType::f32;
  std::vector<Dimension> shape{};
  /// False, with `shape` empty, where the rank is open, and for all but plain tensors.
  bool has_shape = true;
  bool is_sequence = false;
  /// It may be `Tensor::none()`. Such an input may also be left out.
  bool is_optional = false;
  /// Known only for a map, or a sequence of maps. `type` is then that of the values.
  DataType key_type = DataType::unknown;
};

struct InferOptions {
  /// A request of higher priority goes first, and takes cores from running ones of any model.
  int priority = 0;

  /// An output that is named here is written to the start of that tensor, which must be writable,
  /// have its type and at least its number of elements, and overlap no input. The result then
  /// shares that memory, and has the output's own shape. After a failure the buffers may hold
  /// anything.
  Tensors buffers{};
};

struct SubmitOptions {
  /// Called exactly once, when the request has succeeded, failed or been cancelled; `get` then does
  /// not block. It runs on one of Plait's threads, or on the thread that submitted or cancelled
  /// a request that never ran. It may submit, wait for other requests, drop the model, and throw.
  std::function<void(const Pending&)> on_done{};

  /// When the queue is full, `submit` waits for room; with `false` the request fails at once with
  /// `ErrorCode::queue_full`. In a callback, `true` puts the request in past the limit instead.
  bool wait_for_room = true;

  /// As in `InferOptions`.
  int priority = 0;
  Tensors buffers{};
};

/// What one step of a compiled model has cost so far.
struct StepProfile {
  std::string node;  ///< The name of the step's first node in the ONNX file.
  std::string device;
  std::string kernel;
  std::int64_t calls = 0;  ///< One call may serve several woven requests.
  double seconds = 0;
  double flops = 0;  ///< Two for each multiply-add, over all calls; 0 where not counted.
  /// The f32 operations a second that a stream can do at most, as measured; 0 if unknown.
  double peak = 0;
};

/// A compiled model. Any thread may use it, and copies refer to the same model. Dropping the last
/// copy waits for the requests in flight, unless a callback does it; they finish either way.
class PLAIT_API Model {
 public:
  const std::vector<TensorInfo>& inputs() const noexcept;
  const std::vector<TensorInfo>& outputs() const noexcept;

  /// The further inputs that have a default in the file. They are constants, and a request that
  /// gives one runs a variant of the model.
  const std::vector<TensorInfo>& inputs_with_defaults() const noexcept;

  /// The file's `metadata_props`.
  const std::map<std::string, std::string>& metadata() const noexcept;

  /// Runs one request and returns its outputs in the model's order.
  Tensors infer(const Tensors& inputs, const InferOptions& options = {}) const;

  /// Queues one request. Every error, a bad input included, arrives through the result. The inputs'
  /// elements are not copied: leave them unchanged until the request has finished.
  Pending submit(const Tensors& inputs, SubmitOptions options = {}) const;

  Request create_request() const;

  /// How many requests, or woven groups of requests, run at once.
  int streams() const noexcept;

  /// How many requests wait for a stream now.
  int queued() const;

  /// A report for people: which device runs what and why, the kernels, and the IR after the passes.
  /// Its format may change.
  std::string describe() const;

  /// The cost of each step, in running order. Empty without `CompileOptions::profile`.
  std::vector<StepProfile> profile() const;

  /// The last 100,000 groups and kernels of each stream, as JSON for Perfetto or chrome://tracing.
  /// It has none without `CompileOptions::profile`.
  std::string trace() const;

 private:
  friend class core::CompiledModel;
  explicit Model(std::shared_ptr<core::CompiledModel> model) : model_(std::move(model)) {}

  std::shared_ptr<core::CompiledModel> model_;
};

}  // namespace plait
