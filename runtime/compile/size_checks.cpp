#include "runtime/compile/size_checks.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "base/fault.h"
#include "graph/shape/last_symbol.h"

namespace plait::core {
namespace {

using ir::Dim;
using ir::DimKind;
using ir::Relation;

/// 1 if `dim` never falls as its only symbol grows, -1 if it never rises, and 0 if it may do both.
int trend_of(const Dim& dim) {
  ir::DimProgram program;
  const int result = program.add(dim);
  const auto steps = program.instructions();
  std::vector<int> trends;
  for (const auto& [kind, lhs, rhs] : steps) {
    if (kind == DimKind::constant || kind == DimKind::symbol || kind == DimKind::broadcast) {
      trends.push_back(kind == DimKind::symbol ? 1 : 0);
      continue;
    }
    const bool by_constant = steps[rhs].kind == DimKind::constant;
    if (kind == DimKind::mul || kind == DimKind::floor_div) {
      trends.push_back(!by_constant ? 0 : steps[rhs].lhs < 0 ? -trends[lhs] : trends[lhs]);
    } else if (steps[lhs].kind == DimKind::constant) {
      trends.push_back(trends[rhs]);
    } else {
      trends.push_back(by_constant || trends[lhs] == trends[rhs] ? trends[lhs] : 0);
    }
  }
  return trends[result];
}

/// The values of its only symbol that meet a condition, such as "at most 512". Empty unless they
/// are sure to be one range.
std::string limit_of(const Dim& lhs, Relation relation, const Dim& rhs, int symbol) try {
  // A table of positions, cut to the sequence's length, is how models limit that length.
  if (relation != Relation::at_most) {
    for (const auto& [cut, whole] : {std::pair(lhs, rhs), std::pair(rhs, lhs)}) {
      if (cut.upper() > 1 && !cut.is_constant() && cut == ir::min(whole, cut.upper()))
        return limit_of(whole, Relation::at_most, cut.upper(), symbol);
    }
  }
  if (relation == Relation::broadcasts_to && !lhs.is_constant()) {
    return lhs.as_symbol() && rhs.is_constant() && rhs != 1 ? base::str("1 or ", rhs.constant())
                                                            : "";
  }
  const Dim slack = rhs - lhs;
  const int trend = trend_of(slack);
  if (trend == 0) return {};
  constexpr std::int64_t kEnd = std::int64_t{1} << 32;
  std::vector<std::int64_t> symbols(symbol + 1);
  const auto first_to_reach = [&](std::int64_t level) {
    const auto sizes = std::views::iota(std::int64_t{0}, kEnd);
    return *std::ranges::partition_point(sizes, [&](std::int64_t size) {
      symbols[symbol] = size;
      return ir::evaluate(slack * trend, symbols) < level;
    });
  };
  const bool is_equality = relation != Relation::at_most;
  const std::int64_t least = is_equality || trend > 0 ? first_to_reach(0) : 0;
  const std::int64_t end = is_equality || trend < 0 ? first_to_reach(1) : kEnd;
  if (least >= end) return {};
  if (end == kEnd) return least > 0 ? base::str("at least ", least) : "";
  if (least + 1 == end) return base::str(least);
  return least == 0 ? base::str("at most ", end - 1) : base::str("from ", least, " to ", end - 1);
} catch (const base::Fault&) {
  // A size overflows on the way.
  return {};
}

[[noreturn, gnu::cold]] void reject(const ir::Requirement& requirement,
                                    std::span<const std::int64_t> symbols,
                                    const SymbolNames& names) {
  const std::array sides{requirement.lhs, requirement.rhs};
  ir::LastSymbol last;
  const int last_set = last.of(sides);
  std::string text = requirement.message([&](const Dim& size) {
    const int symbol = last.of(size);
    const bool is_set = symbol <= last_set || !ir::is_internal(names.names, symbol);
    return is_set ? base::str(ir::evaluate(size, symbols)) : "?";
  });

  ir::DimProgram parts;
  parts.add(sides);
  std::vector<int> causes;
  for (const auto& [kind, symbol, unused] : parts.instructions()) {
    if (kind == DimKind::symbol) causes.push_back(static_cast<int>(symbol));
  }
  std::ranges::sort(causes);
  for (const int symbol : causes) {
    if (names.inputs[symbol].empty()) continue;
    text += base::str(symbol == causes[0] ? "; " : ", and ", "input '", names.inputs[symbol],
                      "' sets ", names.names[symbol], " = ", symbols[symbol]);
    if (causes.size() > 1) continue;
    const std::string limit = limit_of(sides[0], requirement.relation, sides[1], symbol);
    if (!limit.empty()) text += ", which must be " + limit;
  }
  base::fail(base::Code::invalid_argument, text);
}

}  // namespace

SymbolNames::SymbolNames(const ir::Graph& graph, const SymbolNames* outer) : names(graph.symbols) {
  if (outer != nullptr) inputs = outer->inputs;
  inputs.resize(names.size());
  for (const ir::Port& port : graph.inputs) {
    for (const ir::Dim& dim : graph.shape(port.value)) {
      const auto symbol = dim.as_symbol();
      if (symbol && inputs[*symbol].empty()) inputs[*symbol] = port.name;
    }
  }
}

void SizeChecks::add(const ir::Requirement& requirement) {
  checks_.push_back({dims_.add(requirement.lhs), requirement.relation, dims_.add(requirement.rhs)});
  requirements_.push_back(requirement);
}

const ir::Requirement* SizeChecks::first_unmet(std::span<const std::int64_t> symbols) const {
  if (checks_.empty()) return nullptr;
  // A loop checks its body for each iteration.
  std::array<std::int64_t, 64> few;
  std::vector<std::int64_t> many(dims_.size() > few.size() ? dims_.size() : 0);
  const std::span registers(many.empty() ? few.data() : many.data(), dims_.size());
  dims_.evaluate(symbols, registers);
  for (std::size_t i = 0; i < checks_.size(); ++i) {
    const auto [lhs, relation, rhs] = checks_[i];
    if (!ir::holds(registers[lhs], relation, registers[rhs])) return &requirements_[i];
  }
  return nullptr;
}

void SizeChecks::check(std::span<const std::int64_t> symbols, const SymbolNames& names) const {
  if (const ir::Requirement* unmet = first_unmet(symbols)) reject(*unmet, symbols, names);
}

}  // namespace plait::core
