#include "runtime/compile/compiler.h"

#include <malloc.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/fault.h"
#include "graph/ir/text.h"
#include "graph/passes/passes.h"
#include "graph/shape/last_symbol.h"
#include "kernels/reference/evaluate.h"
#include "runtime/compile/pass_choice.h"
#include "runtime/compile/placement.h"
#include "runtime/compile/record.h"
#include "runtime/compile/region_passes.h"
#include "runtime/compile/split.h"
#include "runtime/compile/weight_table.h"
#include "runtime/loader/operators.h"
#include "runtime/process/log.h"

namespace plait::core {
namespace {

/// Gives each value that passes between stages its place in the program's table.
class TensorTable {
 public:
  TensorTable(const ir::Graph& graph, Program& program) : graph_(graph), program_(program) {
    for (const ir::Port& port : graph.inputs) place_of(port.value);
    program.input_count = graph.inputs.size();
  }

  int place_of(ir::ValueId id) {
    const auto [entry, added] = places_.try_emplace(id, places_.size());
    program_.tensor_count = places_.size();
    if (added && graph_.is_constant(id)) {
      const auto& [type, data, producer] = graph_.values[id];
      const Shape shape = graph_.extents(id);
      program_.constants.emplace_back(
          entry->second, Tensor::wrap(static_cast<DataType>(type.dtype), shape, data.get(),
                                      ir::byte_count(type.dtype, shape), data));
    }
    return entry->second;
  }

