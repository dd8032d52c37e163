#include "runtime/core/program.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <set>

#include "graph/ir/fault.h"
#include "graph/ir/text.h"
#include "graph/passes/passes.h"
#include "kernels/reference/evaluate.h"
#include "runtime/core/placement.h"
#include "runtime/core/split.h"

namespace plait::core {
namespace {

/// The user's choice of passes. Plugins have their own, so a name is known by being asked for.
class PassChoice {
 public:
  explicit PassChoice(const std::vector<std::string>& disabled)
      : disabled_(disabled.begin(), disabled.end()) {}

  bool ask(const std::string& name, bool wanted = true) {
    const bool enabled = wanted && !disabled_.contains(name) && !disabled_.contains("all");
    if (std::ranges::find(names_, name) == names_.end()) {
      names_.push_back(name);
      summary_ += ir::str(summary_.empty() ? "" : ", ", name, enabled ? "" : " (off)");
    }
    return enabled;
  }

  void check_names() const {
    for (const std::string& name : disabled_) {
      if (name == "all" || std::ranges::find(names_, name) != names_.end()) continue;
      ir::fail(ir::Code::invalid_argument, "there is no pass '", name,
               "' for this model and device; the passes are ", names_);
    }
  }

  const std::string& summary() const { return summary_; }

 private:
  std::set<std::string> disabled_;
  std::vector<std::string> names_;
  std::string summary_;
};

Tensor tensor_of(const ir::Graph& graph, ir::ValueId constant) {
  Tensor tensor(static_cast<DataType>(graph.type(constant).dtype), graph.extents(constant));
  std::memcpy(tensor.data(), graph.values[constant].data.get(), tensor.byte_size());
  return tensor;
}

using TensorTable = std::map<ir::ValueId, int>;

TensorTable number_tensors(const ir::Graph& graph, const std::vector<Subgraph>& parts) {
  TensorTable table;
  for (const ir::Port& port : graph.inputs) table.emplace(port.value, table.size());
  for (const Subgraph& part : parts) {
    for (const ir::ValueId output : part.outputs) table.emplace(output, table.size());
  }
  return table;
}

std::vector<Program::Result> find_results(const ir::Graph& graph, const TensorTable& table) {
  std::vector<Program::Result> results;
  std::set<ir::ValueId> taken;
  for (const auto& [name, id, form] : graph.outputs) {
    if (graph.is_constant(id)) {
      results.push_back({.constant = tensor_of(graph, id), .copied = true});
    } else {
      const bool copied = graph.producer(id) == nullptr || !taken.insert(id).second;
      results.push_back({.tensor = table.at(id), .copied = copied});
    }
  }
  return results;
}

void mark_finished(Program& program) {
  std::set<int> needed;
  for (const Program::Result& result : program.results) needed.insert(result.tensor);
  for (auto stage = program.stages.rbegin(); stage != program.stages.rend(); ++stage) {
    for (const int tensor : stage->inputs) {
      const bool from_partition = tensor >= std::ssize(program.signature.inputs());
      if (from_partition && needed.insert(tensor).second) stage->finished.push_back(tensor);
    }
  }
}

std::string describe_placement(const Placement& placement) {
  std::string text = "Devices:\n";
  for (int i = 0; i < std::ssize(placement.devices); ++i) {
    text += ir::str("  ", placement.devices[i]->name(), " runs ",
                    std::ranges::count(placement.device_of, i), " of ", placement.device_of.size(),
                    i == 0 ? " nodes, as the chosen device\n" : " nodes, as a fallback\n");
  }
  for (const auto* lines : {&placement.expansions, &placement.fallbacks}) {
    for (const std::string& line : *lines) text += "  " + line + "\n";
  }
  return text;
}

}  // namespace

Program Program::compile(ir::Graph graph, const Plugins& plugins, const CompileOptions& options,
                         int threads) {
  std::shared_ptr<const Device> device = plugins.open(options.device);
  PassChoice passes(options.disabled_passes);
  const bool is_oracle = device->name() == kReferenceDevice;
  ir::remove_dead_code(graph);
  ir::optimise(
      graph, [&](const std::string& name) { return passes.ask(name, !is_oracle); },
      reference::evaluate);
  const Placement placement = place(graph, plugins, std::move(device));
  ir::verify(graph);

  std::vector<Subgraph> parts = split(graph, placement.device_of);
  const TensorTable table = number_tensors(graph, parts);
  Program program{.signature = Signature(graph),
                  .results = find_results(graph, table),
                  .tensor_count = table.size()};
  const std::string ir_text = ir::to_text(graph);
  // The parts now hold the weights alone, so a plugin can free each one as it packs it.
  graph = {};

  std::string steps;
  for (Subgraph& part : parts) {
    std::vector<int> inputs;
    for (const ir::ValueId input : part.inputs) inputs.push_back(table.at(input));
    std::vector<Produced> outputs;
    for (std::size_t i = 0; i < part.outputs.size(); ++i) {
      const ir::Type& type = part.graph.type(part.graph.outputs[i].value);
      outputs.push_back({table.at(part.outputs[i]), static_cast<DataType>(type.dtype),
                         program.dims.add(type.shape)});
    }
    Partition partition(placement.devices[part.device], std::move(part.graph), threads,
                        [&](const std::string& name) { return passes.ask(name); });
    steps += ir::str("\nPartition ", program.stages.size() + 1, " of ", parts.size(), ", on ",
                     partition.device().name(), ":\n", partition.description());
    program.stages.push_back({std::move(partition), std::move(inputs), std::move(outputs)});
  }
  mark_finished(program);
  passes.check_names();
  program.description = ir::str(describe_placement(placement), "\nPasses: ", passes.summary(), "\n",
                                steps, "\nIR after the device-neutral passes:\n", ir_text);
  for (const std::string& line : placement.fallbacks) {
    std::fprintf(stderr, "warning: %s\n", line.c_str());
  }
  return program;
}

double Program::load(std::span<const std::int64_t> symbols) const {
  // A partition that cannot weave, such as a small fallback, does not break up the others' groups.
  double most = 0;
  for (const Stage& stage : stages) most = std::max(most, stage.partition.load(symbols));
  return most > 0 ? most : 1;
}

}  // namespace plait::core
