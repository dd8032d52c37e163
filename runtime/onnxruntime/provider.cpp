#include "runtime/onnxruntime/provider.h"

#include <algorithm>
#include <utility>

#include "base/fault.h"
#include "plait/error.h"
#include "runtime/api/named_options.h"
#include "runtime/onnxruntime/placement.h"

namespace plait::onnxruntime {
namespace {

/// ONNX Runtime puts a provider's options among the session's, after this.
constexpr std::string_view kOptionPrefix = "ep.plaitexecutionprovider.";

/// A graph is offered before the node that holds it, which can be claimed only if none of its own
/// nodes have been.
bool goes_with_parent(Ort::ConstGraph graph) {
  const Ort::ConstNode parent = graph.GetParentNode();
  return parent != nullptr && refusal_of(graph, parent, /*knows_uses=*/false).empty();
}

/// On one line, and without the name of the file that held the cut.
std::string plain_cause(std::string cause) {
  if (cause.starts_with("cannot load ")) cause.erase(0, cause.find(": ") + 2);
  std::ranges::replace(cause, '\n', ' ');
  return cause;
}

}  // namespace

Provider::Provider(const OrtSessionOptions* session, const OrtLogger* logger)
    : OrtEp{.ort_version_supported = ORT_API_VERSION}, logger_(logger) {
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (key.starts_with(kOptionPrefix))
      core::set_option(options_, std::string_view(key).substr(kOptionPrefix.size()), value);
  }
  GetName = [](const OrtEp*) noexcept { return kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** fused, std::size_t count,
               OrtNodeComputeInfo** partitions, OrtNode**) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->hand_over({fused, count}, partitions); });
  };
  ReleaseNodeComputeInfos = [](OrtEp* self, OrtNodeComputeInfo**, std::size_t) noexcept {
    static_cast<Provider*>(self)->partitions_.clear();
  };
  IsConcurrentRunSupported = [](OrtEp*, bool* is_supported) noexcept -> OrtStatus* {
    *is_supported = true;
    return nullptr;
  };
}

void Provider::warn_once(const std::string& cause) {
  if (cause.empty() || std::exchange(has_warned_, true)) return;
  const std::string message = "Plait leaves nodes to ONNX Runtime: " + plain_cause(cause);
  ORT_CXX_LOG_NOEXCEPT(logger_, ORT_LOGGING_LEVEL_WARNING, message.c_str());
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) {
  claimed_.clear();
  if (goes_with_parent(graph)) return;
  Placement placement(graph);
  std::vector<std::pair<Cut, std::shared_ptr<Partition>>> compiled;
  // Most graphs compile whole, so nodes are tried alone only after a failure.
  for (const bool is_last_try : {false, true}) {
    std::string failure;
    for (const Cut& cut : placement.cuts()) {
      try {
        compiled.emplace_back(cut, std::make_shared<Partition>(core_, options_, graph, cut));
      } catch (const std::exception& error) {
        failure = error.what();
        if (!is_last_try) break;
      }
    }
    if (is_last_try) warn_once(failure);
    if (is_last_try || failure.empty()) break;
    compiled.clear();
    warn_once(placement.leave_refused());
  }
  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                    .drop_constant_initializers = true};
  for (const auto& [cut, partition] : compiled) {
    const std::vector<const OrtNode*> nodes(cut.nodes.begin(), cut.nodes.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(),
                                                                        nodes.size(), &fusion));
    for (const Ort::ConstValueInfo output : cut.outputs) claimed_[output.GetName()] = partition;
  }
}

void Provider::hand_over(std::span<const OrtNode* const> fused, OrtNodeComputeInfo** partitions) {
  for (const OrtNode* each : fused) {
    const Ort::ConstNode node(each);
    const auto& partition =
        partitions_.emplace_back(claimed_.at(node.GetOutputs().at(0).GetName()));
    partition->attach(node);
    *partitions++ = partition.get();
  }
}

}  // namespace plait::onnxruntime
