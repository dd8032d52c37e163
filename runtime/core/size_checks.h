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
  explicit SymbolNames(const ir::Graph& graph);

  std::vector<std::string> names;
  /// By symbol: the first of the model's inputs that has it as a size, or nothing.
  std::vector<std::string> inputs;
};

/// Requirements that a request must meet before it goes on.
class SizeChecks {
 public:
  void add(const ir::Requirement& requirement);

  /// Throws a fault that names the first requirement that is not met, and the sizes at fault.
  void check(std::span<const std::int64_t> symbols, const SymbolNames& names) const;

 private:
  struct Check {
    ir::Requirement requirement;
    int lhs = 0;
    int rhs = 0;
  };

  std::vector<Check> checks_;
  ir::DimProgram dims_;
};

}  // namespace plait::core
