#pragma once

#include <string_view>

#include "graph/ir/builder.h"
#include "graph/ir/fault.h"

namespace plait::onnx {

/// Adds a condition on sizes in the name of the node that is being lowered.
inline void require(ir::Builder& builder, const ir::Dim& lhs, ir::Relation relation,
                    const ir::Dim& rhs, std::string_view purpose = {}) {
  builder.require(
      {lhs, relation, rhs, ir::str("node '", builder.name(), "'"), std::string(purpose)});
}

}  // namespace plait::onnx
