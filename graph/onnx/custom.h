#pragma once

#include <string>
#include <vector>

#include "graph/onnx/builder/operation.h"

namespace plait::onnx {

/// The operators that plugins add. Any thread may use it.
///
/// One ONNX node becomes a `custom` node for each output, in order. They have the same inputs, and
/// apart from {index, to, shape} the same attributes:
/// - `operator`: its name, after its domain and a dot;
/// - `absent`: the positions of the optional inputs that are left out;
/// - `@NAME` for the ONNX attribute NAME if it holds integers or nothing, or else `@NAME#I` for its
///   float or string number I.
class CustomOperators {
 public:
  virtual ~CustomOperators() = default;

  /// Asked only about operators that the importer lacks.
  virtual bool has(const std::string& name) const = 0;

  /// The types of all outputs of `node`, which has no {index, to, shape} yet. Adds the
  /// requirements that the operator has.
  virtual std::vector<ir::Type> infer(ir::Builder& builder, const ir::Node& node) const = 0;

  /// Lines to add to the error for a missing operator, each after a line break.
  virtual std::string remarks() const = 0;
};

/// Lowers an operator that `operators` has.
Results lower_custom(const CustomOperators& operators, const std::string& name,
                     const std::vector<AttributeMessage>& attributes, Operation& operation);

}  // namespace plait::onnx
