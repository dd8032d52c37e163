#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "graph/shape/dim.h"

namespace plait::ir {

enum class Relation : std::uint8_t {
  equal,
  at_most,
  broadcasts_to,  ///< Equal, or the left side is 1.
};

/// A condition on sizes that shape inference could not prove. The runtime checks it for each
/// request before any kernel runs, so kernels may trust their shapes.
struct Requirement {
  Dim lhs;
  Relation relation = Relation::equal;
  Dim rhs;
  /// Who needs it, such as "node 'fc1' (matmul)".
  std::string origin;
  /// Why, where the sizes alone would not tell.
  std::string purpose;

  bool always_holds() const;
  bool never_holds() const;
  /// The condition in words: "n to equal 4".
  std::string to_string(std::span<const std::string> symbols) const;
};

/// Orders by condition, whatever the origin.
struct RequirementOrder {
  bool operator()(const Requirement& a, const Requirement& b) const;
};

inline bool holds(std::int64_t lhs, Relation relation, std::int64_t rhs) {
  return lhs == rhs || (relation == Relation::at_most && lhs < rhs) ||
         (relation == Relation::broadcasts_to && lhs == 1);
}

}  // namespace plait::ir
