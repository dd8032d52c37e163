#include "plugins/sdk/executor/plan.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/fault.h"
#include "graph/ir/text.h"
#include "plugins/sdk/executor/weaving.h"

namespace plait::sdk {
namespace {

// Grouping makes requests wait for each other, so it must speed up most of the work.
constexpr double kWorthWeaving = 0.5;
// Each pass over a joint step's weights serves only one row of each sequence.
constexpr std::int64_t kJointFactor = 4;

std::vector<Operand> plan_operands(const ir::Graph& graph, const std::vector<ir::ValueId>& values,
                                   ir::DimProgram& dims) {
  std::vector<Operand> operands;
  operands.reserve(values.size());
  for (const ir::ValueId id : values) operands.push_back({id, dims.add(graph.shape(id))});
  return operands;
}

std::string step_line(const ir::Graph& graph, const StepSpec& step, const Weaving& weaving) {
  std::string line =
      base::str("  ", step.kernel, " -> ", ir::to_text(graph.type(step.outputs[0]), graph));
  if (step.is_joint) {
    line += ", woven by time step";
  } else if (weaving.axes > 0) {
    line += weaving.row_counts.empty() ? ", row-wise" : ", row-wise among equal shapes";
  } else if (step.flops != 0) {
    line += base::str(", per request: ", weaving.obstacle);
  }
  return base::str(line, step.node.empty() ? "" : "  # ", step.node, "\n");
}

double arena_bytes(const MemoryPlan& memory, std::span<const std::int64_t> registers,
                   bool with_caches = false) {
  double bytes = 0;
  for (std::size_t slot = 0; slot < memory.slots.size(); ++slot) {
    std::int64_t largest = 0;
    for (const int size : memory.slots[slot]) largest = std::max(largest, registers[size]);
    for (const CachePort& cache : memory.caches) {
      if (with_caches && std::cmp_equal(cache.slot, slot))
        largest = std::max(largest, registers[cache.port.bytes]);
    }
    bytes += static_cast<double>(largest);
  }
  return bytes;
}

}  // namespace

Plan::Plan(const Lowering& lowering, const PlanOptions& options)
    : device(options.device),
      group_bytes(std::min(options.limits.bytes, lowering.group_bytes())),
      queued_flops(options.limits.queued_flops),
      threads_may_vary(options.limits.threads_may_vary),
      ignores_padding(options.limits.ignores_padding),
      replays(options.limits.replays),
      has_exact_buffers(options.limits.has_exact_buffers),
      symbol_count(lowering.graph().symbols.size()),
      input_count(lowering.graph().inputs.size()),
      output_count(lowering.graph().outputs.size()) {
  const ir::Graph& graph = lowering.graph();
  std::vector<bool> is_woven;
  TypicalSizes typical;
  double all_flops = 0;
  double woven_flops = 0;
  double heaviest = 0;
  bool has_joint_step = false;
  for (const auto& [spec, kernel] : lowering.steps()) {
    const Weaving weaving = analyse_weaving(lowering, spec, options.limits.weaves_alike);
    const auto row_axes = std::span(graph.shape(spec.outputs[0])).first(weaving.axes);
    steps.push_back({kernel, spec.kernel, spec.node, plan_operands(graph, spec.inputs, dims),
                     plan_operands(graph, spec.outputs, dims), dims.add(spec.scalars),
                     dims.add(spec.flops), weaving.axes, dims.add(ir::product(row_axes)),
                     dims.add(weaving.alike), dims.add(weaving.row_counts), spec.is_joint});
    ignores_batch_size = ignores_batch_size && !spec.heeds_batch_size;
    is_woven.push_back(weaving.axes > 0);
    report += step_line(graph, spec, weaving);

    // A typical request may be too small for a window.
    const double flops = std::abs(typical(spec.flops));
    all_flops += flops;
    if (weaving.axes == 0 && !spec.is_joint) continue;
    woven_flops += flops;
    has_joint_step = has_joint_step || spec.is_joint;
    if (flops > heaviest) {
      heaviest = flops;
      // A request of fixed shape has rows on more axes than the one that weaving folds.
      rows = dims.add(ir::product(
          std::span(graph.shape(spec.outputs[0])).first(spec.is_joint ? 2 : spec.row_axes)));
    }
  }

  const MemoryRules rules{options.reuse_memory && !has_exact_buffers, device != nullptr};
  lone = plan_memory(lowering, std::vector<bool>(steps.size()), rules, dims);
  woven = plan_memory(lowering, is_woven, rules, dims);
  std::set<int> size_registers;
  constants.resize(graph.values.size());
  for (const Place& place : woven.places) {
    if (place.kind == Place::Kind::slot) size_registers.insert(place.bytes);
    if (place.kind != Place::Kind::constant || constants[place.index]) continue;
    const ir::Value& value = graph.values[place.index];
    const std::span bytes(value.data.get(),
                          ir::byte_count(value.type.dtype, graph.extents(place.index)));
    constants[place.index] = options.shared.find_or_make(
        bytes, [&] { return device == nullptr ? value.data : device->copy_of(bytes); });
  }
  sizes.assign(size_registers.begin(), size_registers.end());

  const double share = all_flops > 0 ? woven_flops / all_flops : 0;
  if (share >= kWorthWeaving) group_rows = options.limits.rows;
  if (has_joint_step) {
    group_rows *= kJointFactor;
    group_bytes = options.limits.bytes;
  }
  report += base::str(
      "  ", steps.size(), " steps, whose activations share ", lone.slots.size(),
      " buffers.\n  About ", std::lround(100 * share), "% of the multiply-adds are row-wise; ",
      group_rows > 0 ? base::str("requests weave, up to ", group_rows, " rows a group")
                     : "each request runs alone",
      ".\n");
}

Plan::Weight Plan::weigh(const std::int64_t* symbols) const {
  std::vector<std::int64_t> registers(dims.size());
  dims.evaluate({symbols, symbol_count}, registers);
  Weight weight{.footprint = {.bytes = static_cast<std::size_t>(
                                  std::min<double>(arena_bytes(lone, registers), kMaxBytes)),
                              .group_bytes = group_bytes,
                              .ignores_batch_size = ignores_batch_size}};
  if (group_rows == 0) return weight;
  weight.footprint.rows = static_cast<double>(std::max<std::int64_t>(registers[rows], 1)) /
                          static_cast<double>(group_rows);
  weight.load =
      std::max(weight.footprint.rows, arena_bytes(woven, registers, /*with_caches=*/true) /
                                          static_cast<double>(group_bytes));
  return weight;
}

}  // namespace plait::sdk
