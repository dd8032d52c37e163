#pragma once

#include <map>
#include <tuple>

#include "graph/onnx/custom.h"
#include "graph/onnx/node_order.h"
#include "graph/onnx/proto/messages.h"

namespace plait::onnx {

inline constexpr std::size_t kMaxInlinedNodes = 1'000'000;

/// A model's own functions.
class Functions {
 public:
  explicit Functions(const ModelMessage& model);

  /// The function that a node calls, or null.
  const FunctionMessage* called_by(const NodeMessage& node) const;

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionMessage*>
      by_name_;
};

/// Throws one fault that lists every operator without a lowering in `plan` and in the functions
/// that it calls, and if asked in its subgraphs, with the nodes that use it.
void check_operators(const NodeOrder& plan, const Functions& functions,
                     const CustomOperators* custom, bool in_subgraphs = false);

/// Throws if inlining the functions that `graph` calls, in any branch, would go too deep or give
/// too many nodes. A few functions that each call the next twice would otherwise inline without
/// end.
void check_inlining(const GraphMessage& graph, const Functions& functions);

}  // namespace plait::onnx
