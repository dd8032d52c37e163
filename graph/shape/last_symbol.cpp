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

bool Mentions::operator()(const Dim& dim) {
  const int place = program_.add(dim);
  for (const auto& [kind, lhs, rhs] : program_.instructions().subspan(found_.size())) {
    found_.push_back(kind == DimKind::symbol
                         ? lhs == symbol_
                         : kind != DimKind::constant && (found_[lhs] || found_[rhs]));
  }
  return found_[place];
}

bool Mentions::operator()(std::span<const Dim> dims) {
  return std::ranges::any_of(dims, [&](const Dim& dim) { return (*this)(dim); });
}

}  // namespace plait::ir
