// The device "hook" lets a test act in the middle of a request. It runs `abs` of i64 by calling the
// std::function<void()> whose address is the operand, unless that is 0.
#include <bit>
#include <functional>

#include "plugins/sdk/backend/backend.h"

namespace {

using namespace plait;

struct HookKernel {
  struct Params {};

  void update(Params& /*params*/, const sdk::Shapes& /*shapes*/) const {}
  void run(const Params& /*params*/, const sdk::Bindings& io, sdk::Workspace& /*workspace*/) const {
    const std::int64_t address = *io.input<std::int64_t>(0);
    if (address != 0) (*std::bit_cast<const std::function<void()>*>(address))();
    *io.output<std::int64_t>() = 0;
  }
};

sdk::Lowering lower(ir::Graph graph, const sdk::CompileSettings& /*settings*/) {
  sdk::Lowering lowering(std::move(graph));
  for (const ir::Node& node : lowering.graph().nodes) {
    if (node.op == ir::Op::abs) {
      lowering.add({"hook", node.name, node.inputs, {node.output}}, HookKernel());
    } else {
      lowering.add_reference(node);
    }
  }
  return lowering;
}

}  // namespace

const PlaitPlugin* plait_plugin(const PlaitHost* host) {
  return sdk::export_plugin(
      host, {[] { return std::vector<sdk::DeviceEntry>{{"hook", "For tests"}}; },
             {[](const ir::Graph&, const ir::Node&) { return std::string(); }, lower}});
}