 private:
  const ir::Graph& graph_;
  Program& program_;
  std::map<ir::ValueId, int> places_;
};

void describe_host_node(const ir::Node& node, Program::Stage& stage) {
  stage.op = node.op;
  stage.node = node.name;
  stage.attrs = node.attrs;
  stage.symbols = ir::symbols_set_by(node);
  if (node.op != ir::Op::loop) return;
  const auto counter = static_cast<int>(node.attrs.integer("iteration"));
  stage.symbols = {counter};
  const ir::Graph& region = node.regions[0];
  for (std::int64_t i = 0; i < node.attrs.integer("carried"); ++i) {
    std::vector<Program::Binding>& bindings = stage.carried.emplace_back();
    const ir::Shape& shape = region.shape(region.inputs[i].value);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const int symbol = shape[axis].as_symbol().value_or(-1);
      if (symbol > counter) bindings.push_back({axis, symbol});
    }
  }
}

Program::Stage wire(const ir::Graph& graph, const Subgraph& part, TensorTable& table) {
  Program::Stage stage;
  for (const ir::ValueId input : part.inputs) stage.inputs.push_back(table.place_of(input));
  for (const ir::ValueId id : part.outputs) {
    Program::Produced& output = stage.outputs.emplace_back(
        Program::Produced{table.place_of(id), static_cast<DataType>(graph.type(id).dtype),
                          stage.dims.add(graph.shape(id))});
    const ir::Node* result = graph.producer(id, ir::Op::result);
    if (result == nullptr) continue;
    output.index = static_cast<int>(result->attrs.integer("index"));
    const std::vector<std::int64_t> axes = result->attrs.integers("axes");
    for (const int symbol : ir::symbols_set_by(*result)) {
      output.bindings.push_back({static_cast<int>(axes[output.bindings.size()]), symbol});
    }
  }
  if (part.device == kHost) describe_host_node(graph.nodes[part.host_node], stage);
  return stage;
}

void add_results(const ir::Graph& graph, TensorTable& table, Program& program) {
  std::set<ir::ValueId> taken;
  for (const auto& [name, id, form] : graph.outputs) {
    const ir::Node* producer = graph.producer(id);
    // Only a plain output is allocated so that it can leave the budget.
    const bool copied = form != ir::Form::tensor || producer == nullptr ||
                        ir::is_host(producer->op) || !taken.insert(id).second;
    program.results.push_back({table.place_of(id), copied, name, form});
  }
}

void mark_model_outputs(Program& program) {
  std::map<int, int> outputs;
  int position = 0;
  for (std::size_t i = 0; i < program.results.size(); ++position) {
    const Program::Result& result = program.results[i];
    if (result.form == ir::Form::tensor && !result.copied) outputs[result.tensor] = position;
    i += result.form == ir::Form::tensor ? 1 : ir::kPackedPorts;
  }
  for (Program::Stage& stage : program.stages) {
    for (Program::Produced& output : stage.outputs) {
      if (outputs.contains(output.tensor)) output.model_output = outputs.at(output.tensor);
    }
  }
}

void mark_finished(Program& program) {
  std::set<int> needed;
  for (const Program::Result& result : program.results) needed.insert(result.tensor);
  for (auto stage = program.stages.rbegin(); stage != program.stages.rend(); ++stage) {
    for (const int tensor : stage->inputs) {
      const bool is_input = std::cmp_less(tensor, program.input_count);
      if (!is_input && needed.insert(tensor).second) stage->finished.push_back(tensor);
    }
  }
}

/// Each is checked as soon as its symbols are set.
void add_checks(const ir::Graph& graph, Program& program) {
  std::map<int, SizeChecks*> setters;
  for (Program::Stage& stage : program.stages) {
    for (const int symbol : stage.symbols) {
      if (stage.op == ir::Op::bind) setters[symbol] = &stage.checks;
    }
    for (const Program::Produced& output : stage.outputs) {
      for (const auto [axis, symbol] : output.bindings) setters[symbol] = &stage.checks;
    }
  }
  ir::LastSymbol last;
  for (const ir::Requirement& requirement : graph.requirements) {
    const auto setter = setters.empty()
                            ? setters.end()
                            : setters.find(last.of(std::array{requirement.lhs, requirement.rhs}));
    (setter != setters.end() ? *setter->second : program.checks).add(requirement);
  }
}

void find_slicing(const ir::Graph& graph, Program& program) {
  if (std::ranges::any_of(program.results, &Program::Result::copied)) return;
  program.batch = ir::find_batch(graph);
  // In a graph from the cache, constants may lack their elements.
  for (const ir::Value& value : graph.values) {
    const auto extents = ir::constants_of(value.type.shape);
    if (program.batch && value.producer == ir::kNoNode && extents)
      program.weight_bytes += ir::byte_count(value.type.dtype, *extents);
  }
}

bool ignores_padding(const Program::Stage& stage) {
  return stage.partition && stage.partition->traits().ignores_padding;
}

std::string describe_placement(const Placement& placement) {
  std::string text = "Devices:\n";
  for (int i = 0; i < std::ssize(placement.devices); ++i) {
    const std::string& name = placement.devices[i]->name();
    const char* role = name == kOperatorDevice ? "which are custom operators"
                       : i == 0                ? "as the chosen device"
                                               : "as a fallback";
    text += base::str("  ", name, " runs ", std::ranges::count(placement.device_of, i), " of ",
                      placement.device_of.size(), " nodes, ", role, "\n");
  }
  for (const auto* lines : {&placement.expansions, &placement.fallbacks}) {
    for (const std::string& line : *lines) text += "  " + line + "\n";
  }
  return text;
}

}  // namespace

/// One call of `compile`.
class Compiler::Run {
 public:
  /// With `reader`, the graphs come from there.
  Run(const Compiler& compiler, Role role, RecordWriter* writer, RecordReader* reader)
      : compiler_(compiler),
        writer_(writer),
        reader_(reader),
        is_whole_(role == Role::whole),
        shares_weights_(role != Role::whole || compiler.shares_weights_),
        passes_(compiler.options_.disabled_passes) {}

  const PassChoice& passes() const { return passes_; }
  /// A line for each kind of node that has fallen back, each after a line break.
  const std::string& fallbacks() const { return fallbacks_; }

