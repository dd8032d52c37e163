#include "graph/shape/dim_program.h"

namespace plait::ir {

int DimProgram::emit(DimKind kind, std::int64_t lhs, std::int64_t rhs) {
  const auto [entry, added] = registers_.try_emplace({kind, lhs, rhs}, instructions_.size());
  if (added) instructions_.push_back({kind, lhs, rhs});
  return entry->second;
}

int DimProgram::add(const Dim& dim) {
  if (const auto found = added_.find(dim); found != added_.end()) return found->second;
  return added_.emplace(dim, translate(dim)).first->second;
}

int DimProgram::translate(const Dim& dim) {
  constexpr int kNone = -1;
  const auto combine = [this](DimKind kind, int so_far, int next) {
    return so_far == kNone ? next : emit(kind, so_far, next);
  };
  int sum = kNone;
  for (const Term& term : dim.terms()) {
    int monomial = kNone;
    for (const Factor& factor : term.factors) {
      if (factor.kind == DimKind::symbol) {
        monomial = combine(DimKind::mul, monomial, emit(DimKind::symbol, factor.lhs.constant()));
      } else {
        const int lhs = add(factor.lhs);
        monomial = combine(DimKind::mul, monomial, emit(factor.kind, lhs, add(factor.rhs)));
      }
    }
    if (term.coefficient != 1) monomial = emit(DimKind::mul, monomial, add(term.coefficient));
    sum = combine(DimKind::add, sum, monomial);
  }
  if (sum != kNone && dim.constant() == 0) return sum;
  return combine(DimKind::add, sum, emit(DimKind::constant, dim.constant()));
}

std::vector<int> DimProgram::add(std::span<const Dim> dims) {
  std::vector<int> registers;
  registers.reserve(dims.size());
  for (const Dim& dim : dims) registers.push_back(add(dim));
  return registers;
}

void DimProgram::evaluate(std::span<const std::int64_t> symbols,
                          std::span<std::int64_t> registers) const {
  for (std::size_t i = 0; i < instructions_.size(); ++i) {
    const auto& [kind, lhs, rhs] = instructions_[i];
    registers[i] = kind == DimKind::constant ? lhs
                   : kind == DimKind::symbol ? symbols[lhs]
                                             : apply(kind, registers[lhs], registers[rhs]);
  }
}

std::int64_t evaluate(const Dim& dim, std::span<const std::int64_t> symbols) {
  DimProgram program;
  const int result = program.add(dim);
  std::vector<std::int64_t> registers(program.size());
  program.evaluate(symbols, registers);
  return registers[result];
}

}  // namespace plait::ir
