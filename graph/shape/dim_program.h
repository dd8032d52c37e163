#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <vector>

#include "graph/shape/dim.h"

namespace plait::ir {

/// One register of a `DimProgram`.
struct DimInstruction {
  DimKind kind = DimKind::constant;
  std::int64_t lhs = 0;  ///< The constant, the symbol's index, or an earlier register.
  std::int64_t rhs = 0;  ///< An earlier register.
};

/// Many dimensions as straight-line code in which each shared part stands once, so that a request
/// computes all of a model's sizes in one short loop.
class DimProgram {
 public:
  /// Returns the register that will hold `dim`.
  int add(const Dim& dim);
  std::vector<int> add(std::span<const Dim> dims);

  std::span<const DimInstruction> instructions() const { return instructions_; }
  std::size_t size() const { return instructions_.size(); }

  /// Fills `size()` registers. Throws on overflow.
  void evaluate(std::span<const std::int64_t> symbols, std::span<std::int64_t> registers) const;

 private:
  int translate(const Dim& dim);
  int emit(DimKind kind, std::int64_t lhs, std::int64_t rhs = 0);

  std::vector<DimInstruction> instructions_;
  std::map<std::tuple<DimKind, std::int64_t, std::int64_t>, int> registers_;
  std::map<Dim, int, DimOrder> added_;
};

/// The value of one dimension, for code that is not hot.
std::int64_t evaluate(const Dim& dim, std::span<const std::int64_t> symbols);

}  // namespace plait::ir
