#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "graph/shape/dim_program.h"

namespace plait::core {

/// What messages call a graph's symbols.
struct SymbolNames {
  /// `outer` is for a region: the names in the graph around it.
  explicit SymbolNames(const ir::Graph& graph, const SymbolNames* outer = nullptr);

  std::vector<std::string> names;
  /// By symbol: the first of the model's inputs that has it as a size, or nothing.
  std::vector<std::string> inputs;
};

/// Requirements that a request must meet before it goes on.
class SizeChecks {
 public:
  void add(const ir::Requirement& requirement);

  /// Throws a fault that names the first requirement that is not met, and the inputs at fault.
  void check(std::span<const std::int64_t> symbols, const SymbolNames& names) const;

  bool hold(std::span<const std::int64_t> symbols) const { return first_unmet(symbols) == nullptr; }

 private:
  const ir::Requirement* first_unmet(std::span<const std::int64_t> symbols) const;

  struct Check {
    int lhs = 0;
    ir::Relation relation = ir::Relation::equal;
    int rhs = 0;
  };

  std::vector<Check> checks_;
  /// By check, and read only when one fails.
  std::vector<ir::Requirement> requirements_;
  ir::DimProgram dims_;
};

}  // namespace plait::core
