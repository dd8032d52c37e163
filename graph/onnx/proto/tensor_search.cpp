#include "graph/onnx/proto/tensor_search.h"

#include "base/fault.h"

namespace plait::onnx {
namespace {

class Search {
 public:
  explicit Search(const std::function<void(const TensorMessage&)>& visit) : visit_(visit) {}

  bool through(const ModelMessage& model) {
    search(model.graph);
    for (const FunctionMessage& function : model.functions) {
      search(function.body);
      for (const AttributeMessage& attribute : function.defaults) search(attribute);
    }
    while (!subgraphs_.empty()) {
      const std::string_view encoded = subgraphs_.back();
      subgraphs_.pop_back();
      if (const auto graph = parsed(parse_graph, encoded)) search(*graph);
    }
    return complete_;
  }

 private:
  template <class Message>
  std::optional<Message> parsed(Message (*parse)(std::string_view), std::string_view encoded) {
    try {
      return parse(encoded);
    } catch (const base::Fault&) {
      complete_ = false;
      return std::nullopt;
    }
  }

  void search(const AttributeMessage& attribute) {
    if (attribute.kind == AttributeKind::graph) subgraphs_.push_back(attribute.bytes);
    if (attribute.kind == AttributeKind::sparse) {
      if (const auto sparse = parsed(parse_sparse, attribute.bytes)) search(*sparse);
    }
    if (attribute.kind != AttributeKind::tensor) return;
    if (const auto tensor = parsed(parse_tensor, attribute.bytes)) visit_(*tensor);
  }

  void search(const SparseMessage& sparse) {
    visit_(sparse.values);
    visit_(sparse.indices);
  }

  void search(const GraphMessage& graph) {
    for (const SparseMessage& sparse : graph.sparse_initializers) search(sparse);
    for (const TensorMessage& tensor : graph.initializers) visit_(tensor);
    for (const NodeMessage& node : graph.nodes) {
      for (const AttributeMessage& attribute : node.attributes) search(attribute);
    }
  }

  const std::function<void(const TensorMessage&)>& visit_;
  std::vector<std::string_view> subgraphs_;
  bool complete_ = true;
};

}  // namespace

bool for_each_tensor(const ModelMessage& model,
                     const std::function<void(const TensorMessage&)>& visit) {
  return Search(visit).through(model);
}

}  // namespace plait::onnx
