#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "graph/shape/dim_program.h"
#include "runtime/conform/watch.h"

namespace plait::conform {

/// A device's program, with the sizes of its buffers.
struct WatchedProgram {
  struct Port {
    std::size_t element_size;
    /// The register of its number of elements.
    int count;
  };

  /// Compiles `args.graph` on the watched device. Throws the device's failure.
  WatchedProgram(Watch& owner, const PlaitCompileArgs& args);

  Watch& watch;
  const PlaitPlugin& plugin;
  std::size_t symbol_count;
  ir::DimProgram dims;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// What the device was lent. It is kept, so that a late read finds NaN and not chance.
  std::vector<std::shared_ptr<std::byte>> lent;
  std::unique_ptr<PlaitProgram, void (*)(PlaitProgram*)> real;
};

}  // namespace plait::conform
