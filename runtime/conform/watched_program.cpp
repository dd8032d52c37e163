#include "runtime/conform/watched_program.h"

#include <algorithm>

#include "plugins/sdk/backend/graph_view.h"
#include "runtime/process/status.h"

namespace plait::conform {
namespace {

/// The context of the host's functions during one compilation.
struct Compilation {
  WatchedProgram& program;
  ir::Graph graph;
  std::vector<PlaitPart> parts;
  std::vector<ir::Bytes> saved;
};

/// A copy, which is spoilt when its last holder lets go.
ir::Bytes lend(const void* data, std::size_t bytes, WatchedProgram& program) {
  const std::shared_ptr<std::byte> copy = program.lent.emplace_back(base::allocate(bytes));
  std::copy_n(static_cast<const std::byte*>(data), bytes, copy.get());
  return {copy.get(),
          [copy, bytes](const std::byte*) { std::fill_n(copy.get(), bytes, std::byte{0xFF}); }};
}

template <class Held>
PlaitHold hold_on(Held held) {
  return {std::make_unique<Held>(std::move(held)).release(),
          [](void* owner) { const std::unique_ptr<Held> last(static_cast<Held*>(owner)); }};
}

PlaitHold take_constant(void* context, std::size_t value) noexcept {
  return hold_on(std::move(static_cast<Compilation*>(context)->graph.values[value].data));
}

void save(void* context, const void* data, std::size_t bytes) noexcept {
  auto& [program, graph, parts, saved] = *static_cast<Compilation*>(context);
  parts.push_back({saved.emplace_back(lend(data, bytes, program)).get(), bytes});
}

}  // namespace

WatchedProgram::WatchedProgram(Watch& owner, const PlaitCompileArgs& args)
    : watch(owner),
      plugin(owner.real->plugin()),
      symbol_count(args.graph->symbol_count),
      real(nullptr, plugin.release_program) {
  const auto borrow = [&](std::size_t value) {
    return ir::Bytes(ir::Bytes(), static_cast<const std::byte*>(args.graph->values[value]->data));
  };
  Compilation compilation{*this, sdk::read_graph(*args.graph, borrow, [](std::size_t) {})};
  ir::Graph& graph = compilation.graph;
  for (ir::ValueId id = 0; id < std::ssize(graph.values); ++id) {
    auto& [type, data, producer] = graph.values[id];
    if (data) data = lend(data.get(), ir::byte_count(type.dtype, graph.extents(id)), *this);
  }
  const auto port_of = [&](const ir::Port& port) {
    const ir::Type& type = graph.type(port.value);
    return Port{ir::size_of(type.dtype), dims.add(ir::product(type.shape))};
  };
  for (const ir::Port& port : graph.inputs) inputs.push_back(port_of(port));
  for (const ir::Port& port : graph.outputs) outputs.push_back(port_of(port));

  const bool restores = watch.restores && plugin.restore != nullptr;
  const sdk::GraphView view(graph);
  real.reset(core::call(plugin.compile, {.device = watch.real->handle(),
                                         .graph = view.get(),
                                         .threads = args.threads,
                                         .precision = args.precision,
                                         .context = &compilation,
                                         .take_constant = take_constant,
                                         .pass_enabled = [](void*, const char*) { return 1; },
                                         .save = restores ? save : nullptr})
                 .program);
  if (!restores) return;
  try {
    real.reset(core::call(plugin.restore, {.device = watch.real->handle(),
                                           .threads = args.threads,
                                           .part_count = compilation.parts.size(),
                                           .parts = compilation.parts.data(),
                                           .hold = hold_on(std::move(compilation.saved))})
                   .program);
  } catch (const base::Fault&) {
    return;  // That is allowed: the host would compile anew.
  }
}

}  // namespace plait::conform
