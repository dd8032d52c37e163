#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/shape/dim_program.h"
#include "plait/plugin.h"
#include "plugins/sdk/backend/backend.h"
#include "plugins/sdk/backend/sharing.h"
#include "plugins/sdk/executor/memory_plan.h"

namespace plait::sdk {

/// Far above any machine's memory, and small enough that sums of sizes cannot overflow.
inline constexpr std::size_t kMaxBytes = std::size_t{1} << 52;

struct Operand {
  ir::ValueId value = 0;
  /// The registers of its sizes.
  std::vector<int> shape;
};

/// A step whose sizes are registers of the plan's `dims`.
struct PlannedStep {
  AnyKernel kernel;
  std::string kernel_name;
  std::string node;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<int> scalars;
  int flops = 0;
  /// `Weaving::axes`, and the register of their product.
  int woven_axes = 0;
  int rows = 0;
  /// The registers of those in `Weaving`.
  std::vector<int> alike;
  std::vector<int> row_counts;
  bool is_joint = false;
};

struct PlanOptions {
  /// No rows switch weaving off.
  GroupLimits limits{.rows = 0};
  bool reuse_memory = true;

  /// Null where the kernels work on host memory.
  DeviceMemory* device = nullptr;
  SharedWeights shared;
};

/// A compiled partition. Streams share it, and only read it.
struct Plan {
  Plan(const Lowering& lowering, const PlanOptions& options);

  struct Weight {
    /// As `PlaitWeighArgs::load`.
    double load = 0;
    Footprint footprint;
  };
  Weight weigh(const std::int64_t* symbols) const;

  DeviceMemory* device = nullptr;
  std::size_t group_bytes = 0;
  double queued_flops = 0;
  bool threads_may_vary = false;
  bool ignores_padding = false;
  bool replays = false;
  bool has_exact_buffers = false;
  bool ignores_batch_size = true;
  std::size_t symbol_count = 0;
  std::size_t input_count = 0;
  std::size_t output_count = 0;
  ir::DimProgram dims;
  std::vector<PlannedStep> steps;
  /// By value: the constants that steps read or that are outputs, where the kernels can read them.
  std::vector<ir::Bytes> constants;
  /// For a lone request, whose inputs and outputs are used where they are, and for a woven group.
  MemoryPlan lone;
  MemoryPlan woven;
  /// The registers of the byte sizes of all that is in the arena.
  std::vector<int> sizes;

  /// 0 if requests are better run alone; else the register `rows` counts a request's rows.
  std::int64_t group_rows = 0;
  int rows = 0;
  /// The steps, the weaving and the memory, in words.
  std::string report;
};

}  // namespace plait::sdk