  Program compile(ir::Graph graph, const SymbolNames* outer = nullptr) {
    const Placement placement =
        reader_ != nullptr ? reader_->placed(graph, compiler_.plugins_) : optimise_and_place(graph);
    for (const std::string& line : placement.fallbacks) fallbacks_ += "\n  " + line;
    if (!fallbacks_.empty() && !compiler_.options_.fallback) {
      base::fail(base::Code::unsupported,
                 "some nodes need a fallback, which is switched off:", fallbacks_);
    }

    std::vector<Subgraph> parts = split(graph, placement.device_of);
    shares_weights_ =
        shares_weights_ || parts.size() > 1 || (!parts.empty() && parts[0].device == kHost);
    Program program{.symbols = SymbolNames(graph, outer)};
    TensorTable table(graph, program);
    for (const Subgraph& part : parts) program.stages.push_back(wire(graph, part, table));
    add_results(graph, table, program);
    mark_finished(program);
    add_checks(graph, program);
    if (outer == nullptr && is_whole_ && passes_.ask("slice-batches", !is_oracle()))
      find_slicing(graph, program);
    if (outer == nullptr && is_whole_) program.padding = padding_of(graph, program);

    std::vector<std::vector<ir::Graph>> regions(parts.size());
    for (std::size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].device != kHost) continue;
      ir::Node& node = graph.nodes[parts[i].host_node];
      if (node.op == ir::Op::loop) program.stages[i].appended = leave_appends_to_host(node);
      regions[i].swap(node.regions);
    }
    const std::string ir_text = reader_ != nullptr ? "" : ir::to_text(graph);
    // The parts now hold the weights alone, so a plugin can free each one as it packs it.
    graph = {};

    std::string steps;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      Program::Stage& stage = program.stages[i];
      steps += base::str("\nPartition ", i + 1, " of ", parts.size(), ", on ");
      if (parts[i].device == kHost) {
        steps += compile_regions(stage, regions[i], program.symbols);
        continue;
      }
      const std::string text =
          compile_partition(stage, placement.devices[parts[i].device], std::move(parts[i].graph));
      steps += text;
    }
    if (!std::ranges::all_of(program.stages, ignores_padding)) program.padding.reset();
    program.description = base::str(
        describe_placement(placement), "\nPasses: ", passes_.summary(), "\n",
        program.batch ? base::str("Large requests run in slices of the dimension '",
                                  program.symbols.names[program.batch->symbol], "'.\n")
                      : "",
        program.padding ? base::str("Items run without the padding at the end of the dimension '",
                                    program.symbols.names[program.padding->length], "'.\n")
                        : "",
        steps, "\nIR after the device-neutral passes:\n", ir_text);
    return program;
  }

 private:
  bool is_oracle() const { return compiler_.device_->name() == kReferenceDevice; }

  Placement optimise_and_place(ir::Graph& graph) {
    ir::remove_dead_code(graph);
    ir::optimise(
        graph, [&](const std::string& name) { return passes_.ask(name, !is_oracle()); },
        reference::evaluate);
    Placement placement = place(graph, compiler_.plugins_, compiler_.device_);
    for (ir::Node& node : graph.nodes) {
      if (!node.regions.empty()) move_constants_into_regions(graph, node);
    }
    ir::verify(graph);
    if (writer_ != nullptr) writer_->placed(graph, placement);
    return placement;
  }

  std::optional<ir::Padding> padding_of(const ir::Graph& graph, const Program& program) {
    const bool enabled = passes_.ask("trim-padding", !is_oracle());
    if (reader_ != nullptr) return reader_->padding();
    std::optional<ir::Padding> padding;
    if (enabled && program.batch)
      padding = ir::find_padding(graph, *program.batch, compiler_.options_.skip_padding);
    if (writer_ != nullptr) writer_->padding(padding);
    return padding;
  }

  // These two return their part of the description.
  std::string compile_regions(Program::Stage& stage, std::span<ir::Graph> regions,
                              const SymbolNames& outer) {
    std::string text = base::str("the host: ", ir::label(stage.op, stage.node), "\n");
    for (ir::Graph& region : regions) {
      Program& program = stage.regions.emplace_back(compile(std::move(region), &outer));
      text += "  Region:\n" + ir::indented(std::exchange(program.description, {}), 4);
    }
    return text;
  }

  std::string compile_partition(Program::Stage& stage, std::shared_ptr<const Device> device,
                                ir::Graph graph) {
    const Partition& partition =
        stage.partition.emplace(make_partition(std::move(device), std::move(graph)));
    if (compiler_.options_.profile) {
      const auto [peak, is_new] = peaks_.try_emplace(partition.device().name());
      if (is_new) peak->second = partition.device().measure_peak(compiler_.threads_);
      stage.costs = std::make_unique<StepCosts>(partition.steps(), peak->second);
    }
    return base::str(partition.device().name(), ":\n", partition.description());
  }

  Partition make_partition(std::shared_ptr<const Device> device, ir::Graph graph) {
    if (reader_ != nullptr) {
      const std::vector<PlaitPart> parts = reader_->compiled();
      if (device->plugin().restore != nullptr)
        return {std::move(device), compiler_.threads_, parts, reader_->owner()};
    }
    base::CacheFolder::Draft* draft = writer_ != nullptr ? &writer_->draft() : nullptr;
    const std::int64_t first = draft != nullptr ? draft->part_count() : 0;
    Partition partition(
        std::move(device), std::move(graph), compiler_.threads_, compiler_.options_.precision,
        [&](const std::string& name) { return passes_.ask(name); }, draft,
        shares_weights_ ? compiler_.weights_.get() : nullptr);
    if (writer_ != nullptr) writer_->compiled(first);
    return partition;
  }

  const Compiler& compiler_;
  RecordWriter* writer_;
  RecordReader* reader_;
  bool is_whole_;
  /// Whether the model has several programs. A lone one is spared the summing of its weights.
  bool shares_weights_;
  PassChoice passes_;
  std::string fallbacks_;
  /// By device.
  std::map<std::string, double> peaks_;
};

