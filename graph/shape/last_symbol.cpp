#include "graph/shape/last_symbol.h"

#include <algorithm>

namespace plait::ir {

int LastSymbol::of(const Dim& dim) {
  const int result = program_.add(dim);
  for (const auto& [kind, lhs, rhs] : program_.instructions().subspan(last_.size())) {
    last_.push_back(kind == DimKind::constant ? -1
                    : kind == DimKind::symbol ? static_cast<int>(lhs)
                                              : std::max(last_[lhs], last_[rhs]));
  }
  return last_[result];
}

int LastSymbol::of(std::span<const Dim> dims) {
  int last = -1;
  for (const Dim& dim : dims) last = std::max(last, of(dim));
  return last;
}

}  // namespace plait::ir
