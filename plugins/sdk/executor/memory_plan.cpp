#include "plugins/sdk/executor/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "base/fault.h"
#include "graph/passes/pages.h"

namespace plait::sdk {
namespace {

using Kind = Place::Kind;

constexpr double kTypicalSymbol = 32;
/// Keeps planning linear for graphs with very many outputs.
constexpr int kMostLenders = 8;

double typical_result(ir::DimKind kind, double lhs, double rhs) {
  switch (kind) {
    case ir::DimKind::add: return lhs + rhs;
    case ir::DimKind::mul: return lhs * rhs;
    case ir::DimKind::floor_div: return rhs == 0 ? 0 : std::floor(lhs / rhs);
    case ir::DimKind::min: return std::min(lhs, rhs);
    default: return std::max(lhs, rhs);
  }
}

/// By root value: the inputs that attention reads as keys and values, and the pools of a paged
/// cache. To copy those for each token would cost more than to use them.
std::vector<bool> find_caches(const Lowering& lowering) {
  const ir::Graph& graph = lowering.graph();
  const auto stored = [&](ir::ValueId id) {
    for (const ir::Node* view = graph.producer(id); view != nullptr; view = graph.producer(id)) {
      if (view->op != ir::Op::transpose && view->op != ir::Op::reshape &&
          view->op != ir::Op::broadcast) {
        break;
      }
      id = view->inputs[0];
    }
    return id;
  };
  const auto is_input = [&](ir::ValueId id) {
    return std::ranges::count(graph.inputs, id, &ir::Port::value) > 0;
  };
  const std::vector<bool> is_paged_past = ir::find_paged_pasts(graph);
  std::vector<bool> is_cache(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    if (node.op == ir::Op::attention) {
      for (const ir::ValueId id : {stored(node.inputs[1]), stored(node.inputs[2])})
        is_cache[id] = is_input(id);
    } else if (is_paged_past[node.output]) {
      is_cache[node.inputs[0]] = true;
    }
  }
  return is_cache;
}

class Planner {
 public:
  Planner(const Lowering& lowering, const std::vector<bool>& woven, MemoryRules rules,
          bool lend_outputs, ir::DimProgram& dims)
      : lowering_(lowering),
        graph_(lowering.graph()),
        dims_(dims),
        reuse_(rules.reuse),
        lend_outputs_(lend_outputs),
        last_use_(graph_.values.size(), -1),
        packed_(graph_.values.size()),
        is_cache_(rules.pack_ports ? find_caches(lowering) : packed_) {
    plan_.places.resize(graph_.values.size());
    const std::vector<LoweredStep>& steps = lowering.steps();
    for (int i = 0; i < std::ssize(steps); ++i) {
      for (const auto* operands : {&steps[i].spec.inputs, &steps[i].spec.outputs}) {
        for (const ir::ValueId id : *operands) {
          last_use_[lowering.root(id)] = i;
          if (woven[i]) packed_[lowering.root(id)] = true;
        }
      }
    }
    for (const ir::Port& port : graph_.outputs) {
      last_use_[lowering.root(port.value)] = static_cast<int>(steps.size());
    }
    for (std::size_t id = 0; rules.pack_ports && id < packed_.size(); ++id) {
      is_cache_[id] = is_cache_[id] && !packed_[id];
      packed_[id] = last_use_[id] >= 0;
    }
  }

  /// The plan, and the typical size of its arena.
  std::pair<MemoryPlan, double> plan() && {
    place_ports();
    const std::vector<LoweredStep>& steps = lowering_.steps();
    for (int i = 0; i < std::ssize(steps); ++i) place_step(steps[i].spec, i);
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const Place from = ready(graph_.outputs[i].value, "an output");
      if (from.kind == Kind::output && from.index == i) continue;
      const Place output{Kind::output, i, from.bytes};
      plan_.copies_out.push_back({output, from});
    }
    for (ir::ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      plan_.places[id] = plan_.places[lowering_.root(id)];
    }
    return {std::move(plan_), std::reduce(typical_sizes_.begin(), typical_sizes_.end())};
  }

 private:
  ir::Dim bytes_of(ir::ValueId id) const {
    return ir::product(graph_.shape(id)) *
           static_cast<std::int64_t>(size_of(graph_.type(id).dtype));
  }

  Place place(Kind kind, int index, ir::ValueId id) {
    return {kind, index, dims_.add(bytes_of(id))};
  }

  void place_ports() {
    for (ir::ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (graph_.is_constant(id) && last_use_[id] >= 0)
        plan_.places[id] = place(Kind::constant, id, id);
    }
    for (int i = 0; i < std::ssize(graph_.inputs); ++i) {
      const ir::ValueId id = graph_.inputs[i].value;
      const Place input = place(Kind::input, i, id);
      plan_.places[id] = packed_[id] ? take_slot(id) : input;
      if (!packed_[id]) continue;
      if (is_cache_[id]) plan_.caches[plan_.places[id].cache].port = input;
      plan_.copies_in.push_back({plan_.places[id], input});
    }
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const ir::ValueId id = lowering_.root(graph_.outputs[i].value);
      if (!packed_[id]) output_of_.try_emplace(id, i);
    }
    const std::vector<LoweredStep>& steps = lowering_.steps();
    for (int i = 0; lend_outputs_ && i < std::ssize(steps); ++i) {
      for (const ir::ValueId id : steps[i].spec.outputs) {
        if (output_of_.contains(id) && std::ssize(lenders_) < kMostLenders)
          lenders_.push_back({.output = id, .written_at = i});
      }
    }
  }

