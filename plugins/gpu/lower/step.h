// The one kind of step that a GPU has: some programs, and a function from sizes to their launches.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "kernels/gpu/printer.h"
#include "plugins/gpu/launch.h"
#include "plugins/sdk/backend/kernel.h"

namespace plait::gpu::steps {

/// An argument of a launch, which gets its address when the step runs. By default it is null.
struct Buffer {
  enum class Kind : std::uint8_t { none, input, output, constant, scratch, fault };

  Kind kind = Kind::none;
  std::int64_t index = 0;
  std::int64_t offset = 0;

  /// That many bytes further on.
  Buffer from(std::int64_t bytes) const { return {kind, index, offset + bytes}; }
};
constexpr Buffer input(std::int64_t index) { return {Buffer::Kind::input, index}; }
inline constexpr Buffer kOutput{Buffer::Kind::output};
/// As a launch's last buffer. The step's tag follows the scalars.
inline constexpr Buffer kFault{Buffer::Kind::fault};

/// What a step does for one request or group.
struct Launches {
  struct Launch {
    int program = 0;
    std::vector<Buffer> buffers;
    kernels::Grid grid;
    /// As `Launcher::launch` takes it.
    int phase = 0;
  };

  /// After the earlier ones.
  void add(int program, std::vector<Buffer> buffers, kernels::Grid grid);
  /// Declares that none of them needs another.
  void run_side_by_side();
  /// Memory of its own for this request's launches.
  Buffer scratch(std::int64_t bytes);

  std::vector<Launch> launches;
  std::int64_t scratch_bytes = 0;
};

class LaunchStep {
 public:
  /// A stream keeps what this gave for recent shapes, so nothing else may decide it.
  using Planner = std::function<void(Launches&, const sdk::Shapes&)>;

  // While compiling. Each returns the name by which launches refer to what it keeps.
  int keep(std::shared_ptr<const Program> program);
  Buffer keep(ir::Bytes uploaded);
  void set_planner(Planner planner) { planner_ = std::move(planner); }

  /// The request's clone of the parameters is its row in the queue's recording.
  void launch(const sdk::Shapes& shapes, const sdk::Bindings& io, sdk::Workspace& workspace) const;

 private:
  std::vector<std::shared_ptr<const Program>> programs_;
  std::vector<ir::Bytes> constants_;
  Planner planner_;
};

}  // namespace plait::gpu::steps
