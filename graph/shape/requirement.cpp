#include "graph/shape/requirement.h"

#include "graph/ir/fault.h"

namespace plait::ir {

bool Requirement::always_holds() const {
  if (relation == Relation::at_most) return always_at_most(lhs, rhs);
  return lhs == rhs || (relation == Relation::broadcasts_to && lhs == 1);
}

bool Requirement::never_holds() const {
  if (relation == Relation::at_most) return lhs.lower() > rhs.upper();
  return never_equal(lhs, rhs) && (relation == Relation::equal || never_equal(lhs, 1));
}

std::string Requirement::to_string(std::span<const std::string> symbols) const {
  // A table of positions, cut to the sequence's length, is how models limit that length.
  if (relation != Relation::at_most && lhs.upper() > 1 && !lhs.is_constant() && lhs != rhs &&
      lhs == min(rhs, lhs.upper())) {
    return str(rhs.to_string(symbols), " to be at most ", lhs.upper());
  }
  const char* words = relation == Relation::equal     ? " to equal "
                      : relation == Relation::at_most ? " to be at most "
                                                      : " to be 1 or ";
  return str(lhs.to_string(symbols), words, rhs.to_string(symbols));
}

bool RequirementOrder::operator()(const Requirement& a, const Requirement& b) const {
  if (a.relation != b.relation) return a.relation < b.relation;
  const auto order = compare(a.lhs, b.lhs);
  return order != 0 ? order < 0 : compare(a.rhs, b.rhs) < 0;
}

}  // namespace plait::ir