  Place ready(ir::ValueId id, const std::string& user) const {
    const Place& found = plan_.places[lowering_.root(id)];
    if (found.kind == Kind::nowhere) {
      base::fail(base::Code::internal, user, " needs value ", id,
                 ", which no earlier step computes");
    }
    return found;
  }

  /// The free slot that typically fits best, or else the largest, which then grows the least.
  Place take_slot(ir::ValueId id) {
    const double size = typical_(bytes_of(id));
    int slot = static_cast<int>(plan_.slots.size());
    if (free_.empty()) {
      plan_.slots.emplace_back();
      typical_sizes_.push_back(0);
    } else {
      auto fit = free_.lower_bound(size);
      if (fit == free_.end()) --fit;
      slot = fit->second;
      free_.erase(fit);
    }
    Place taken = place(Kind::slot, slot, id);
    std::vector<int>& sizes = plan_.slots[slot];
    if (is_cache_[id]) {
      taken.cache = static_cast<int>(plan_.caches.size());
      plan_.caches.push_back({.slot = slot});
    } else if (std::ranges::find(sizes, taken.bytes) == sizes.end()) {
      sizes.push_back(taken.bytes);
    }
    typical_sizes_[slot] = std::max(typical_sizes_[slot], size);
    return taken;
  }

  /// The memory of an output of the same type and size, if it is idle for all of the value's life.
  std::optional<Place> borrow(ir::ValueId id, int step) {
    for (Lender& lender : lenders_) {
      if (lender.lent_until >= step || last_use_[id] >= lender.written_at ||
          graph_.type(id).dtype != graph_.type(lender.output).dtype ||
          bytes_of(id) != bytes_of(lender.output)) {
        continue;
      }
      lender.lent_until = last_use_[id];
      return place(Kind::output, output_of_.at(lender.output), id);
    }
    return std::nullopt;
  }

  bool can_overwrite(const StepSpec& step, int index) const {
    if (!reuse_ || step.in_place < 0) return false;
    const ir::ValueId source = lowering_.root(step.inputs[step.in_place]);
    const auto is_source = [&](ir::ValueId id) { return lowering_.root(id) == source; };
    return plan_.places[source].kind == Kind::slot && last_use_[source] == index &&
           !is_cache_[source] && bytes_of(source) == bytes_of(step.outputs[0]) &&
           std::ranges::count_if(step.inputs, is_source) == 1;
  }

  void place_step(const StepSpec& step, int index) {
    for (const ir::ValueId id : step.inputs) ready(id, step.kernel);
    for (const ir::ValueId id : step.outputs) {
      if (const auto output = output_of_.find(id); output != output_of_.end()) {
        plan_.places[id] = place(Kind::output, output->second, id);
      } else if (id == step.outputs[0] && can_overwrite(step, index)) {
        const ir::ValueId source = lowering_.root(step.inputs[step.in_place]);
        plan_.places[id] = plan_.places[source];
        last_use_[source] = -1;
      } else {
        const std::optional<Place> borrowed = borrow(id, index);
        plan_.places[id] = borrowed ? *borrowed : take_slot(id);
      }
    }
    for (const auto* operands : {&step.inputs, &step.outputs}) {
      for (const ir::ValueId operand : *operands) {
        const ir::ValueId id = lowering_.root(operand);
        const Place& used = plan_.places[id];
        if (!reuse_ || used.kind != Kind::slot || last_use_[id] != index) continue;
        free_.emplace(typical_sizes_[used.index], used.index);
        last_use_[id] = -1;
      }
    }
  }

  struct Lender {
    ir::ValueId output;
    int written_at;
    int lent_until = -1;
  };

  const Lowering& lowering_;
  const ir::Graph& graph_;
  ir::DimProgram& dims_;
  bool reuse_;
  bool lend_outputs_;
  std::vector<Lender> lenders_;
  /// By root value: the last step that needs it, or -1 once it has given up its slot.
  std::vector<int> last_use_;
  std::vector<bool> packed_;
  std::vector<bool> is_cache_;
  std::map<ir::ValueId, int> output_of_;
  TypicalSizes typical_;
  std::vector<double> typical_sizes_;
  std::multimap<double, int> free_;
  MemoryPlan plan_;
};

}  // namespace

double TypicalSizes::operator()(const ir::Dim& dim) {
  const int result = program_.add(dim);
  for (const auto& [kind, lhs, rhs] : program_.instructions().subspan(values_.size())) {
    const double value = kind == ir::DimKind::constant ? static_cast<double>(lhs)
                         : kind == ir::DimKind::symbol
                             ? kTypicalSymbol
                             : typical_result(kind, values_[lhs], values_[rhs]);
    values_.push_back(std::isnan(value) ? 0 : value);
  }
  return values_[result];
}

MemoryPlan plan_memory(const Lowering& lowering, const std::vector<bool>& woven, MemoryRules rules,
                       ir::DimProgram& dims) {
  auto [plain, plain_size] = Planner(lowering, woven, rules, false, dims).plan();
  if (!rules.reuse || rules.pack_ports || std::ranges::count(woven, true) > 0) return plain;
  // A caller's memory may be less well aligned than the arena, so a small saving is not worth it.
  auto [lent, lent_size] = Planner(lowering, woven, rules, true, dims).plan();
  return lent_size < 0.6 * plain_size ? lent : plain;
}

}  // namespace plait::sdk
