#include "runtime/core/executor.h"

#include "plugins/sdk/compile_plan.h"
#include "plugins/sdk/graph_view.h"
#include "plugins/sdk/stream.h"
#include "runtime/core/status.h"

namespace plait::core {
namespace {

HostBackend* backend_of(PlaitDevice* device) { return reinterpret_cast<HostBackend*>(device); }

void release_device(PlaitDevice* device) noexcept {
  const std::unique_ptr<HostBackend> backend(backend_of(device));
}

void claim(PlaitClaimArgs* args) noexcept try {
  const auto borrow = [&](std::size_t id) {
    return ir::Bytes(ir::Bytes(), static_cast<const std::byte*>(args->graph->values[id]->data));
  };
  // The view is this build's own, so no node is unknown.
  const ir::Graph graph = sdk::read_graph(*args->graph, borrow, nullptr);
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const std::string reason = backend_of(args->device)->decline(graph, graph.nodes[i]);
    if (!reason.empty()) args->decline(args->context, i, reason.c_str());
  }
} catch (...) {
  sdk::report(host(), args->status, ir::current_fault());
}

void compile(PlaitCompileArgs* args) noexcept try {
  args->program = reinterpret_cast<PlaitProgram*>(
      sdk::compile_plan({}, nullptr, *args, backend_of(args->device)->lower).release());
} catch (...) {
  sdk::report(host(), args->status, ir::current_fault());
}

}  // namespace

PlaitDevice* open_backend(HostBackend backend) {
  return reinterpret_cast<PlaitDevice*>(
      std::make_unique<HostBackend>(std::move(backend)).release());
}

PlaitPlugin executor() {
  // These need only the plan, whichever back end made it.
  const PlaitPlugin& shared = *sdk::export_backend(&host(), {});
  return {.size = sizeof(PlaitPlugin),
          .abi_version = PLAIT_ABI_VERSION,
          .release_device = release_device,
          .claim = claim,
          .compile = compile,
          .release_program = shared.release_program,
          .create_stream = shared.create_stream,
          .release_stream = shared.release_stream,
          .submit = shared.submit,
          .describe = shared.describe,
          .weigh = shared.weigh};
}

}  // namespace plait::core
