#include "runtime/onnxruntime/placement.h"

#include <algorithm>
#include <map>
#include <set>

#include "runtime/api/model_lookup.h"

namespace plait::onnxruntime {
namespace {

/// No shape depends on the elements of a constant with more.
constexpr std::size_t kMostSizes = 1 << 16;

bool is_custom(Ort::ConstNode node) {
  const std::string domain = node.GetDomain();
  return !domain.empty() && !domain.starts_with("ai.onnx") && !domain.starts_with("com.microsoft");
}

}  // namespace

std::string refusal_of(Ort::ConstGraph graph, Ort::ConstNode node, bool knows_uses) try {
  Cut alone{.nodes = {node}};
  std::set<std::string> seen;
  for (const Ort::ConstValueInfo value : reads_of(node)) {
    if (!seen.insert(value.GetName()).second) continue;
    const bool is_small =
        value.IsConstantInitializer() &&
        value.TypeInfo().GetTensorTypeAndShapeInfo().GetElementCount() <= kMostSizes;
    (is_small ? alone.constants : alone.inputs).push_back(value);
  }
  std::ranges::copy_if(node.GetOutputs(), std::back_inserter(alone.outputs), [&](auto output) {
    return is_present(output) &&
           (!knows_uses || output.IsGraphOutput() || !output.GetConsumers().empty());
  });
  const Message model = write_model(graph, alone, /*is_probe=*/true);
  std::string bytes;
  for (const std::string_view piece : model.pieces()) bytes += piece;
  core::check_import(bytes);
  return {};
} catch (const std::exception& error) {
  return error.what();
}

Placement::Placement(Ort::ConstGraph graph) : graph_(graph) {
  // They come in running order.
  for (const Ort::ConstNode node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo output : node.GetOutputs()) {
      if (is_present(output)) producers_[output.GetName()] = nodes_.size();
    }
    nodes_.push_back({node, reads_of(node), node.GetEpName().empty() ? 0 : kLeft});
  }
}

Placement::Node* Placement::producer(Ort::ConstValueInfo value) {
  const auto found = producers_.find(value.GetName());
  return found != producers_.end() ? &nodes_[found->second] : nullptr;
}

void Placement::number_cuts() {
  // By node: the first cut that can use its outputs.
  std::vector<int> ready;
  for (Node& node : nodes_) {
    int first = 0;
    for (const Ort::ConstValueInfo value : node.reads) {
      if (const Node* source = producer(value)) {
        const bool leaves_plait = source->cut != kLeft && node.cut == kLeft;
        first = std::max(first, ready.at(source - nodes_.data()) + (leaves_plait ? 1 : 0));
      }
    }
    ready.push_back(first);
    if (node.cut != kLeft) node.cut = first;
  }
}

template <class Visit>
void Placement::for_each_crossing(const Visit& visit) {
  const auto cross = [&](Ort::ConstValueInfo value, Node* to) {
    const auto taken = [](Node* node) {
      return node != nullptr && node->cut != kLeft ? node : nullptr;
    };
    Node* from = taken(producer(value));
    to = taken(to);
    if (from != to && (from == nullptr || to == nullptr || from->cut != to->cut))
      visit(value, from, to);
  };
  for (Node& node : nodes_) {
    for (const Ort::ConstValueInfo value : node.reads) cross(value, &node);
  }
  for (const Ort::ConstValueInfo value : graph_.GetOutputs()) cross(value, nullptr);
}

std::vector<Cut> Placement::cuts() {
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    number_cuts();
    for_each_crossing([&](Ort::ConstValueInfo value, Node* from, Node* to) {
      if (is_plain_tensor(value) || value.IsConstantInitializer()) return;
      for (Node* node : {from, to}) {
        if (node != nullptr) node->cut = kLeft;
      }
      has_changed = true;
    });
  }
  std::map<int, Cut> numbered;
  for (const Node& node : nodes_) {
    if (node.cut != kLeft) numbered[node.cut].nodes.push_back(node.node);
  }
  std::set<std::pair<int, std::string>> listed;
  for_each_crossing([&](Ort::ConstValueInfo value, const Node* from, const Node* to) {
    const auto is_new = [&](const Node* node) {
      return node != nullptr && listed.emplace(node->cut, value.GetName()).second;
    };
    if (is_new(from)) numbered[from->cut].outputs.push_back(value);
    if (!is_new(to)) return;
    Cut& cut = numbered[to->cut];
    (value.IsConstantInitializer() ? cut.constants : cut.inputs).push_back(value);
  });
  std::vector<Cut> all;
  for (auto& [number, cut] : numbered) {
    if (!cut.outputs.empty()) all.push_back(std::move(cut));
  }
  return all;
}

std::string Placement::leave_refused() {
  std::string first;
  for (Node& node : nodes_) {
    if (node.cut == kLeft) continue;
    const std::string refusal = refusal_of(graph_, node.node, /*knows_uses=*/true);
    if (refusal.empty()) continue;
    node.cut = kLeft;
    if (first.empty() && !is_custom(node.node)) first = refusal;
  }
  return first;
}

}  // namespace plait::onnxruntime
