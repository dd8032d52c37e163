// The `reference` device: the oracle that other devices are tested against. It runs only
// primitives, so a composite is checked against its decomposition.
#include "plugins/sdk/backend/backend.h"

namespace plait::reference {
namespace {

std::vector<sdk::DeviceEntry> devices() {
  return {{"reference", "Plain loops on one thread: slow, for checking other devices", true, 1}};
}

std::string decline(const ir::Graph& /*graph*/, const ir::Node& node) {
  return ir::info(node.op).composite ? "it runs only primitives" : "";
}

sdk::Lowering lower(ir::Graph graph, const sdk::CompileSettings& /*settings*/) {
  sdk::Lowering lowering(std::move(graph));
  for (const ir::Node& node : lowering.graph().nodes) lowering.add_reference(node);
  return lowering;
}

}  // namespace
}  // namespace plait::reference

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  namespace reference = plait::reference;
  return plait::sdk::export_plugin(host,
                                   {reference::devices, {reference::decline, reference::lower}});
}
