#pragma once

#include <span>
#include <vector>

#include "graph/shape/dim_program.h"

namespace plait::ir {

/// Finds the symbol with the highest number in dimensions. Symbols are set in order, so that one
/// decides when the dimensions are known. Shared parts are visited once over all calls.
class LastSymbol {
 public:
  /// -1 if there is none.
  int of(const Dim& dim);
  int of(std::span<const Dim> dims);

 private:
  DimProgram program_;
  /// By register.
  std::vector<int> last_;
};

/// Finds whether dimensions depend on one symbol, in the same way.
class Mentions {
 public:
  explicit Mentions(int symbol) : symbol_(symbol) {}

  bool operator()(const Dim& dim);
  bool operator()(std::span<const Dim> dims);

 private:
  int symbol_;
  DimProgram program_;
  /// By register.
  std::vector<bool> found_;
};

}  // namespace plait::ir
