#include "runtime/core/size_checks.h"

#include "graph/ir/fault.h"

namespace plait::core {
namespace {

[[noreturn]] void reject(const ir::Requirement& requirement, std::span<const std::int64_t> symbols,
                         const SymbolNames& names) {
  ir::DimProgram parts;
  parts.add(requirement.lhs);
  parts.add(requirement.rhs);
  std::string culprits;
  for (const auto& [kind, symbol, unused] : parts.instructions()) {
    if (kind != ir::DimKind::symbol) continue;
    const std::string& input = names.inputs[symbol];
    culprits +=
        ir::str(culprits.empty() ? "" : " and ", input.empty() ? "" : "input '" + input + "' sets ",
                names.names[symbol], " = ", symbols[symbol]);
  }
  ir::fail(ir::Code::invalid_argument, culprits, ", but ", requirement.origin, " needs ",
           requirement.to_string(names.names));
}

}  // namespace

SymbolNames::SymbolNames(const ir::Graph& graph) : names(graph.symbols), inputs(names.size()) {
  for (const ir::Port& port : graph.inputs) {
    for (const ir::Dim& dim : graph.shape(port.value)) {
      const auto symbol = dim.as_symbol();
      if (symbol && inputs[*symbol].empty()) inputs[*symbol] = port.name;
    }
  }
}

void SizeChecks::add(const ir::Requirement& requirement) {
  checks_.push_back({requirement, dims_.add(requirement.lhs), dims_.add(requirement.rhs)});
}

void SizeChecks::check(std::span<const std::int64_t> symbols, const SymbolNames& names) const {
  if (checks_.empty()) return;
  std::vector<std::int64_t> registers(dims_.size());
  dims_.evaluate(symbols, registers);
  for (const auto& [requirement, lhs, rhs] : checks_) {
    if (!ir::holds(registers[lhs], requirement.relation, registers[rhs])) {
      reject(requirement, symbols, names);
    }
  }
}

}  // namespace plait::core
