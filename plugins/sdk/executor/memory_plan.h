#pragma once

#include <cstdint>
#include <vector>

#include "graph/shape/dim_program.h"
#include "plugins/sdk/backend/lowering.h"

namespace plait::sdk {

/// Where a value's elements are while a group runs.
struct Place {
  enum class Kind : std::uint8_t { nowhere, constant, input, output, slot };

  Kind kind = Kind::nowhere;
  /// Which constant (by its value), graph input, graph output or slot.
  int index = 0;
  /// The register that holds the size in bytes for one request.
  int bytes = 0;
  /// Which of `MemoryPlan::caches` it is, or -1.
  int cache = -1;
};

struct Copy {
  Place to;
  Place from;
};

/// An input that may hold a KV cache. Its slot is needed only if it does not lie on the device.
struct CachePort {
  Place port;
  int slot = 0;
};

/// Assigns values to slots of the arena. The assignment holds for all shapes: only the slots' sizes
/// are computed for each group. In a slot, the members' tensors lie end to end without padding, so
/// that a woven step sees one matrix.
struct MemoryPlan {
  /// By value.
  std::vector<Place> places;
  /// For each slot, the registers of the different sizes that it must hold, but for `caches`.
  std::vector<std::vector<int>> slots;
  /// Inputs that must be packed before the first step.
  std::vector<Copy> copies_in;
  /// Outputs that no step writes in the caller's memory.
  std::vector<Copy> copies_out;
  std::vector<CachePort> caches;
};

struct MemoryRules {
  /// Values that are never alive at once share a slot.
  bool reuse = true;
  /// Every input and output gets a slot, since it may be on the host.
  bool pack_ports = false;
};

/// The operands of steps marked `woven` are kept in the arena, even graph inputs and outputs. Sizes
/// are added to `dims`.
MemoryPlan plan_memory(const Lowering& lowering, const std::vector<bool>& woven, MemoryRules rules,
                       ir::DimProgram& dims);

/// Sizes for a request of middling size, for choices that must be made before any request.
class TypicalSizes {
 public:
  double operator()(const ir::Dim& dim);

 private:
  ir::DimProgram program_;
  std::vector<double> values_;
};

}  // namespace plait::sdk