Compiler::Compiler(Plugins plugins, CompileOptions options, int threads)
    : plugins_(std::move(plugins)),
      options_(std::move(options)),
      threads_(threads),
      weights_(std::make_shared<WeightTable>()) {}

Compiler Compiler::on(std::shared_ptr<const Device> device) const {
  Compiler copy = *this;
  copy.device_ = std::move(device);
  return copy;
}

Compiler Compiler::sharing_weights() const {
  Compiler copy = *this;
  copy.shares_weights_ = true;
  return copy;
}

Program Compiler::compile(ir::Graph graph, Role role, RecordWriter* record) const {
  weights_->prune();
  Run run(*this, role, record, nullptr);
  Program program = run.compile(std::move(graph));
  if (role != Role::key) mark_model_outputs(program);
  // A part of a model may not meet every pass.
  if (role == Role::whole) run.passes().check_names();
  if (record != nullptr) record->finish(program.description);
  warn_of_fallbacks(run.fallbacks());
#ifdef __GLIBC__
  // The weights as they were read are free now, but lie between the packed ones in the heap.
  malloc_trim(0);
#endif
  return program;
}

Program Compiler::restore(RecordReader& record) const {
  Run run(*this, Role::whole, nullptr, &record);
  Program program = run.compile({});
  mark_model_outputs(program);
  program.description = record.finish();
  warn_of_fallbacks(run.fallbacks());
  return program;
}

void Compiler::warn_of_fallbacks(const std::string& lines) const {
  if (!lines.empty() && !warned_->test_and_set()) warn(("some nodes fall back:" + lines).c_str());
}

}  // namespace plait::core
