#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plait/request.h"
#include "runtime/process/memory_limit.h"
#include "runtime/server/protocol/failure.h"

// Where models run: in this process, or in workers. Any thread may call all of this.
namespace plait::server {

/// As in config.pbtxt. An instance is one of Plait's streams.
struct InstanceGroup {
  enum class Kind : std::uint8_t { automatic, gpu, cpu, model };
  static constexpr std::array<std::string_view, 4> kKinds{"KIND_AUTO", "KIND_GPU", "KIND_CPU",
                                                          "KIND_MODEL"};

  Kind kind = Kind::automatic;
  int count = 0;  ///< On each of its devices; 0 for the default.
  std::vector<std::int64_t> gpus;
};

struct ModelSpec {
  std::string path;
  std::vector<InstanceGroup> instance_groups;
  std::vector<std::string> outputs;  ///< Empty: all.
};

/// An input or an output. Sizes that vary are -1.
struct Port {
  std::string name;
  DataType type = DataType::f32;
  std::optional<Shape> shape;  ///< Nothing where the rank is open.
  bool optional = false;
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Inputs with a default. Clients may give only those that config.pbtxt lists.
  std::vector<Port> defaults;
};

struct Outcome {
  std::optional<Failure> failure;
  Tensors outputs;
  Timing timing;
  /// In place of outputs, from a text route.
  std::string text;
};

/// A loaded model. Dropping it never waits; keep it until its requests have ended.
class Runnable {
 public:
  using Done = std::function<void(Outcome)>;
  using Cancel = std::function<void()>;

  virtual ~Runnable() = default;

  virtual const Ports& ports() const = 0;
  /// Never waits. `done` is called exactly once, on any thread, perhaps within this call or within
  /// the `Cancel`, so hold no lock in either. A higher `priority` goes first.
  virtual Cancel submit(const Tensors& inputs, int priority, Done done) = 0;
  /// How many requests wait for a stream.
  virtual int queued() const = 0;
  /// Throws the cause if requests would fail at once.
  virtual void check_ready() const {}
};

struct WorkerCounts {
  int ready = 0;
  std::int64_t replaced = 0;
};

class Executor {
 public:
  virtual ~Executor() = default;

  /// Returns once the model can serve, or throws. It then needs its files no more.
  virtual std::shared_ptr<Runnable> load(const ModelSpec& spec) = 0;
  /// Nothing if there are no workers.
  virtual std::optional<WorkerCounts> workers() const { return std::nullopt; }
  /// By worker, as of the last pings; or for this process alone.
  virtual std::vector<std::vector<core::MemoryUse>> memory() const { return {core::memory_use()}; }
  /// Sets the bytes that its processes have together.
  virtual void limit_memory(std::size_t /*bytes*/) {}
  /// Returns once every `Done` has. Cancel the requests, and drop the models, first.
  virtual void close() = 0;
};

}  // namespace plait::server
