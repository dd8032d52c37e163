#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "plugins/gpu/recording.h"

namespace plait::gpu {

/// The graph for recordings with the same programs and allocations, and the same calls of routines.
/// A kernel whose arguments have varied reads them from the table, and gets a grid with room to
/// spare. The others keep theirs as parameters, which are faster.
class Replay {
 public:
  /// Gives the commands the forms that the graph has, or will have.
  void adapt(std::span<Command> commands);
  /// Queues them, as a graph once they have come back often enough.
  void launch(Recording& recording, const std::byte* table, DriverQueue& queue);

 private:
  struct Form {
    bool varies = false;
    std::int64_t grid = 0;
    /// Unless it varies.
    std::vector<std::int64_t> row;
  };

  std::vector<Form> forms_;
  const std::byte* table_ = nullptr;
  int runs_before_capture_ = 2;
  std::unique_ptr<const Graph> graph_;
};

/// Those that one queue has met lately.
class Replays {
 public:
  /// Null if the commands are too few. It lasts until the next call.
  Replay* find(std::span<const Command> commands);

 private:
  struct Known {
    Replay replay;
    std::size_t last_use = 0;
  };

  std::map<std::vector<std::int64_t>, Known> known_;
  std::vector<std::int64_t> key_;
  std::size_t clock_ = 0;
};

}  // namespace plait::gpu
